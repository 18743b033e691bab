//go:build real && linux

package kube

import (
	"context"
	"errors"
	"net/http"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/kube/keeper"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
)

const outsideNATS = "nats: {urls: [tls://nats.example:4222]}"

// kept is an installed chart whose reconciler the test runs a pass at a time,
// with the chart's ServiceAccount.
type kept struct {
	*cluster
	keeper *keeper.Keeper
	next   http.RoundTripper
	sent   []string
}

func newKept(t *testing.T, values ...string) *kept {
	t.Parallel()
	k := &kept{cluster: newCluster(t)}
	k.create(kubeclient.Secrets, "{apiVersion: v1, kind: Secret, metadata: {name: metalbus}, stringData: {metalbus.key: k, ca.pem: c}}")
	k.create(kubeclient.Secrets, "{apiVersion: v1, kind: Secret, metadata: {name: ironic}, stringData: {password: one}}")
	k.install(values...)
	config := rest.AnonymousClientConfig(k.rest)
	config.BearerToken, config.QPS, config.WarningHandler = k.token("metalbus-reconciler"), -1, rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { k.next = next; return k })
	client, err := dynamic.NewForConfig(config)
	require.NoError(t, err)
	k.keeper = &keeper.Keeper{Client: &kubeclient.Client{Interface: client, Namespace: k.Namespace}, Name: "metalbus", Logger: zap.NewNop()}
	// The server learns of a new Role a moment later.
	eventually(t, func() error { return k.keeper.Pass(t.Context()) })
	return k
}

func (k *kept) install(values ...string) {
	k.t.Helper()
	k.cluster.install(append([]string{outsideNATS, "secrets: {backend: ironic}"}, values...)...)
}

// RoundTrip notes every request that is no read, whatever its answer.
func (k *kept) RoundTrip(r *http.Request) (*http.Response, error) {
	folder, name := path.Split(r.URL.Path)
	switch {
	case r.URL.Query().Has("dryRun"):
		k.sent = append(k.sent, "dry run")
	case r.Method != http.MethodGet:
		k.sent = append(k.sent, r.Method+" "+path.Base(folder)+"/"+name)
	}
	return k.next.RoundTrip(r)
}

// writes checks that a pass sends exactly these, and the next one nothing.
func (k *kept) writes(want ...string) {
	k.t.Helper()
	for range 2 {
		k.sent = nil
		require.NoError(k.t, k.keeper.Pass(k.t.Context()))
		require.Equal(k.t, want, k.sent)
		want = nil
	}
}

func patches(services ...string) (writes []string) {
	for _, name := range services {
		writes = append(writes, "PATCH deployments/metalbus-"+name)
	}
	return writes
}

func TestASecondPassWritesNothingThoughTheServerRewritesAndDefaults(t *testing.T) {
	k := newKept(t, `{imagePullSecrets: [registry], networkManagers: [{name: linux}], services: {api: {
		replicas: 3, priorityClassName: high, nodeSelector: {rack: a}, hostPaths: [/var/lib/misc],
		resources: {requests: {cpu: 1.5, memory: 1024Mi}, limits: {cpu: "2.0000001"}},
		tolerations: [{key: metal, operator: Exists, value: ""}],
		affinity: {nodeAffinity: {}, podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [],
			requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {}}}]}}}}}`)
	api := k.get(deployments, "metalbus-api")
	assert.Equal(t, object{"requests": object{"cpu": "1500m", "memory": "1Gi"}, "limits": object{"cpu": "2001m"}}, at(containerOf(api), "resources"))
	assert.Equal(t, "default-scheduler", at(api, "spec.template.spec.schedulerName"))
	assert.Equal(t, "high", at(api, "spec.template.spec.priorityClassName"))
	assert.EqualValues(t, 3, at(api, "spec.replicas"))
	k.writes()

	k.install("networkManagers: [{name: linux}]")
	k.writes(patches(daemon.Services()...)...)
	api = k.get(deployments, "metalbus-api")
	for _, field := range []string{"nodeSelector", "tolerations", "affinity", "priorityClassName", "imagePullSecrets"} {
		assert.Nil(t, at(api, "spec.template.spec."+field), "a setting that is taken back goes")
	}
}

func TestDriftInOwnedFieldsIsUndoneByOneWrite(t *testing.T) {
	k := newKept(t, "services: {api: {nodeSelector: {rack: a}}}")
	want := k.get(deployments, "metalbus-api")
	container := func(change string) string {
		return "spec: {template: {spec: {containers: [{name: api, " + change + "}]}}}"
	}
	for _, drift := range []string{
		"spec: {replicas: 7}",
		"metadata: {labels: {app.kubernetes.io/instance: null}}",
		"spec: {template: {spec: {nodeSelector: {zone: b}}}}",
		"spec: {template: {spec: {hostNetwork: true}}}",
		container("image: other"),
		container("args: [serve]"),
		container("readinessProbe: null"),
		container("resources: {requests: {cpu: 1}}"),
		container("securityContext: {privileged: true, allowPrivilegeEscalation: true}"),
		container("volumeMounts: [{mountPath: /etc/metalbus/key, $patch: delete}]"),
	} {
		t.Log(drift)
		k.edit(deployments, "metalbus-api", drift)
		k.writes(patches("api")...)
		got := k.get(deployments, "metalbus-api")
		assert.Equal(t, at(want, "spec"), at(got, "spec"))
		assert.Equal(t, want.GetLabels(), got.GetLabels())
	}
	k.edit(deployments, "metalbus-api", "spec: {replicas: 7}", "scale")
	k.writes(patches("api")...)
	k.edit(roles, "metalbus-api", `rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]`)
	k.writes("PATCH roles/metalbus-api")
	k.remove(deployments, "metalbus-pools")
	k.writes(patches("pools")...)
}

const additions = `{metadata: {labels: {team: a}, annotations: {note: b}}, spec: {template: {metadata: {labels: {mesh: c}, annotations: {restarted: d}}}}}`

func (k *kept) hasAdditions(name string) {
	k.t.Helper()
	o := k.get(deployments, name)
	assert.Equal(k.t, []any{"a", "b", "c", "d"}, []any{
		at(o, "metadata.labels.team"), at(o, "metadata.annotations.note"),
		at(o, "spec.template.metadata.labels.mesh"), at(o, "spec.template.metadata.annotations.restarted"),
	})
}

func TestWhatOthersAddedIsKept(t *testing.T) {
	k := newKept(t)
	k.edit(deployments, "metalbus-api", additions)
	k.writes()
	k.install("services: {api: {replicas: 5}}")
	k.writes(patches("api")...)
	k.hasAdditions("metalbus-api")
}

func TestADeploymentWhoseSelectorMustChangeIsRecreated(t *testing.T) {
	k := newKept(t)
	want := k.get(deployments, "metalbus-api")
	k.remove(deployments, "metalbus-api")
	k.create(deployments, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: metalbus-api}, spec: {selector: {matchLabels: {app: old}},
		template: {metadata: {labels: {app: old}}, spec: {containers: [{name: old, image: old}]}}}}`)
	k.edit(deployments, "metalbus-api", additions)
	// The first patch is refused, and the last carries the additions over.
	const patch = "PATCH deployments/metalbus-api"
	k.writes(patch, "dry run", "DELETE deployments/metalbus-api", patch, patch)
	got := k.get(deployments, "metalbus-api")
	assert.Equal(t, at(want, "spec.selector"), at(got, "spec.selector"))
	assert.Equal(t, at(want, "spec.template.spec"), at(got, "spec.template.spec"))
	k.hasAdditions("metalbus-api")
}

func TestAChangeOfConfigurationRollsThePodsThatMountIt(t *testing.T) {
	k := newKept(t)
	template := func() any {
		return at(k.get(deployments, "metalbus-provisioning"), "spec.template.metadata.annotations")
	}
	first := template()
	k.install("config: {retention: 24h}")
	k.writes(patches(daemon.Services()...)...)
	second := template()
	assert.NotEqual(t, first, second)

	k.edit(kubeclient.Secrets, "ironic", "stringData: {password: two}")
	k.writes(patches("health-watcher", "inventory", "provisioning")...)
	assert.NotEqual(t, second, template())

	k.edit(kubeclient.Secrets, "metalbus", "{metadata: {labels: {a: b}}, stringData: {server.pem: renewed}}")
	k.writes()
}

func TestAServiceThatIsTurnedOffIsRemovedAndNothingElse(t *testing.T) {
	k := newKept(t)
	k.create(accounts, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: metalbus-copy,
		labels: {app.kubernetes.io/instance: metalbus, app.kubernetes.io/managed-by: metalbus}}}`)
	k.install("services: {ip-discovery: {enabled: false}}")
	const name = "/metalbus-ip-discovery"
	k.writes("DELETE serviceaccounts"+name, "DELETE roles"+name, "DELETE rolebindings"+name, "DELETE deployments"+name)
	assert.Len(t, k.list(deployments), len(daemon.Services())-1+2, "with the reconciler and the backups")

	k.run("helm", "uninstall", "metalbus")
	eventually(t, func() error {
		left, err := k.In(deployments).List(context.Background(), metav1.ListOptions{})
		if err == nil && len(left.Items) > 0 {
			err = errors.New(left.Items[0].GetName() + " is still there")
		}
		return err
	})
}

func TestAMistakeCostsNoDeployment(t *testing.T) {
	k := newKept(t)
	fails := func(cause string, want ...string) {
		t.Helper()
		k.sent = nil
		assert.ErrorContains(t, k.keeper.Pass(t.Context()), cause)
		assert.Equal(t, want, k.sent)
	}
	k.install("services: {api: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}}")
	fails("limit", "PATCH deployments/metalbus-api", "dry run")
	k.install("config: {health: {intervall: 5s}}")
	fails("health.intervall")
	k.install()
	k.writes()
	k.remove(kubeclient.Secrets, "ironic")
	fails(`secrets "ironic" not found`)
}

func TestOnlyTheGatewayIsNoRestrictedPod(t *testing.T) {
	k := newKept(t)
	for _, values := range []string{"{networkManagers: [{name: site, driver: linux}]}", "{networkManagers: [{name: linux}], gateway: {keepNetworks: true}}"} {
		k.install(values)
		k.writes(patches("networking")...)
		for _, d := range k.list(deployments) {
			if err := k.admit(&d); d.GetName() == "metalbus-networking" {
				assert.ErrorContains(t, err, "violates PodSecurity")
				assert.Equal(t, []any{int64(1), "Recreate"}, []any{at(&d, "spec.replicas"), at(&d, "spec.strategy.type")})
			} else {
				assert.NoError(t, err, d.GetName())
			}
		}
	}
	k.install()
	k.writes(patches("networking")...)
	assert.NoError(t, k.admit(k.get(deployments, "metalbus-networking")))
}
