//go:build pods && linux

package pods

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const doctor = "metalbus doctor --context site/operator.json"

// One installation goes through every stage, since installing is what takes the time.
func TestTheChartOnRealPods(t *testing.T) {
	in := prepare(t)
	for _, stage := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"InstallWaitsForEveryService", in.install},
		{"AnInstanceGoesToReadyAndBackAndDoctorIsClean", in.lifeCycle},
		{"ManagersAndDeploymentsAreFollowedLive", in.followLive},
		{"ARollingUpgradeRefusesNoConnectionAndLosesNoRequest", in.upgrade},
		{"BackupsAreMadeOnScheduleAndByHand", in.backup},
		{"LostVolumesStartNoEmptyInstallation", in.loseVolumes},
		{"RestoreBringsEverythingBack", in.restore},
		{"UninstallLeavesNothingOfTheGateway", in.gateway},
		{"VolumesThatWentBackWhileNoPodRanAreNoticed", in.rollBackVolumes},
	} {
		if !t.Run(stage.name, stage.run) {
			in.describe(t)
			return
		}
	}
}

func (in *installation) install(t *testing.T) {
	in.sh(t, "helm install metalbus deploy/chart -n metalbus -f values.yaml --wait")
	in.hasRolledTo(t, "dev")
	assert.Regexp(t, `"sync_always": *true`, in.sh(t, "k exec metalbus-nats-0 -- wget -qO- http://127.0.0.1:8222/varz"))
	_, err := in.try("kubectl get --raw /api/v1/namespaces/metalbus/pods/metalbus-nats-0:8222/proxy/varz")
	assert.ErrorContains(t, err, "connection refused", "the monitoring port, which names tenants")
	in.forward(t)
	in.sh(t, "metalbus tenant create acme --context site/operator.json --timeout 3m")
	in.token = in.sh(t, "metalbus tenant token acme --context site/operator.json")
}

// hasRolledTo checks, with no wait, that each pod which is not ending is ready on that tag.
func (in *installation) hasRolledTo(t *testing.T, tag string) {
	want := slices.Concat(daemon.Services(), daemon.Services(), []string{"nats", "nats", "nats", "reconciler", "backup"})
	for i := range want {
		want[i] += " " + tag + " True"
	}
	pods := in.sh(t, `k get pods -o go-template='{{range .items}}{{if not .metadata.deletionTimestamp}}{{with index .spec.containers 0}}{{.name}} {{.image}} {{end}}`+
		`{{range .status.conditions}}{{if eq .type "Ready"}}{{.status}}{{end}}{{end}}{{"\n"}}{{end}}{{end}}' | sed 's/ .*:/ /'`)
	require.ElementsMatch(t, want, strings.Split(pods, "\n"))
}

func (in *installation) lifeCycle(t *testing.T) {
	operator, acme := in.login(t)
	instance := acme.Up(site.Instance("web-1"))
	assert.Equal(t, api.PhaseReady, instance.Status.Phase)
	assert.NotEmpty(t, instance.Status.PrimaryAddress)
	acme.Down(instance)
	site.Await(operator, instance.Status.Host.Name, site.In[*api.Host](api.PhaseAvailable))
	shown, err := in.rack.Show(instance.Status.Host.Name)
	require.NoError(t, err)
	assert.Equal(t, 1, shown.Deploys)

	acme.Up(site.Instance("kept"))
	in.until(t, doctor)
}

func (in *installation) followLive(t *testing.T) {
	operator, _ := in.login(t)
	class := site.Named("second", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "late"}})
	apply := func() error { _, err := operator.Client.Apply(operator.Ctx(), class); return err }
	require.ErrorContains(t, apply(), "no manager")
	in.write(t, "late.yaml", fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": {"name": "late", "labels": {"osac.openshift.io/network-fabric-manager": "true"}},
		"data": {"name": "late", "capabilities": "ipv4,dpuSupport", "driver": "simnet", "settings": "url: %s"}}`, in.rackURL))
	in.sh(t, "k create -f late.yaml")
	eventually(t, apply)
	site.Await(operator, "second", site.In[*api.NetworkClass](api.PhaseReady))
	in.sh(t, "k delete -f late.yaml")
	site.Await(operator, "second", site.Says[*api.NetworkClass](api.ConditionReady, "UnknownManager"))
	operator.Down(class)

	in.sh(t, "k delete deployment metalbus-pools")
	in.until(t, "k rollout status deployment/metalbus-pools")
}

func (in *installation) gateway(t *testing.T) {
	in.sh(t, `ip link add uplink up type veth peer upstream; ip link set upstream up; ip address add 192.0.2.1/24 dev uplink
ip link add provisioning up type bridge
kubectl label node --all metalbus.io/gateway=true
echo '  - {name: linux, settings: {uplink: uplink, provisioningBridge: provisioning}}' >>values.yaml
helm upgrade metalbus deploy/chart -n metalbus -f values.yaml --wait`)
	operator, acme := in.login(t)
	class := site.Named("gateway", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "linux"}})
	eventually(t, func() error { _, err := operator.Client.Apply(operator.Ctx(), class); return err })
	operator.Reach(operator.Apply(site.Named("outside", &api.ExternalIPPool{Spec: api.ExternalIPPoolSpec{CIDRs: []string{"198.51.100.0/28"}, NetworkClass: "gateway"}})))
	acme.Reach(acme.Apply(
		site.Named("routed", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.9.0.0/16", NetworkClass: "gateway"}}),
		site.Named("nat", &api.ExternalIP{}),
		site.Named("nat", &api.NATGateway{Spec: api.NATGatewaySpec{VirtualNetwork: "routed", ExternalIP: "nat"}}),
	))
	const onTheNode = "nft list tables; ip -brief link"
	during := in.sh(t, onTheNode)
	require.Contains(t, during, " metalbus")
	require.Contains(t, during, "mbus-x")

	// Helm deletes in no fixed order. The worst is that the manager goes long before its pod.
	in.sh(t, "k delete configmap metalbus-network-fabric-manager-linux")
	site.Await(operator, "gateway", site.Says[*api.NetworkClass](api.ConditionReady, "UnknownManager"))
	in.sh(t, `helm uninstall metalbus -n metalbus
k wait --for delete pod -l app.kubernetes.io/instance=metalbus --timeout 5m`)
	assert.NotRegexp(t, "metalbus|mbus-", in.sh(t, onTheNode))
}
