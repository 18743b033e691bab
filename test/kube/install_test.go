//go:build real && linux

package kube

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/kubeclient"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// It follows docs/kubernetes.md.
func TestTheChartsPodsTakeAnInstanceToReady(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t), t.TempDir()
	rack, err := sim.Start(t.Context(), sim.Options{Hosts: 2, Instant: true, User: "metalbus", Password: "opensesame"})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rack.Close()) })

	domain := "." + c.Namespace + ".svc"
	site.Run(t, "init", "--dir", dir, "--url", "tls://localhost:4222", "--tls-name", "metalbus-nats"+domain, "--tls-name", "*.metalbus-nats-peers"+domain)
	secret := []string{"create", "secret", "generic", "metalbus"}
	for _, name := range []string{"metalbus.key", "nats-server.conf", "ca.pem", "server.pem", "server.key"} {
		secret = append(secret, "--from-file", filepath.Join(dir, name))
	}
	c.run("kubectl", secret...)
	c.create(kubeclient.Secrets, "{apiVersion: v1, kind: Secret, metadata: {name: ironic}, stringData: {password: opensesame}}")
	c.install(
		fmt.Sprintf("{config: {backend: %s}, networkManagers: [%s]}", encode(t, rack.Backend), encode(t, rack.Manager)),
		"{secrets: {backend: ironic}, config: {backend: {settings: {username: metalbus, passwordFile: /etc/metalbus/backend/password}}}}",
	)

	k := &kubelet{cluster: c, podNetwork: newPodNetwork(t, strings.TrimPrefix(c.rest.Host, "https://"), strings.TrimPrefix(rack.URL, "http://"))}
	servers := k.runChart(domain)
	operator, err := client.LoadContext(filepath.Join(dir, "operator.json"))
	require.NoError(t, err)
	operator.URL = fmt.Sprintf("tls://localhost:%d", servers[0].portForward(t, "4222"))
	operatorFile := write(t, encode(t, operator))
	site.Run(t, "tenant", "create", "acme", "--context", operatorFile, "--out", dir, "--timeout", site.Patience.String())
	acme, err := client.LoadContext(filepath.Join(dir, "acme.json"))
	require.NoError(t, err)

	instance := site.Login(t, acme).Up(site.Instance("web-1"))
	assert.Equal(t, api.PhaseReady, instance.Status.Phase)
	assert.NotEmpty(t, instance.Status.PrimaryAddress)
	shown, err := rack.Show(instance.Status.Host.Name)
	require.NoError(t, err)
	assert.Equal(t, 1, shown.Deploys)
	for _, server := range servers {
		assert.DirExists(t, filepath.Join(server.root, "data", "jetstream"))
		settings, err := server.fetch(8222, "/varz")
		require.NoError(t, err)
		assert.Regexp(t, `"sync_always": *true`, settings)
	}

	managersAreFollowedLive(c, site.Login(t, operator), rack)
}

// runChart runs every pod until its probes pass, and returns NATS's.
func (k *kubelet) runChart(domain string) (servers []*pod) {
	t := k.cluster.t
	nats, reconciler := k.get(statefulSets, "metalbus-nats"), k.get(deployments, "metalbus-reconciler")
	k.images = map[string]string{
		at(containerOf(nats), "image").(string):       site.NATSServer(t),
		at(containerOf(reconciler), "image").(string): site.Binary(t),
	}
	var names []string
	for i := range at(nats, "spec.replicas").(int64) {
		name := fmt.Sprintf("%s-%d", nats.GetName(), i)
		k.hosts += fmt.Sprintf("%s %s.%s%s %s%[4]s\n", k.place(name).address, name, at(nats, "spec.serviceName"), domain, nats.GetName())
		names = append(names, name)
	}
	require.Len(t, names, 3)
	for _, name := range names {
		servers = append(servers, k.start(name, nats))
	}
	eventually(t, k.start(reconciler.GetName(), reconciler).probe)

	// The reconciler watches, too.
	k.remove(deployments, "metalbus-pools")
	eventually(t, func() error {
		_, err := k.In(deployments).Get(t.Context(), "metalbus-pools", metav1.GetOptions{})
		return err
	})
	running := slices.Clone(servers)
	for _, service := range daemon.Services() {
		running = append(running, k.start("metalbus-"+service, k.get(deployments, "metalbus-"+service)))
	}
	for _, p := range running {
		eventually(t, p.probe)
	}
	return servers
}

func managersAreFollowedLive(c *cluster, admin *site.User, rack *sim.Rack) {
	t := c.t
	apply := func() error {
		_, err := admin.Client.Apply(admin.Ctx(), site.Named("second", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "late"}}))
		return err
	}
	require.ErrorContains(t, apply(), "no manager")
	c.create(kubeclient.ConfigMaps, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap,
		metadata: {name: late, labels: {osac.openshift.io/network-fabric-manager: "true"}},
		data: {name: late, capabilities: "ipv4,dpuSupport", driver: simnet, settings: '%s'}}`, rack.Manager.Settings))
	eventually(t, apply)
	site.Await(admin, "second", func(class *api.NetworkClass) bool { return slices.Contains(class.Status.Capabilities, "dpuSupport") })
	c.remove(kubeclient.ConfigMaps, "late")
	site.Await(admin, "second", site.Says[*api.NetworkClass](api.ConditionReady, "UnknownManager"))
}

func encode(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}
