//go:build real && linux

package kube

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/test/site"
)

func TestTheChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.run("helm", "lint", "--strict", chart)
	for values, field := range map[string]string{
		"replicas: 2":                                                               "replicas",
		"services: {apl: {replicas: 1}}":                                            "apl",
		"services: {api: {replicas: -1}}":                                           "replicas",
		"defaults: {resources: {limits: {cpu: lots}}}":                              "cpu",
		"nats: {urls: ['nats://user:password@nats:4222']}":                          "urls",
		"config: {nats: {keyFile: elsewhere}}":                                      "keyFile",
		"networkManagers: [{name: a, role: switch}]":                                "role",
		"networkManagers: [{name: a, capabilities: 'ipv4,ipv5'}]":                   "capabilities",
		"networkManagers: [{name: a_b}, {name: a-b}]":                               "clashes",
		"{networkManagers: [{name: linux}], services: {networking: {replicas: 2}}}": "no standby",
		"config: {nats: {replicas: 1}}":                                             "config.nats.replicas",
		"config: {backend: none}":                                                   "/config/backend",
		"api: {serviceType: LoadBalancer}":                                          "api.serviceType",
		"gateway: {keepNetworks: true}":                                             "gateway.keepNetworks",
		"backup: {every: daily}":                                                    "every",
		"backup: {keep: 0}":                                                         "keep",
		"api: {port: 9750}":                                                         "must differ",
		"{api: {plaintext: true}, secrets: {http: site}}":                           "cannot be combined",
	} {
		_, err := c.try("helm", "template", "metalbus", chart, "--values", write(t, values))
		assert.ErrorContains(t, err, field, values)
	}
}

func TestMetal3sRightsGoToTheHostsNamespace(t *testing.T) {
	hosts := newCluster(t)
	k := newKept(t, "config: {backend: {driver: metal3, settings: {namespace: "+hosts.Namespace+"}}}")
	may := func(service string, action ...string) error {
		_, err := hosts.try("kubectl", append([]string{"auth", "can-i", "--as", "system:serviceaccount:" + k.Namespace + ":metalbus-" + service}, action...)...)
		return err
	}
	eventually(t, func() error { return may("provisioning", "create", "secrets") })
	assert.Error(t, may("provisioning", "get", "secrets"))
	assert.Error(t, may("health-watcher", "create", "secrets"))
	assert.Equal(t, true, at(k.get(deployments, "metalbus-health-watcher"), "spec.template.spec.automountServiceAccountToken"))
}

func TestOnlyTheManagerOVNKubernetesBringsRightsInTheWholeCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	render := func(values string) string {
		return c.run("helm", "template", "metalbus", chart, "--values", write(t, values))
	}
	assert.NotContains(t, render("networkManagers: [{name: linux}]"), "ClusterRole")
	manifests := write(t, render("networkManagers: [{name: vms, role: k8s, driver: ovn-kubernetes}]"))
	assert.Contains(t, c.run("kubectl", "apply", "--dry-run=server", "-f", manifests), "clusterrolebinding")
}

func TestTheChartOpensTheHTTPAPIOnlyWithTLSOrWhenTold(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, want := range []struct {
		values, line string
		service      bool
	}{
		{"{}", "listen: 127.0.0.1:9780", false},
		{"secrets: {http: site}", "tlsKeyFile: /etc/metalbus/http/tls.key", true},
		{"api: {plaintext: true}", "plaintext: true", true},
	} {
		manifests := c.run("helm", "template", "metalbus", chart, "--namespace", c.Namespace, "--values", write(t, want.values))
		assert.Contains(t, manifests, want.line)
		applied := c.run("kubectl", "apply", "--dry-run=server", "-f", write(t, manifests))
		assert.Equal(t, want.service, strings.Contains(applied, "service/metalbus-api"), want.values)
	}
}

func TestTheManifestsApplyWithKustomize(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t), t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "base"), os.DirFS("../../deploy/kubernetes")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("{resources: [base], components: [base/https], namespace: "+c.Namespace+"}"), 0o600))
	c.run("kubectl", "apply", "-k", dir)
	all := c.list(deployments)
	require.Len(t, all, len(daemon.Services()))
	for _, d := range all {
		assert.NoError(t, c.admit(&d), d.GetName())
		volumes := at(&d, "spec.template.spec.volumes").([]any)
		if d.GetName() == "metalbus-api" {
			assert.Equal(t, "http", volumes[0].(object)["name"], "the component's certificate")
			volumes = volumes[1:]
		}
		mounted := volumes[0].(object)["configMap"].(object)["name"].(string)
		assert.Contains(t, at(c.get(kubeclient.ConfigMaps, mounted), "data"), "metalbus.yaml")
	}
	eventually(t, func() error {
		_, err := c.try("kubectl", "auth", "can-i", "list", "configmaps", "--as", "system:serviceaccount:"+c.Namespace+":metalbus-api")
		return err
	})
}

func TestTheManualsCommandsWithoutHelmNeedNothingElse(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t), t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "deploy/kubernetes"), os.DirFS("../../deploy/kubernetes")))
	site.Run(t, "init", "--dir", filepath.Join(dir, "site"), "--url", "tls://localhost:4222")
	cmd := site.Command(t, "sh", "-ec", site.ShellBlocks(t, "../../docs/kubernetes.md", "Without Helm")[0])
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "KUBECONFIG="+c.kubeconfig)
	t.Cleanup(func() {
		assert.NoError(t, c.Resource(namespaces).Delete(context.Background(), "metalbus", metav1.DeleteOptions{}))
	})
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "deployment.apps/metalbus-api created")
}

func TestSystemdAcceptsTheUnitAndItsDropIn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	unit := filepath.Join(dir, "metalbus.service")
	for from, to := range map[string]string{"metalbus.service": unit, "gateway.conf": unit + ".d/gateway.conf"} {
		text, err := os.ReadFile("../../deploy/systemd/" + from)
		require.NoError(t, err)
		// It checks that the programs are there.
		local := strings.NewReplacer("/usr/local/bin/metalbus", site.Binary(t), "/sbin/modprobe", "/bin/true").Replace(string(text))
		require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o755))
		require.NoError(t, os.WriteFile(to, []byte(local), 0o644))
	}
	output, err := site.Command(t, "systemd-analyze", "verify", unit).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.NotContains(t, string(output), dir, "a setting that it does not know is only a warning")
}
