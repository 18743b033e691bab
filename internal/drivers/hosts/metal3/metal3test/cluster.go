// Package metal3test plays Metal3's host controller, and the hardware behind it,
// on a real Kubernetes API server.
package metal3test

import (
	"context"
	_ "embed"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/yaml"
)

// patience bounds a wait for the cluster. It is no speed target.
const patience = 3 * time.Minute

var (
	//go:embed crds.yaml
	definitions string

	hostResource       = schema.GroupVersionResource{Group: "metal3.io", Version: "v1alpha1", Resource: "baremetalhosts"}
	hardwareResource   = hostResource.GroupVersion().WithResource("hardwaredata")
	secretResource     = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	namespaceResource  = secretResource.GroupVersion().WithResource("namespaces")
	definitionResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// Cluster is one test's namespace, with a controller for the hosts in it.
type Cluster struct {
	// Config is the administrator's.
	Config    *rest.Config
	Namespace string

	kubeconfigFile string
	client         dynamic.Interface
	t              *testing.T
	hosts          sync.Map
	queue          workqueue.TypedRateLimitingInterface[string]
}

// New uses the cluster in $METALBUS_TEST_KUBECONFIG until the test ends. It
// installs its own CRDs, unless Metal3's are there.
func New(t *testing.T) *Cluster {
	t.Helper()
	c := &Cluster{kubeconfigFile: os.Getenv("METALBUS_TEST_KUBECONFIG"), Namespace: "metal3-" + uuid.NewString()[:13], t: t}
	require.NotEmpty(t, c.kubeconfigFile, "run `make test-real`")
	var err error
	c.Config, err = clientcmd.BuildConfigFromFlags("", c.kubeconfigFile)
	require.NoError(t, err)
	c.Config.QPS, c.Config.WarningHandler = -1, rest.NoWarnings{}
	c.client, err = dynamic.NewForConfig(c.Config)
	require.NoError(t, err)
	c.define()
	c.create(c.client.Resource(namespaceResource), `{apiVersion: v1, kind: Namespace, metadata: {name: `+c.Namespace+`}}`)
	c.control()
	return c
}

func (c *Cluster) define() {
	served := func() bool {
		_, hostErr := c.in(hostResource).List(c.t.Context(), metav1.ListOptions{})
		_, hardwareErr := c.in(hardwareResource).List(c.t.Context(), metav1.ListOptions{})
		return hostErr == nil && hardwareErr == nil
	}
	if served() {
		return
	}
	for document := range strings.SplitSeq(definitions, "\n---\n") {
		c.create(c.client.Resource(definitionResource), document)
	}
	require.Eventually(c.t, served, patience, 20*time.Millisecond, "the CRDs are not served")
}

func (c *Cluster) in(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return c.client.Resource(resource).Namespace(c.Namespace)
}

func (c *Cluster) create(client dynamic.ResourceInterface, manifest string) {
	c.t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(c.t, yaml.Unmarshal([]byte(manifest), object))
	if _, err := client.Create(c.t.Context(), object, metav1.CreateOptions{FieldValidation: "Strict"}); !apierrors.IsAlreadyExists(err) {
		require.NoError(c.t, err)
	}
}

// Restricted returns a kubeconfig for the namespace, with only the rights that
// the driver is documented to need.
func (c *Cluster) Restricted() (kubeconfigFile string) {
	c.t.Helper()
	roles := schema.GroupVersion{Group: "rbac.authorization.k8s.io", Version: "v1"}
	c.create(c.in(roles.WithResource("roles")), `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: metalbus}
rules:
  - {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [metal3.io], resources: [hardwaredata], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}`)
	c.create(c.in(roles.WithResource("rolebindings")), `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: metalbus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: metalbus}
subjects: [{kind: User, name: `+c.Namespace+`}]`)
	config, err := clientcmd.LoadFromFile(c.kubeconfigFile)
	require.NoError(c.t, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace, config.AuthInfos[current.AuthInfo].Impersonate = c.Namespace, c.Namespace
	kubeconfigFile = filepath.Join(c.t.TempDir(), "kubeconfig")
	require.NoError(c.t, clientcmd.WriteToFile(*config, kubeconfigFile))
	return kubeconfigFile
}

// Secrets returns the names of the namespace's Secrets.
func (c *Cluster) Secrets() (names []string) {
	c.t.Helper()
	list, err := c.in(secretResource).List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	for _, secret := range list.Items {
		names = append(names, secret.GetName())
	}
	return names
}

// control wakes a host as Metal3 does: for its spec and its annotations, but not
// for its labels or its status.
func (c *Cluster) control() {
	c.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Millisecond, time.Second))
	client := c.in(hostResource)
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) },
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return client.Watch(ctx, o)
		},
	}, &unstructured.Unstructured{}, 0)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(o any) { c.queue.Add(o.(metav1.Object).GetName()) },
		UpdateFunc: func(before, after any) {
			old, now := before.(metav1.Object), after.(metav1.Object)
			if old.GetGeneration() != now.GetGeneration() || !maps.Equal(old.GetAnnotations(), now.GetAnnotations()) {
				c.queue.Add(now.GetName())
			}
		},
	})
	require.NoError(c.t, err)
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(c.t.Context()) })
	running.Go(c.work)
	c.t.Cleanup(func() {
		c.queue.ShutDown()
		running.Wait()
	})
}

func (c *Cluster) work() {
	for name, ended := c.queue.Get(); !ended; name, ended = c.queue.Get() {
		if host, enrolled := c.hosts.Load(name); enrolled {
			if again, err := host.(*Host).pass(c.t.Context()); err != nil {
				c.queue.AddRateLimited(name)
			} else if c.queue.Forget(name); again {
				c.queue.Add(name)
			}
		}
		c.queue.Done(name)
	}
}

// convert gives from another shape, by way of JSON.
func convert(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}
