//go:build real && linux

package kube

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/test/site"
)

const chart = "../../deploy/chart"

var (
	accounts    = schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}
	namespaces  = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	pods        = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	roles       = schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "roles"}
)

type object = map[string]any

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

// cluster is a namespace of the test's own, as its administrator sees it. It
// admits only restricted pods.
type cluster struct {
	*kubeclient.Client
	t          *testing.T
	kubeconfig string
	rest       *rest.Config
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{t: t, kubeconfig: os.Getenv("METALBUS_TEST_KUBECONFIG")}
	require.NotEmpty(t, c.kubeconfig, "set METALBUS_TEST_KUBECONFIG to what `test/rig/kube up` prints")
	var err error
	c.rest, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	require.NoError(t, err)
	c.Client, err = kubeclient.New(kubeclient.Settings{KubeconfigFile: c.kubeconfig, Namespace: "test-" + rand.String(8)})
	require.NoError(t, err)
	_, err = c.Resource(namespaces).Create(t.Context(), parse(t, `{apiVersion: v1, kind: Namespace,
		metadata: {name: `+c.Namespace+`, labels: {pod-security.kubernetes.io/enforce: restricted}}}`), metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, c.Resource(namespaces).Delete(context.Background(), c.Namespace, metav1.DeleteOptions{}))
	})
	return c
}

// parse reads YAML, which may be indented with tabs between braces.
func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	o := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), &o.Object))
	return o
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "\t", " ")), 0o600))
	return path
}

// try runs helm or kubectl in the namespace. An error has all that it printed.
func (c *cluster) try(program string, args ...string) (string, error) {
	home, stderr := c.t.TempDir(), &bytes.Buffer{}
	cmd := site.Command(c.t, program, append([]string{"--kubeconfig", c.kubeconfig, "--namespace", c.Namespace}, args...)...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + home}, stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %v: %w: %s%s", program, args, err, output, stderr)
	}
	return string(output), err
}

func (c *cluster) run(program string, args ...string) string {
	c.t.Helper()
	output, err := c.try(program, args...)
	require.NoError(c.t, err)
	return output
}

// install installs or upgrades the release metalbus. Later values win.
func (c *cluster) install(values ...string) {
	c.t.Helper()
	args := []string{"upgrade", "--install", "metalbus", chart}
	for _, text := range values {
		args = append(args, "--values", write(c.t, text))
	}
	c.run("helm", args...)
}

func (c *cluster) create(resource schema.GroupVersionResource, text string) {
	c.t.Helper()
	_, err := c.In(resource).Create(c.t.Context(), parse(c.t, text), metav1.CreateOptions{})
	require.NoError(c.t, err)
}

func (c *cluster) get(resource schema.GroupVersionResource, name string) *unstructured.Unstructured {
	c.t.Helper()
	o, err := c.In(resource).Get(c.t.Context(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return o
}

func (c *cluster) list(resource schema.GroupVersionResource) []unstructured.Unstructured {
	c.t.Helper()
	list, err := c.In(resource).List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	return list.Items
}

// edit changes an object as `kubectl patch` would.
func (c *cluster) edit(resource schema.GroupVersionResource, name, change string, subresource ...string) {
	c.t.Helper()
	patch, err := parse(c.t, change).MarshalJSON()
	require.NoError(c.t, err)
	_, err = c.In(resource).Patch(c.t.Context(), name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: "someone"}, subresource...)
	require.NoError(c.t, err)
}

func (c *cluster) remove(resource schema.GroupVersionResource, name string) {
	c.t.Helper()
	require.NoError(c.t, c.In(resource).Delete(c.t.Context(), name, metav1.DeleteOptions{}))
}

func (c *cluster) token(account string) string {
	c.t.Helper()
	request := parse(c.t, "{apiVersion: authentication.k8s.io/v1, kind: TokenRequest, metadata: {name: "+account+"}, spec: {}}")
	answer, err := c.In(accounts).Create(c.t.Context(), request, metav1.CreateOptions{}, "token")
	require.NoError(c.t, err)
	return at(answer, "status.token").(string)
}

// admit asks whether a pod of a workload would be admitted.
func (c *cluster) admit(workload *unstructured.Unstructured) error {
	pod := parse(c.t, "{apiVersion: v1, kind: Pod, metadata: {name: trial}}")
	pod.Object["spec"] = at(workload, "spec.template.spec")
	_, err := c.In(pods).Create(c.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// at returns the value at a dotted path, or nil.
func at(o *unstructured.Unstructured, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...)
	return value
}

func containerOf(workload *unstructured.Unstructured) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: at(workload, "spec.template.spec.containers").([]any)[0].(object)}
}

// eventually tries until there is no error.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, try()) }, site.Patience, 100*time.Millisecond)
}
