package fabrictest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var contract = []rule[*world]{
	{"TraitsAreKnown", []need{wires}, traitsAreKnown},
	{"RepeatedCallsChangeNothing", nil, repeatedCallsChangeNothing},
	{"RemovalLeavesNothing", nil, removalLeavesNothing},
	{"RemovalSparesOtherNetworks", nil, removalSparesOtherNetworks},
	{"RemovingWhatIsNotThereSucceeds", nil, removingWhatIsNotThereSucceeds},
	{"RemovalNeedsNoMemory", nil, removalNeedsNoMemory},
	{"CallsOnDifferentThingsRunAtOnce", nil, callsOnDifferentThingsRunAtOnce},
	{"AuditListsEachStamp", []need{audits}, auditListsEachStamp},
	{"PortsCanTradePlaces", []need{wires}, portsCanTradePlaces},
	{"ALinkChangesItsShapeAndLeavesNothing", []need{wires, either(bonds, tags)}, aLinkChangesItsShapeAndLeavesNothing},
	{"AnInterruptedAttachCanBeUndone", []need{wires}, anInterruptedAttachCanBeUndone},
	{"ASegmentHasOneSubnet", []need{hasSegments}, aSegmentHasOneSubnet},
	{"AnExternalAddressHasOneUser", []need{translates}, anExternalAddressHasOneUser},
	{"ATranslationReplacesItsFormerSelf", []need{translates}, aTranslationReplacesItsFormerSelf},
	{"AGroupReplacesItsFormerSelf", []need{buildsGroups}, aGroupReplacesItsFormerSelf},
	{"AGroupOutlastsItsSubnets", []need{buildsGroups}, aGroupOutlastsItsSubnets},
}

// state is all that can be learnt about the manager's work without sending packets.
func (w *world) state() []string {
	w.Helper()
	facts := w.equipment()
	if auditor, ok := w.manager.(fabric.Auditor); ok {
		found, err := auditor.Audit(w.Context())
		require.NoError(w, err)
		for _, s := range found {
			facts = append(facts, "stamp "+s.Kind+" "+s.ID)
		}
	}
	if hasSegments(w.manager) {
		for segment, used := range w.segments() {
			if used {
				facts = append(facts, fmt.Sprint("segment ", segment))
			}
		}
	}
	slices.Sort(facts)
	return facts
}

func (w *world) segments() map[int]bool {
	w.Helper()
	used, err := w.manager.(fabric.Segments).SegmentsInUse(w.Context())
	require.NoError(w, err)
	return used
}

func (w *world) assertState(want []string) {
	w.Helper()
	got := w.state()
	without := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(fact string) bool { return slices.Contains(some, fact) })
	}
	assert.Empty(w, without(got, want), "these should not be there")
	assert.Empty(w, without(want, got), "these are missing")
	assert.Equal(w, len(want), len(got), "the number of facts")
}

// furnish builds one of everything for a tenant with two hosts.
func (w *world) furnish(web, db string, external byte) fabric.Network {
	w.Helper()
	front := w.routedTenant(external)
	back := w.subnet(front.Network, "10.0.1.0/24")
	group := w.group(front, back).ID
	w.wire(web, onProvisioning)
	w.wire(web, named("web", member(openAt(front, 10), group)), secondary(at(back, 10)))
	link := named("db", at(back, 11, fabric.Rule{Protocol: "tcp", PortFrom: 5432, PortTo: 5432, Peer: back.CIDR}))
	if peersGroups(w.manager) {
		link.Untagged().Egress = []fabric.Rule{{Protocol: "all", Group: group}}
	}
	if tags(w.manager) {
		link = alsoTagged(link, at(front, 11))
	}
	w.wire(db, isolated, link)
	w.forward(external, front, 10)
	w.natGateway(external+1, front.Network)
	return front.Network
}

func traitsAreKnown(w *world) {
	assert.Contains(w, []fabric.Enforcement{fabric.AtPort, fabric.AtGateway, fabric.AtEdge, fabric.Nowhere}, traits(w.manager).Enforcement)
}

func repeatedCallsChangeNothing(w *world) {
	w.furnish(h1, h2, 10)
	w.wire(h3, onProvisioning)
	w.wire(h4)
	built := w.state()
	w.replay()
	w.assertState(built)
}

func removalLeavesNothing(w *world) {
	w.wire(h1, onProvisioning)
	before := w.state()
	w.furnish(h1, h2, 10)
	w.furnish(h3, h4, 20)
	w.removeAll()
	w.wire(h1, onProvisioning)
	w.assertState(before)
}

func removalSparesOtherNetworks(w *world) {
	w.furnish(h1, h2, 10)
	before := w.state()
	w.removeNetwork(w.furnish(h3, h4, 20))
	w.assertState(before)
}

func removingWhatIsNotThereSucceeds(w *world) {
	n := w.furnish(h1, h2, 10)
	before := w.state()
	stranger := fabric.Network{ID: uuid.NewString(), CIDR: n.CIDR}
	for _, network := range []fabric.Network{n, stranger} {
		// Like one that exists in all but its stamp.
		subnet := w.subnets[0]
		subnet.ID, subnet.Network = uuid.NewString(), network
		require.NoError(w, w.manager.RemoveSubnet(w.Context(), subnet))
	}
	w.release(fabric.Translation{ID: uuid.NewString()})
	require.NoError(w, w.manager.RemoveNetwork(w.Context(), stranger.ID))
	w.assertState(before)
}

func removalNeedsNoMemory(w *world) {
	before := w.state()
	w.furnish(h1, h2, 10)
	w.stop()
	w.start()
	w.removeAll()
	w.assertState(before)
}

func callsOnDifferentThingsRunAtOnce(w *world) {
	before := w.state()
	networks := []fabric.Network{w.network("10.0.0.0/16"), w.network("10.0.0.0/16")}
	var group errgroup.Group
	for i, host := range []string{h1, h2, h3, h4} {
		s := w.planSubnet(networks[i%2], fmt.Sprintf("10.0.%d.0/24", i/2))
		wiring := w.planWiring(host, at(s, 10, everything))
		t := fabric.Translation{ID: uuid.NewString(), Network: s.Network, External: nth(firstExternal, byte(10+i)), Target: nth(s.Gateway, 10)}
		w.subnets, w.wirings[host], w.translations[t.ID] = append(w.subnets, s), wiring, t
		group.Go(func() error {
			err := w.manager.EnsureSubnet(w.Context(), s)
			if ports, ok := w.manager.(fabric.Ports); ok && err == nil {
				err = ports.Wire(w.Context(), wiring)
			}
			if translations, ok := w.manager.(fabric.Translations); ok && err == nil {
				err = translations.EnsureTranslation(w.Context(), t)
			}
			return err
		})
	}
	require.NoError(w, group.Wait())
	built := w.state()
	w.replay()
	w.assertState(built)
	w.removeAll()
	w.assertState(before)
}

func auditListsEachStamp(w *world) {
	w.furnish(h1, h2, 10)
	w.wire(h3, onProvisioning)
	want := []string{"network " + w.networks[0].ID, "subnet " + w.subnets[0].ID, "subnet " + w.subnets[1].ID}
	for id := range w.translations {
		want = append(want, "translation "+id)
	}
	for id := range w.groups {
		want = append(want, "group "+id)
	}
	for _, wiring := range w.wirings {
		for _, a := range wiring.Attachments() {
			want = append(want, "port "+a.Subnet.ID)
		}
	}
	found, err := w.manager.(fabric.Auditor).Audit(w.Context())
	require.NoError(w, err)
	var got []string
	for _, s := range found {
		// Anything but a port may be found in several places.
		if stamp := s.Kind + " " + s.ID; s.Kind == "port" || !slices.Contains(got, stamp) {
			got = append(got, stamp)
		}
		assert.NotEmpty(w, s.Where, "the operator cannot find %s %s", s.Kind, s.ID)
	}
	assert.ElementsMatch(w, want, got)
	if n := w.networks[0]; n.Routed {
		assert.True(w, slices.ContainsFunc(found, func(s fabric.Stamped) bool { return s.ID == n.ID && s.External == n.CIDR6.Addr() }), "no stamp gives %s", n.CIDR6)
	}
	for id, t := range w.translations {
		assert.True(w, slices.ContainsFunc(found, func(s fabric.Stamped) bool { return s.ID == id && s.External == t.External }), "no stamp gives %s", t.External)
	}
}

// portsCanTradePlaces works only if ports leave before any joins.
func portsCanTradePlaces(w *world) {
	front := w.tenant()
	back := w.subnet(front.Network, "10.0.1.0/24")
	w.wire(h1, at(front, 10), secondary(at(back, 10)))
	first := w.state()
	w.edit(h1, secondary(at(back, 10)), at(front, 10))
	w.edit(h1, at(front, 10), secondary(at(back, 10)))
	w.assertState(first)
}

func aSegmentHasOneSubnet(w *world) {
	first, last := w.manager.(fabric.Segments).SegmentRange()
	require.Less(w, first, last)
	require.False(w, w.segments()[first])
	holder := w.tenant()
	assert.True(w, w.segments()[holder.Segment])

	rival := w.planSubnet(w.network("10.0.0.0/16"), "10.0.0.0/24")
	rival.Segment = holder.Segment
	before := w.state()
	require.Error(w, w.manager.EnsureSubnet(w.Context(), rival))
	require.NoError(w, w.manager.RemoveSubnet(w.Context(), rival))
	w.assertState(before)

	w.removeNetwork(holder.Network)
	assert.False(w, w.segments()[holder.Segment])
	w.ensureSubnet(rival)
}

func anExternalAddressHasOneUser(w *world) {
	holder := w.forward(10, w.tenant(), 10)
	rival := fabric.Translation{ID: uuid.NewString(), Network: w.tenant().Network, External: holder.External}
	before := w.state()
	require.Error(w, w.manager.(fabric.Translations).EnsureTranslation(w.Context(), rival))
	w.release(rival)
	w.assertState(before)

	w.release(holder)
	w.ensureTranslation(rival)
}

func aTranslationReplacesItsFormerSelf(w *world) {
	a, b := w.tenant(), w.tenant()
	before := w.state()
	t := w.forward(10, a, 10)
	t.Target = t.Target.Next()
	w.ensureTranslation(t)
	t.Network, t.External = b.Network, t.External.Next()
	w.ensureTranslation(t)
	// Its first address is free again.
	w.release(w.forward(10, a, 11))
	w.release(t)
	w.assertState(before)
}

func anInterruptedAttachCanBeUndone(w *world) {
	a := w.tenant()
	w.wire(h1, onProvisioning)
	before := w.state()
	// Wherever the call is cut off, or if it is not, the outcome must be the same.
	for limit := time.Millisecond; limit < 300*time.Millisecond; limit *= 4 {
		ctx, cancel := context.WithTimeout(w.Context(), limit)
		attach := w.planWiring(h1, isolated, at(a, 10, everything))
		_ = w.manager.(fabric.Ports).Wire(ctx, attach)
		cancel()
		w.wirings[h1] = attach
		w.wire(h1, onProvisioning)
		w.assertState(before)
	}
}
