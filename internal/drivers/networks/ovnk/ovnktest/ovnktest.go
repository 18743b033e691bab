// Package ovnktest stands in for OVN-Kubernetes's controller on a real API
// server. It moves no packets.
package ovnktest

import (
	"context"
	"crypto/rand"
	_ "embed"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/drivers/networks/ovnk"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
)

//go:embed crd.yaml
var crd []byte

// The resources that the driver makes.
var (
	Namespaces = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	Networks   = schema.GroupVersionResource{Group: "k8s.ovn.org", Version: "v1", Resource: "clusteruserdefinednetworks"}
	Policies   = schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies"}
)

// Reserved are the ranges that OVN-Kubernetes keeps for itself, by its names for them.
var Reserved = map[string]netip.Prefix{
	"cluster subnet": netip.MustParsePrefix("10.244.0.0/16"), "service subnet": netip.MustParsePrefix("10.96.0.0/16"),
	"built-in join subnet": netip.MustParsePrefix("100.64.0.0/16"), "user defined join subnet": netip.MustParsePrefix("100.65.0.0/16"),
	"masquerade subnet": netip.MustParsePrefix("169.254.0.0/17"),
}

// Cluster is the one in $METALBUS_TEST_KUBECONFIG, under a prefix of the test's own.
type Cluster struct {
	*kubeclient.Client
	Settings ovnk.Settings
	// Stop ends the controller.
	Stop func()
}

// Start installs the CRD unless there is one, and runs the controller until the test ends.
func Start(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{Settings: ovnk.Settings{KubeconfigFile: os.Getenv("METALBUS_TEST_KUBECONFIG"), Prefix: "t" + strings.ToLower(rand.Text()[:10])}}
	require.NotEmpty(t, c.Settings.KubeconfigFile, "run `make test-real`")
	var err error
	c.Client, err = kubeclient.New(kubeclient.Settings{KubeconfigFile: c.Settings.KubeconfigFile})
	require.NoError(t, err)

	definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	if _, err := c.Resource(definitions).Create(t.Context(), Parse(t, string(crd)), metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { return c.reconcile(t.Context()) == nil }, time.Minute, 50*time.Millisecond)

	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	running.Go(func() {
		// What fails is tried again in the next round.
		wait.UntilWithContext(ctx, func(ctx context.Context) { _ = c.reconcile(ctx) }, 100*time.Millisecond)
	})
	c.Stop = func() { cancel(); running.Wait() }
	t.Cleanup(c.Stop)
	return c
}

// Parse reads an object in YAML.
func Parse(t testing.TB, text string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), o))
	return o
}

// reconcile holds each network with a finalizer, and says whether it could be made.
func (c *Cluster) reconcile(ctx context.Context) error {
	networks := c.Resource(Networks)
	all, err := networks.List(ctx, metav1.ListOptions{LabelSelector: "metalbus.io/installation=" + c.Settings.Prefix})
	if err != nil {
		return err
	}
	for i := range all.Items {
		switch n := &all.Items[i]; {
		case n.GetDeletionTimestamp() != nil:
			n.SetFinalizers(nil)
			_, err = networks.Update(ctx, n, metav1.UpdateOptions{})
		case n.GetFinalizers() == nil:
			n.SetFinalizers([]string{"k8s.ovn.org/user-defined-network-protection"})
			_, err = networks.Update(ctx, n, metav1.UpdateOptions{})
		case n.Object["status"] == nil:
			n.Object["status"] = map[string]any{"conditions": []any{verdict(n)}}
			_, err = networks.UpdateStatus(ctx, n, metav1.UpdateOptions{})
		}
	}
	return err
}

func verdict(n *unstructured.Unstructured) map[string]any {
	c := map[string]any{
		"type": "NetworkCreated", "status": "True", "reason": "NetworkAttachmentDefinitionCreated", "message": "created",
		"lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
	}
	subnets, _, _ := unstructured.NestedStringSlice(n.Object, "spec", "network", "layer2", "subnets")
	for name, reserved := range Reserved {
		if netip.MustParsePrefix(subnets[0]).Overlaps(reserved) {
			c["status"], c["reason"] = "False", "NetworkAttachmentDefinitionSyncError"
			c["message"] = "invalid subnet configuration: pod or join subnet overlaps with already configured internal subnets: " + name
		}
	}
	return c
}
