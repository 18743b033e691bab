package fabrictest

import (
	"slices"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var buildsGroups need = is[fabric.Groups]

func (w *world) ensureGroup(g fabric.Group) fabric.Group {
	w.Helper()
	if groups, ok := w.manager.(fabric.Groups); ok {
		require.NoError(w, groups.EnsureGroup(w.Context(), g))
		w.groups[g.ID] = g
	}
	return g
}

// group makes one for the subnets of a network. Every tenant's has the same name.
func (w *world) group(subnets ...fabric.Subnet) fabric.Group {
	w.Helper()
	g := fabric.Group{ID: uuid.NewString(), Name: "web", Network: subnets[0].Network, Ingress: []fabric.Rule{
		{Protocol: "tcp", PortFrom: 80, PortTo: 88, Peer: anywhere}, {Protocol: "icmp", Peer: subnets[0].CIDR},
	}}
	for _, s := range subnets {
		g.Subnets = append(g.Subnets, s.ID)
	}
	slices.Sort(g.Subnets)
	return w.ensureGroup(g)
}

func (w *world) removeGroup(g fabric.Group) {
	w.Helper()
	if groups, ok := w.manager.(fabric.Groups); ok {
		require.NoError(w, groups.RemoveGroup(w.Context(), fabric.Group{ID: g.ID, Name: g.Name, Network: g.Network}))
		delete(w.groups, g.ID)
	}
}

func aGroupReplacesItsFormerSelf(w *world) {
	front := w.tenant()
	before := w.state()
	g := w.group(front)
	first, edited := w.state(), g
	edited.Ingress, edited.Egress = nil, []fabric.Rule{everything, {Protocol: "udp", Peer: front.CIDR}}
	w.ensureGroup(edited)
	w.ensureGroup(g)
	w.assertState(first)

	stranger := g
	stranger.ID = uuid.NewString()
	w.removeGroup(stranger)
	w.assertState(first)
	w.removeGroup(g)
	w.assertState(before)
}

func aGroupOutlastsItsSubnets(w *world) {
	before := w.state()
	front := w.tenant()
	g := w.group(front)
	require.NoError(w, w.manager.RemoveSubnet(w.Context(), front))
	w.ensureGroup(g)
	w.removeAll()
	w.assertState(before)
}
