//go:build pods && linux

package pods

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func (in *installation) backup(t *testing.T) {
	// The first scheduled backup is made once there is a store.
	in.until(t, `pod=$(k get pod -l app.kubernetes.io/component=backup -o name)
kubectl get --raw "/api/v1/namespaces/metalbus/pods/${pod#pod/}:9750/proxy/metrics" | grep '^metalbus_backup_timestamp_seconds [1-9]'`)
	_, acme := in.login(t)
	in.kept = site.Get[*api.Instance](acme, "kept")
	in.history = acme.History(in.kept)
	assert.Regexp(t, `by-hand.backup\nscheduled-\w+.backup$`, in.sh(t, manual(t, "Backup")[0]))
	assert.Contains(t, in.sh(t, manual(t, "Backup")[1]), "Wrote metalbus.backup")
}

func (in *installation) loseVolumes(t *testing.T) {
	removal, _, _ := strings.Cut(manual(t, "Restore")[0], "helm install")
	in.sh(t, removal+"helm install metalbus deploy/chart -n metalbus -f values.yaml --set defaults.replicas=1")
	for _, service := range []string{"api", "provisioning", "janitor"} {
		in.until(t, "k logs deployment/metalbus-"+service+" | grep 'an installation has been here'")
	}
}

func (in *installation) restore(t *testing.T) {
	host, err := in.rack.Show(in.kept.Status.Host.Name)
	require.NoError(t, err)
	restore, start, _ := strings.Cut(manual(t, "Restore")[0], "helm upgrade")
	in.sh(t, restore)
	// This is for rollBackVolumes. Nothing writes now, and diff shows that.
	in.until(t, `rm -rf snapshot; cp -a "$RIG_NODE_VOLUMES" snapshot; diff -r "$RIG_NODE_VOLUMES" snapshot`)
	in.sh(t, "helm upgrade"+start)
	in.hasRolledTo(t, "dev")

	_, acme := in.login(t)
	assert.Equal(t, in.kept, site.Get[*api.Instance](acme, "kept"))
	before, after := in.history, acme.History(in.kept)
	require.Len(t, after, len(before))
	for i := range before {
		assert.Equal(t, before[i].ID, after[i].ID)
		assert.JSONEq(t, string(before[i].Data), string(after[i].Data))
	}
	url := "http://" + in.address(t, "api") + "/v1/tenants/acme/instances/kept"
	eventually(t, func() error { return in.call(t.Context(), http.MethodGet, url, "", "") })
	acme.Up(site.Instance("web-2"))
	// The finding is open only if provisioning has signed a host since the backup.
	in.until(t, "metalbus store accept Restored --context site/operator.json || true; "+doctor)
	now, err := in.rack.Show(in.kept.Status.Host.Name)
	require.NoError(t, err)
	assert.Equal(t, host, now)
}

func (in *installation) rollBackVolumes(t *testing.T) {
	in.sh(t, `rm -r "${RIG_NODE_VOLUMES:?}"/*; cp -a snapshot/. "$RIG_NODE_VOLUMES"
helm install metalbus deploy/chart -n metalbus -f values.yaml --set defaults.replicas=1 --wait`)
	in.forward(t)
	in.until(t, "("+doctor+" -o json || true) | grep StoreWentBack")
}
