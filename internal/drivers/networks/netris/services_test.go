package netris_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func external(n int) netip.Addr {
	address := netip.MustParsePrefix(cabling.ExternalCIDR).Addr().As4()
	address[3] = byte(1 + n)
	return netip.AddrFrom4(address)
}

func (b *bed) forwarding(n int) fabric.Translation {
	return fabric.Translation{
		ID: uuid.NewSHA1(uuid.Nil, []byte{byte(n)}).String(), Network: b.subnet.Network,
		External: external(n), Target: netip.AddrFrom4([4]byte{10, 0, 1, byte(10 + n)}),
	}
}

func (b *bed) permits(protocol, from, to string, reply bool) bool {
	return b.Permits(name(b.subnet.Network.ID), netristest.Packet{Protocol: protocol, From: netip.MustParseAddrPort(from), To: netip.MustParseAddrPort(to), Reply: reply})
}

func (b *bed) lease(n int) netip.Addr {
	b.Helper()
	address, err := b.Lease(host(n), "eth0", strings.ToUpper(mac(n, 0)))
	require.NoError(b, err)
	return address
}

func TestDHCPIsServedOnlyWhereTheSubnetAsksAndWithItsDNSServers(t *testing.T) {
	b := newBed(t, 1)
	before, quiet, named := b.Objects(), b.subnet, b.subnet
	quiet.ID, quiet.CIDR, quiet.Gateway, quiet.DHCP = uuid.NewString(), netip.MustParsePrefix("10.0.2.0/24"), netip.MustParseAddr("10.0.2.1"), false
	require.NoError(t, b.driver.EnsureSubnet(t.Context(), quiet))
	b.wire(1, on(quiet))
	_, err := b.Lease("host-1", "eth0", mac(1, 0))
	require.ErrorContains(t, err, "no DHCP server")

	named.ID, named.CIDR, named.Gateway = uuid.NewString(), netip.MustParsePrefix("10.0.3.4/30"), netip.MustParseAddr("10.0.3.5")
	for _, server := range []string{"192.0.2.53", "192.0.2.54"} {
		named.DNS = []netip.Addr{netip.MustParseAddr(server)}
		require.NoError(t, b.driver.EnsureSubnet(t.Context(), named))
		assert.Contains(t, b.must("GET /api/v2/dhcp-option-set", ""), `"dnsServers":["`+server+`"]`)
	}
	assert.Contains(t, b.must("GET "+b.vnetPath(name(named.ID)), ""), fmt.Sprintf(`"optionSet":{"id":%d`, b.id("/api/v2/dhcp-option-set", name(named.ID))))
	b.wire(1, on(named))
	assert.Equal(t, "10.0.3.6", b.lease(1).String())

	b.wire(1)
	require.NoError(t, b.driver.RemoveSubnet(t.Context(), quiet))
	require.NoError(t, b.driver.RemoveSubnet(t.Context(), named))
	assert.Equal(t, before, b.Objects())
}

func TestALeaseOutlastsThePortsStayAndSoNamesItsSubnet(t *testing.T) {
	b := newBed(t, 2)
	next := b.tenant()
	b.wire(2, on(b.subnet))
	b.wire(1, on(b.subnet))
	b.lease(1)
	b.wire(1, on(next))
	leases, err := b.driver.Leases(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []fabric.Lease{{MAC: mac(1, 0), Address: "10.0.1.2", Subnet: b.subnet.ID}}, leases)
	b.wire(1, on(next))
	assert.Zero(t, count(b.Objects(), "acl "), "the old lease gets no ACL on the new subnet")
}

func TestACLsFollowTheLease(t *testing.T) {
	b := newBed(t, 2)
	wait, err := b.driver.Start(t.Context(), nil)
	require.NoError(t, err)
	t.Cleanup(wait)
	b.wire(1, on(b.subnet, fabric.Rule{Protocol: "tcp", PortFrom: 22, PortTo: 22, Peer: anywhere}))
	b.wire(2, on(b.subnet))
	neighbour, own := b.lease(2), b.lease(1)
	require.Eventually(t, func() bool {
		return b.permits("tcp", "192.0.2.1:999", own.String()+":22", false) && b.permits("tcp", neighbour.String()+":999", "192.0.2.1:80", false)
	}, time.Minute, 10*time.Millisecond)
	assert.False(t, b.permits("tcp", "192.0.2.1:999", neighbour.String()+":22", false))
	b.wire(1)
	b.wire(2)
	assert.Zero(t, count(b.Objects(), "acl "))
}

func TestACLsLetRepliesPassAndLittleElse(t *testing.T) {
	b := newBed(t, 1)
	const own, peer = "10.0.1.9:", "192.0.2.1:"
	port := fixed(b.subnet, 9, fabric.Rule{Protocol: "udp", PortFrom: 53, PortTo: 53, Peer: anywhere}, fabric.Rule{Protocol: "tcp", PortFrom: 80, PortTo: 88, Peer: anywhere})
	port.Untagged().Shared = []netip.Addr{netip.MustParseAddr("10.0.1.200")}
	b.wire(1, port)
	assert.True(t, b.permits("tcp", peer+"999", own+"88", false))
	assert.True(t, b.permits("tcp", peer+"999", "10.0.1.200:80", false))
	assert.True(t, b.permits("tcp", peer+"443", own+"40000", true))
	assert.True(t, b.permits("udp", peer+"53", own+"40000", false))
	assert.True(t, b.permits("gre", own+"0", peer+"0", false))
	assert.False(t, b.permits("tcp", peer+"443", own+"40000", false))
	assert.False(t, b.permits("udp", peer+"53", own+"161", false))
	assert.False(t, b.permits("gre", peer+"0", own+"0", false))

	port.Untagged().Ingress = port.Untagged().Ingress[:1]
	port.Untagged().Egress = []fabric.Rule{{Protocol: "icmp", Peer: anywhere}}
	b.wire(1, port)
	assert.True(t, b.permits("udp", own+"53", peer+"999", false))
	assert.True(t, b.permits("icmp", own+"0", peer+"0", false))
	assert.False(t, b.permits("tcp", peer+"999", own+"88", false))
	assert.False(t, b.permits("tcp", own+"40000", peer+"443", false))
}

func TestASiteThatPermitsAllNeedsConsentAndEnforcesNothing(t *testing.T) {
	b := newBed(t, 1)
	assert.Equal(t, fabric.Traits{Enforcement: fabric.AtEdge, Isolates: true, SiteAddresses: true, KeepsConnections: true}, b.driver.Traits())
	b.SetQuirks(netristest.Quirks{PermitAll: true})
	require.ErrorContains(t, b.tryWire(1, fixed(b.subnet, 9)), `aclDefaultPolicy says "deny"`)
	assert.Empty(t, b.VNetOf("host-1", "eth0"))

	b.restart(func(s *netris.Settings) { s.ACLDefaultPolicy = "permit" })
	b.wire(1, fixed(b.subnet, 9))
	assert.Equal(t, fabric.Nowhere, b.driver.Traits().Enforcement)
	assert.Zero(t, count(b.Objects(), "acl "))
}

func TestTranslationsGoInThePrivateVPCAndTakeNoOthersAddress(t *testing.T) {
	b := newBed(t, 1)
	gateway := b.forwarding(1)
	gateway.Target = netip.Addr{}
	require.NoError(t, b.driver.EnsureTranslation(t.Context(), b.forwarding(0)))
	require.NoError(t, b.driver.EnsureTranslation(t.Context(), gateway))
	want := []string{
		fmt.Sprintf("DNAT %s/32 10.0.1.10/32", external(0)), fmt.Sprintf("SNAT %s/32 10.0.1.10/32", external(0)), fmt.Sprintf("SNAT %s/32 10.0.0.0/16", external(1)),
	}
	assert.Equal(t, want, b.Translations())
	assert.Contains(t, b.must("GET /api/v2/nat", ""), `"action":{"label":"DNAT","value":"DNAT"}`)

	// What names no VPC goes into the default one.
	b.must("POST /api/v2/ipam/subnet", `{"name": "site", "prefix": "%s/32", "purpose": "nat", "sites": [{"id": 3}], "tenant": {"id": 4}}`, external(2))
	require.ErrorContains(t, b.driver.EnsureTranslation(t.Context(), b.forwarding(2)), `held by the IPAM subnet "site"`)
	astray := b.forwarding(3)
	astray.External = netip.MustParseAddr("192.0.2.77")
	require.ErrorContains(t, b.driver.EnsureTranslation(t.Context(), astray), "must lie in an allocation")
	astray.Network.ID = uuid.NewString()
	require.ErrorContains(t, b.driver.EnsureTranslation(t.Context(), astray), "one VPC named")
	assert.Equal(t, want, b.Translations())
}

func TestExternalAddressesAreInTheSystemVPCWhicheverIsTheDefault(t *testing.T) {
	b := newBed(t, 1)
	b.must("POST /api/v2/vpc", `{"name": "catch-all", "adminTenant": {"id": 4}}`)
	b.SetQuirks(netristest.Quirks{DefaultVPC: b.id("/api/v2/vpc", "catch-all")})
	before := b.Objects()
	require.NoError(t, b.driver.EnsureTranslation(t.Context(), b.forwarding(0)))
	assert.Len(t, b.Translations(), 2)
	require.NoError(t, b.driver.RemoveTranslation(t.Context(), b.forwarding(0).ID))
	assert.Equal(t, before, b.Objects())
}

func TestOpenEgressOpensNoIngressAndAnEntryThatDoesIsReplaced(t *testing.T) {
	b := newBed(t, 1, uncached)
	closed := func() bool {
		return !b.permits("udp", "192.0.2.1:53", "10.0.1.9:161", false) && !b.permits("tcp", "192.0.2.1:999", "10.0.1.9:22", false)
	}
	b.wire(1, fixed(b.subnet, 9))
	require.True(t, closed())

	var listed struct {
		Data []struct {
			ID             int
			Name, Protocol string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(b.must("GET /api/acl", "")), &listed))
	for _, acl := range listed.Data {
		if acl.Protocol == "all" {
			b.must("PUT /api/acl", `{"id": %d, "name": %q, "vpc": {"id": %d}, "action": "permit", "proto": "all", "reverse": "no", "established": 1,
				"src_prefix": "10.0.1.9/32", "dst_prefix": "0.0.0.0/0"}`, acl.ID, acl.Name, b.id("/api/v2/vpc", "metalbus-"))
		}
	}
	require.False(t, closed())
	b.wire(1, fixed(b.subnet, 9))
	assert.True(t, closed())
}

func TestDriftIsMended(t *testing.T) {
	b := newBed(t, 1, uncached)
	sweep := func() {
		require.NoError(t, b.driver.EnsureSubnet(t.Context(), b.subnet))
		b.wire(1, fixed(b.subnet, 9))
		require.NoError(t, b.driver.EnsureTranslation(t.Context(), b.forwarding(0)))
	}
	sweep()
	built := b.Objects()
	// A range in flat keys is accepted, and not honoured.
	b.must("PUT "+b.vnetPath(name(b.subnet.ID)), "%s", strings.Replace(vnetBody(name(b.subnet.ID)), `"active"`,
		`"disabled", "gateways": [{"prefix": "10.0.1.1/24", "dhcpEnabled": true, "dhcpStartIp": "10.0.1.2", "dhcpEndIp": "10.0.1.254"}]`, 1))
	assert.Contains(t, b.must("GET "+b.vnetPath(name(b.subnet.ID)), ""), `"dhcp":null`)
	b.must(fmt.Sprint("DELETE /api/v2/nat/", b.id("/api/v2/nat", "metalbus-")), "")
	acl := strings.TrimPrefix(built[0], "acl ")
	b.must("PUT /api/acl", `{"id": %d, "name": %q, "vpc": {"id": %d}, "action": "permit", "proto": "all", "reverse": "no", "src_prefix": "0.0.0.0/0", "dst_prefix": "10.0.1.0/24"}`,
		b.id("/api/acl", acl), acl, b.id("/api/v2/vpc", "metalbus-"))
	require.True(t, b.permits("tcp", "192.0.2.1:999", "10.0.1.9:22", false))

	sweep()
	assert.Equal(t, built, b.Objects())
	assert.False(t, b.permits("tcp", "192.0.2.1:999", "10.0.1.9:22", false))
	assert.Equal(t, "10.0.1.2", b.lease(1).String())
}
