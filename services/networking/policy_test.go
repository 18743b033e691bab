package networking

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// cluster is a k8s manager that keeps its groups under the fabric's lock, for world.until.
type cluster struct {
	w      *world
	groups map[string]fabric.Group
}

func (*cluster) EnsureNetwork(context.Context, fabric.Network) error { return nil }
func (*cluster) RemoveNetwork(context.Context, string) error         { return nil }
func (*cluster) EnsureSubnet(context.Context, fabric.Subnet) error   { return nil }
func (*cluster) RemoveSubnet(context.Context, fabric.Subnet) error   { return nil }

func (*cluster) Omits(protocol string) bool { return protocol == "icmp" }

func (c *cluster) EnsureGroup(ctx context.Context, g fabric.Group) error {
	return c.w.fabric.call(ctx, "EnsureGroup", g.ID, func() error { c.groups[g.Name] = g; return nil })
}

func (c *cluster) RemoveGroup(ctx context.Context, g fabric.Group) error {
	return c.w.fabric.call(ctx, "RemoveGroup", g.ID, func() error { delete(c.groups, g.Name); return nil })
}

func (c *cluster) group(name string) (g fabric.Group) {
	c.w.fabric.mu.Lock()
	defer c.w.fabric.mu.Unlock()
	return c.groups[name]
}

func TestAManagerThatBuildsGroupsFollowsTheirRulesAndSubnets(t *testing.T) {
	c := &cluster{groups: map[string]fabric.Group{}}
	w := newWorld(t, func(w *world) { c.w = w; w.register("ovn", fabric.RoleK8s, c) })
	create(w, "pods", &api.NetworkClass{Spec: api.NetworkClassSpec{K8sManager: "ovn"}})
	w.network("apps", "pods")
	create(w, "http", &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "apps", Ingress: tcp(80)}})
	g := ready[*api.SecurityGroup](w, "http")
	assert.Equal(t, "AtPod", g.Status.Condition(api.ConditionEnforced).Reason)
	assert.Equal(t, uid(g), c.group("http").ID)

	w.subnet("late", "apps", "10.0.7.0/24")
	late := ready[*api.Subnet](w, "late")
	w.until(func() bool { return slices.Equal(c.groups["http"].Subnets, []string{uid(late)}) })

	mend := w.fabric.fail("EnsureGroup")
	respecify(w, "http", func(g *api.SecurityGroup) { g.Spec.Ingress = tcp(443) })
	because[*api.SecurityGroup](w, "http", api.ConditionReady, reasonManagerError)
	mend()
	ready[*api.SecurityGroup](w, "http")
	assert.EqualValues(t, 443, c.group("http").Ingress[0].PortFrom)

	remove[*api.SecurityGroup](w, "http")
	deleted[*api.SecurityGroup](w, "http")
	assert.Zero(t, c.group("http"))
}

func TestAGroupNamesTheRulesThatOpenNothingForPods(t *testing.T) {
	c := &cluster{groups: map[string]fabric.Group{}}
	w := newWorld(t, func(w *world) { c.w = w; w.register("ovn", fabric.RoleK8s, c) })
	create(w, "pods", &api.NetworkClass{Spec: api.NetworkClassSpec{K8sManager: "ovn"}})
	w.network("apps", "pods")
	ping := api.Rule{Protocol: "icmp"}
	create(w, "web", &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "apps", Ingress: append(tcp(80), ping), Egress: []api.Rule{ping}}})
	enforced := ready[*api.SecurityGroup](w, "web").Status.Condition(api.ConditionEnforced)
	assert.Equal(t, api.False, enforced.Status)
	assert.Equal(t, "RulesOmitted", enforced.Reason)
	assert.Contains(t, enforced.Message, ": spec.egress[0] (icmp), spec.ingress[1] (icmp)")

	respecify(w, "web", func(g *api.SecurityGroup) { g.Spec.Ingress, g.Spec.Egress = tcp(80), nil })
	because[*api.SecurityGroup](w, "web", api.ConditionEnforced, "AtPod")
}

func TestAGroupSaysWhatPassesWhereNoConnectionIsTracked(t *testing.T) {
	w := newWorld(t, func(w *world) { w.fabric.traits.Enforcement = fabric.AtEdge })
	w.group("ssh", 22)
	assert.Contains(t, because[*api.SecurityGroup](w, "ssh", api.ConditionEnforced, "AtEdge"), "looks like a reply passes too (ICMP, UDP")
}
