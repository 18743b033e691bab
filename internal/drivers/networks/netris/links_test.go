package netris_test

import (
	"net/netip"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/pkg/api"
)

func withLinks(s *netris.Settings) {
	s.LinkAggregation, s.VLANs = true, fabric.VLANRange{First: 100, Last: 199}
}

// inVLAN adds the subnet 10.0.<vlan>.0/24 to the bed's network, and gives a tagged place on it.
func (b *bed) inVLAN(vlan byte) fabric.Attachment {
	at := func(n byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, vlan, n}) }
	s := fabric.Subnet{ID: uuid.NewString(), Network: b.subnet.Network, CIDR: netip.PrefixFrom(at(0), 24), Gateway: at(1), Segment: int(vlan)}
	require.NoError(b, b.driver.EnsureSubnet(b.Context(), s))
	return fabric.Attachment{Subnet: s, Tagged: true, Address: at(9), Ingress: []fabric.Rule{{Protocol: "all", Peer: anywhere}}}
}

func (b *bed) tryBond(on ...fabric.Attachment) error {
	return b.driver.Wire(b.Context(), fabric.Wiring{Handover: api.Handover{Host: host(1)}, Links: []fabric.Link{{
		Interface: api.Interface{Name: "eth0", MAC: mac(1, 0)}, Bonding: api.BondLACP, Others: []api.Interface{{Name: "eth1"}}, Attachments: on,
	}}})
}

func TestBondsAndTagsAreOfferedOnlyWhereTheSiteHasThem(t *testing.T) {
	b := newBed(t, 1)
	assert.False(t, b.driver.Traits().Bonds || b.driver.Traits().Tags)
	b.restart(withLinks)
	assert.True(t, b.driver.Traits().Bonds && b.driver.Traits().Tags)
}

func TestEveryMemberOfABondIsOnEachVNetAndLeavesThemWithItsACLs(t *testing.T) {
	b := newBed(t, 1, withLinks)
	first, second := b.inVLAN(100), b.inVLAN(101)
	untagged := first
	untagged.Tagged = false
	carries := func(want ...string) {
		t.Helper()
		for _, port := range []string{"eth0", "eth1"} {
			assert.Equal(t, want, []string{b.VNetOf(host(1), port), b.VNetOfTag(host(1), port, 100), b.VNetOfTag(host(1), port, 101)}, port)
		}
	}
	require.NoError(t, b.tryBond(untagged, second))
	carries(name(first.Subnet.ID), "", name(second.Subnet.ID))
	assert.Contains(t, b.must("GET /api/acl", ""), "10.0.101.9")

	b.restart(withLinks)
	b.writes()
	require.NoError(t, b.tryBond(untagged, second))
	assert.Empty(t, b.writes(), "nothing had drifted")

	b.restart(withLinks)
	require.NoError(t, b.tryBond(untagged))
	assert.NotContains(t, b.writes(), "PUT "+b.vnetPath(name(first.Subnet.ID)), "the other V-Net is not disturbed")
	carries(name(first.Subnet.ID), "", "")
	assert.NotContains(t, b.must("GET /api/acl", ""), "10.0.101.9")

	require.NoError(t, b.tryBond(first, second))
	carries("", name(first.Subnet.ID), name(second.Subnet.ID))
	b.wire(1)
	carries("", "", "")
	assert.NotContains(t, b.must("GET /api/acl", ""), "metalbus-port-")
}

func TestAVNetKeepsItsVLANAndSharesItWithNone(t *testing.T) {
	b := newBed(t, 1)
	b.restart(withLinks)
	b.subnet.Segment = 100
	require.NoError(t, b.driver.EnsureSubnet(t.Context(), b.subnet))
	assert.ErrorContains(t, b.tryBond(fabric.Attachment{Subnet: b.subnet, Tagged: true}), "a tagged attachment needs 100")

	rival := b.inVLAN(101).Subnet
	used, err := b.driver.SegmentsInUse(t.Context())
	require.NoError(t, err)
	assert.True(t, used[101] && !used[100])
	rival.ID, rival.CIDR, rival.Gateway = uuid.NewString(), netip.MustParsePrefix("10.0.7.0/24"), netip.MustParseAddr("10.0.7.1")
	assert.ErrorContains(t, b.driver.EnsureSubnet(t.Context(), rival), "VLAN 101 is in use by the V-Net")
}
