//go:build real

package ovnk_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabrictest"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovnk"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovnk/ovnktest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

// bed has a subnet and a group that are planned, and not built.
type bed struct {
	*testing.T
	*ovnktest.Cluster
	driver *ovnk.Driver
	subnet fabric.Subnet
	group  fabric.Group
	// name is the subnet's, and policy the group's.
	name, policy string
}

func newBed(t *testing.T) *bed {
	b := &bed{T: t, Cluster: ovnktest.Start(t)}
	b.restart()
	network := fabric.Network{ID: uuid.NewString(), CIDR: netip.MustParsePrefix("10.0.0.0/16")}
	b.subnet = fabric.Subnet{ID: uuid.NewString(), Network: network, CIDR: netip.MustParsePrefix("10.0.1.0/24")}
	b.group = fabric.Group{
		ID: uuid.NewString(), Name: "web", Network: network, Subnets: []string{b.subnet.ID},
		Ingress: []fabric.Rule{{Protocol: "tcp", PortFrom: 80, PortTo: 88, Peer: network.CIDR}}, Egress: []fabric.Rule{{Protocol: "udp", Peer: network.CIDR}},
	}
	b.name, b.policy = b.Settings.Prefix+"-"+b.subnet.ID, b.Settings.Prefix+"-"+b.group.ID
	return b
}

func (b *bed) restart() {
	var err error
	b.driver, err = ovnk.New(b.Settings, zap.NewNop())
	require.NoError(b, err)
}

func (b *bed) build() {
	b.Helper()
	require.NoError(b, b.driver.EnsureSubnet(b.Context(), b.subnet))
	require.NoError(b, b.driver.EnsureGroup(b.Context(), b.group))
}

func (b *bed) get(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	b.Helper()
	o, err := b.Resource(resource).Namespace(namespace).Get(b.Context(), name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		require.NoError(b, err)
	}
	return o
}

func (b *bed) create(resource schema.GroupVersionResource, namespace, text string) *unstructured.Unstructured {
	b.Helper()
	o, err := b.Resource(resource).Namespace(namespace).Create(b.Context(), ovnktest.Parse(b, text), metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		require.NoError(b, err)
	}
	return o
}

func (b *bed) all() []*unstructured.Unstructured {
	return []*unstructured.Unstructured{
		b.get(ovnktest.Namespaces, "", b.name), b.get(ovnktest.Networks, "", b.name),
		b.get(ovnktest.Policies, b.name, "metalbus-closed"), b.get(ovnktest.Policies, b.name, b.policy),
	}
}

func TestKubernetesNetworksConform(t *testing.T) {
	fabrictest.Run(t, func(t *testing.T) (fabric.Networks, []cabling.Host) {
		return newBed(t).driver, cabling.Hosts(fabrictest.Hosts, fabrictest.PortsPerHost)
	})
}

func TestASubnetIsAClosedNamespaceOnAPrimaryNetworkAndDriftIsMended(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.build()
	built := b.all()
	require.NotContains(t, built, (*unstructured.Unstructured)(nil))
	assert.Contains(t, built[0].GetLabels(), "k8s.ovn.org/primary-user-defined-network")
	assert.Equal(t, ovnktest.Parse(t, fmt.Sprintf(`{kind: Wanted, spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}},
      network: {topology: Layer2, layer2: {role: Primary, subnets: [10.0.1.0/24], ipam: {lifecycle: Persistent}}}}}`, b.name)).Object["spec"], built[1].Object["spec"])
	b.build()
	assert.Equal(t, built, b.all())

	opened := built[3].DeepCopy()
	require.NoError(t, unstructured.SetNestedSlice(opened.Object, []any{map[string]any{}}, "spec", "ingress"))
	policies := b.Resource(ovnktest.Policies).Namespace(b.name)
	_, err := policies.Update(t.Context(), opened, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.NoError(t, policies.Delete(t.Context(), "metalbus-closed", metav1.DeleteOptions{}))
	b.build()
	for i, mended := range b.all() {
		assert.Equal(t, built[i].Object["spec"], mended.Object["spec"])
	}
}

func TestANamespaceWithoutOurStampIsNeverTouched(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	foreign := b.create(ovnktest.Namespaces, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+b.name+"}}")
	require.ErrorContains(t, b.driver.EnsureSubnet(t.Context(), b.subnet), "is not Metalbus's")
	require.NoError(t, b.driver.EnsureGroup(t.Context(), b.group))
	require.NoError(t, b.driver.RemoveSubnet(t.Context(), b.subnet))
	assert.Equal(t, []*unstructured.Unstructured{foreign, nil, nil, nil}, b.all())
}

func TestASubnetStaysWhileItHasPodsOrVolumes(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.build()
	pods := schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	b.create(pods.GroupVersion().WithResource("serviceaccounts"), b.name, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	b.create(pods, b.name, "{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {containers: [{name: db, image: db}]}}")
	built := b.all()
	require.ErrorContains(t, b.driver.RemoveSubnet(t.Context(), b.subnet), "still has pods, such as db")
	assert.Equal(t, built, b.all())

	require.NoError(t, b.Resource(pods).Namespace(b.name).Delete(t.Context(), "db", metav1.DeleteOptions{}))
	claims := pods.GroupVersion().WithResource("persistentvolumeclaims")
	b.create(claims, b.name, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
	require.ErrorContains(t, b.driver.RemoveSubnet(t.Context(), b.subnet), "still has volume claims, such as data")
	assert.Equal(t, built, b.all())

	require.NoError(t, b.Resource(claims).Namespace(b.name).Delete(t.Context(), "data", metav1.DeleteOptions{}))
	require.NoError(t, b.driver.RemoveSubnet(t.Context(), b.subnet))
	assert.Nil(t, b.get(ovnktest.Networks, "", b.name))
}

func TestOVNsRefusalAndItsSilenceAreErrors(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	for name, reserved := range ovnktest.Reserved {
		b.subnet.ID, b.subnet.CIDR = uuid.NewString(), reserved
		err := b.driver.EnsureSubnet(t.Context(), b.subnet)
		require.ErrorIs(t, err, fabric.ErrRangeReserved)
		require.ErrorContains(t, err, name)
	}

	b.Stop()
	b.Settings.SettleTimeout = 1
	b.restart()
	require.ErrorContains(t, b.driver.RemoveSubnet(t.Context(), b.subnet), "has not let go")
	assert.Nil(t, b.get(ovnktest.Namespaces, "", b.Settings.Prefix+"-"+b.subnet.ID).GetDeletionTimestamp())
	b.subnet.ID = uuid.NewString()
	require.ErrorContains(t, b.driver.EnsureSubnet(t.Context(), b.subnet), "has not taken up")
}
