//go:build real

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovnk/ovnktest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestAClassWithAK8sManagerBuildsInTheClusterToo(t *testing.T) {
	t.Parallel()
	cluster := ovnktest.Start(t)
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) {
		c.NetworkManagers = append(c.NetworkManagers, site.OVN(t, "ovn", cluster))
	}})
	s.Admin.Apply(site.Named("both", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "linux", K8sManager: "ovn"}}))
	network := site.Named("apps", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.8.0.0/16", NetworkClass: "both"}})
	group := s.Reach(s.Apply(network, site.Named("web", &api.SecurityGroup{
		Spec: api.SecurityGroupSpec{VirtualNetwork: "apps", Ingress: []api.Rule{{Protocol: "tcp", PortFrom: 80, PortTo: 80}}},
	})))
	subnet := s.Reach(s.Apply(site.Named("front", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "apps", IPv4CIDR: "10.8.1.0/24"}})))

	name := func(o api.Object) string { return cluster.Settings.Prefix + "-" + o.Head().Metadata.UID }
	hasNetwork := func() error {
		_, err := cluster.Resource(ovnktest.Networks).Get(t.Context(), name(subnet), metav1.GetOptions{})
		return err
	}
	hasPolicy := func() error {
		_, err := cluster.Resource(ovnktest.Policies).Namespace(name(subnet)).Get(t.Context(), name(group), metav1.GetOptions{})
		return err
	}
	require.NoError(t, hasNetwork())
	require.Eventually(t, func() bool { return hasPolicy() == nil }, site.Patience, 50*time.Millisecond, "the group must reach a subnet that came after it")

	s.Down(group)
	assert.ErrorContains(t, hasPolicy(), "not found")
	s.Down(subnet)
	assert.ErrorContains(t, hasNetwork(), "not found")
	s.Down(network)
}
