package networking

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

func (w *world) groupFrom(name, network, peer string) *api.SecurityGroup {
	rules := []api.Rule{{Protocol: "all", FromGroup: peer}}
	return create(w, name, &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: network, Ingress: rules, Egress: rules}})
}

func TestARuleOpensNothingWhileItsNetworkHasNoSuchGroupAndSaysSo(t *testing.T) {
	w := newWorld(t, withIPv6)
	w.network("other", "")
	w.groupFrom("web", "other", "web")
	w.groupFrom("db", "main", "web")
	w.running("db", on("main", "db"))
	closed := func() {
		assert.Contains(t, because[*api.SecurityGroup](w, "db", api.ConditionEnforced, "RulesOmitted"), "spec.ingress[0].fromGroup (web)")
		a := w.awaitAttachment("db", func(a fabric.Attachment) bool { return len(a.Ingress) == 0 })
		assert.Equal(t, []fabric.Rule{toNowhere}, a.Egress)
	}
	closed()
	for range 2 {
		remove[*api.SecurityGroup](w, "web")
		deleted[*api.SecurityGroup](w, "web")
		closed()
		want := []fabric.Rule{{Protocol: "all", Group: uid(w.groupFrom("web", "main", "db"))}}
		w.awaitAttachment("db", func(a fabric.Attachment) bool { return slices.Equal(a.Ingress, want) && slices.Equal(a.Egress, want) })
		because[*api.SecurityGroup](w, "db", api.ConditionEnforced, "AtPort")
	}
}

func TestGroupsThatNameEachOtherOrThemselvesAreReadyAndCanBeDeleted(t *testing.T) {
	w := newWorld(t, withIPv6)
	peers := map[string]string{"a": "b", "b": "a", "c": "c"}
	for name, peer := range peers {
		w.groupFrom(name, "main", peer)
	}
	for name := range peers {
		ready[*api.SecurityGroup](w, name)
		because[*api.SecurityGroup](w, name, api.ConditionEnforced, "AtPort")
	}
	for name := range peers {
		remove[*api.SecurityGroup](w, name)
		deleted[*api.SecurityGroup](w, name)
	}
}

func TestOnlyARuleForOutsidersOfTheSameFamilyMakesAnAddressReachable(t *testing.T) {
	four, six := netip.MustParsePrefix("10.0.0.0/16"), netip.MustParsePrefix("2001:db8::/56")
	for rule, want := range map[api.Rule][2]bool{
		{}:                      {true, false},
		{FromGroup: "web"}:      {false, false},
		{CIDR: "0.0.0.0/0"}:     {true, false},
		{CIDR: "::/0"}:          {false, true},
		{CIDR: "10.0.1.0/24"}:   {false, false},
		{CIDR: "2001:db8::/64"}: {false, false},
	} {
		assert.Equal(t, want, [2]bool{reachesBeyond(rule, four), reachesBeyond(rule, six)}, rule)
	}
}

func TestOnlyARuleForTheNetworksWholeRangeCoversItsIPv6RangeToo(t *testing.T) {
	var dual, plain network
	dual.CIDR, dual.CIDR6 = netip.MustParsePrefix("10.0.0.0/16"), netip.MustParsePrefix("2001:db8::/56")
	plain.CIDR = dual.CIDR
	peers := func(net network, cidr string) (all []string) {
		rules, err := expand([]api.Rule{{Protocol: "all", CIDR: cidr}}, net, netip.MustParsePrefix("::/0"), nil)
		assert.NoError(t, err)
		for _, r := range rules {
			all = append(all, r.Peer.String())
		}
		return all
	}
	assert.Equal(t, []string{"10.0.0.0/16", "2001:db8::/56"}, peers(dual, "10.0.0.0/16"))
	assert.Equal(t, []string{"10.0.0.0/16"}, peers(plain, "10.0.0.0/16"))
	for _, cidr := range []string{"10.0.0.0/24", "10.0.0.0/8", "0.0.0.0/0"} {
		assert.Equal(t, []string{cidr}, peers(dual, cidr))
	}
}
