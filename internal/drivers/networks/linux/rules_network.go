//go:build linux

package linux

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv6"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// Only the bridge family knows a packet's port, and only ip and ip6, through
// br_netfilter, its connection. So their tables mark each packet with its part
// in a connection, and the bridge table decides. No rule allows an unmarked
// packet, so without br_netfilter nothing passes.
const (
	markOriginal = 1 + iota
	markReply
	// markError is for an ICMP error about a tracked connection.
	markError
)

var bridgeTable = nft.Table{Family: nftables.TableFamilyBridge, Name: "metalbus"}

// The sets of a network. Maps find a port's or a translation's rules, so that a
// packet costs the same however many there are.
const (
	setSenders   = "senders"
	setOutgoing  = "outgoing"
	setIncoming  = "incoming"
	setListeners = "listeners"
	setAddresses = "addresses"
	setProfiles  = "profiles"

	setExternal   = "external"
	setInbound    = "inbound"
	setOutbound   = "outbound"
	setNATGateway = "natgateway"
	// setRouted is the stamp of a routed range: its first address.
	setRouted = "routed"
)

var (
	byLink     = []nftables.SetDatatype{nftables.TypeIFName}
	byPort     = []nftables.SetDatatype{nftables.TypeIFName, nftables.TypeEtherAddr}
	byAddress  = []nftables.SetDatatype{nftables.TypeIPAddr}
	byAddress6 = []nftables.SetDatatype{nftables.TypeIP6Addr}

	toDHCPServer   = nft.DestinationPort.Port(dhcpv4.ServerPort)
	toDHCPClient   = nft.DestinationPort.Port(dhcpv4.ClientPort)
	toDHCPv6Server = nft.DestinationPort.Port(dhcpv6.DefaultServerPort)
	toDHCPv6Client = nft.DestinationPort.Port(dhcpv6.DefaultClientPort)
	toDNS          = nft.DestinationPort.Port(dnsPort)

	fromOutside, toOutside = nft.InLink.Named(outsideLink), nft.OutLink.Named(outsideLink)
)

// bridgeRules send each frame to the chains of its port, and drop the rest.
func bridgeRules() nft.Part {
	return nft.Part{
		Table: bridgeTable,
		Sets: []nft.Set{
			{Name: setSenders, Key: byPort, Value: nftables.TypeVerdict},
			{Name: setOutgoing, Key: byPort, Value: nftables.TypeVerdict},
			{Name: setIncoming, Key: byPort, Value: nftables.TypeVerdict},
			{Name: setListeners, Key: byLink, Value: nftables.TypeVerdict},
			inet.memberSet(), inet6.memberSet(),
		},
		Chains: []nft.Chain{
			// br_netfilter runs at priority 0, between these two.
			{Name: "guard", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -200, Drop: true}, Rules: []nft.Rule{
				{nft.Dispatch(setSenders, nft.InLink, nft.SourceMAC)},
			}},
			{Name: "from-ports", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: 200, Drop: true}, Rules: []nft.Rule{
				{nft.ARP, nft.Accept},
				// As for ARP, no security group applies. The guard has checked these.
				{nft.IPv6, nft.Discovery(routerSolicitation), nft.Accept},
				{nft.IPv6, nft.Discovery(neighbourSolicitation), nft.Accept},
				{nft.IPv6, nft.Discovery(neighbourAdvertisement), nft.Accept},
				{nft.IPv6, nft.UDP, toDHCPv6Server, nft.Accept},
				{nft.Dispatch(setOutgoing, nft.InLink, nft.SourceMAC)},
			}},
			// Frames for link-local addresses come here without passing the chains above.
			{Name: "link-local", Hook: &nft.Hook{At: nftables.ChainHookInput}, Rules: []nft.Rule{
				{nft.DestinationMAC.Is(0x01, 0x80, 0xc2, 0, 0), nft.Drop},
			}},
			{Name: "to-ports", Hook: &nft.Hook{At: nftables.ChainHookPostrouting, Drop: true}, Rules: []nft.Rule{
				{nft.ARP, nft.Accept},
				{nft.IPv6, nft.Discovery(neighbourSolicitation), nft.Accept},
				{nft.IPv6, nft.Discovery(neighbourAdvertisement), nft.Accept},
				// Only the gateway can have sent these: the router's rules forward none.
				{nft.IPv4, nft.UDP, toDHCPClient, nft.Accept},
				{nft.IPv6, nft.UDP, toDHCPv6Client, nft.Accept},
				{nft.IPv6, nft.Discovery(routerAdvertisement), nft.Accept},
				// A switch that snoops would otherwise keep solicitations from the gateway.
				{nft.IPv6, nft.ICMPv6, nft.ICMPType.Is(listenerReport), nft.Accept},
				{nft.IPv6, nft.ICMPv6, nft.ICMPType.Is(listenerReport2), nft.Accept},
				{nft.Dispatch(setIncoming, nft.OutLink, nft.DestinationMAC)},
				{nft.Multicast, nft.Dispatch(setListeners, nft.OutLink)},
			}},
		},
	}
}

var routerSets = []nft.Set{
	{Name: setAddresses, Key: byAddress, Value: nftables.TypeVerdict},
	inet.memberSet(),
	{Name: setProfiles, Key: byAddress},
	{Name: setExternal, Key: byAddress},
	{Name: setInbound, Key: byAddress, Value: nftables.TypeIPAddr},
	{Name: setOutbound, Key: byAddress, Value: nftables.TypeIPAddr},
	{Name: setNATGateway, Key: byLink, Value: nftables.TypeIPAddr},
}

// networkRules are those of a network's namespace that concern no one port.
func networkRules(n fabric.Network) []nft.Part {
	if n.CIDR6.IsValid() {
		return []nft.Part{bridgeRules(), routerRules(n.CIDR), routerRules6(n)}
	}
	return []nft.Part{bridgeRules(), routerRules(n.CIDR)}
}

// marking marks each packet with its part in a connection.
func (f *family) marking(toServer nft.Term) []nft.Chain {
	rules := []nft.Rule{
		{nft.Invalid, nft.Drop},
		{nft.Related, f.icmp, nft.Mark(markError), nft.Accept},
		{nft.Original, nft.Mark(markOriginal)},
		{nft.Reply, nft.Mark(markReply)},
	}
	return []nft.Chain{
		// DHCP requests from all new hosts would look like one connection.
		{Name: "untracked", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -300}, Rules: []nft.Rule{{nft.UDP, toServer, nft.NoTrack}}},
		{Name: "mark-received", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -150}, Rules: rules},
		{Name: "mark-sent", Hook: &nft.Hook{At: nftables.ChainHookOutput, Priority: -150}, Rules: rules},
	}
}

// routerRules track connections, and guard the network's border.
func routerRules(cidr netip.Prefix) nft.Part {
	return nft.Part{
		Table: inet.table,
		Sets:  routerSets,
		Chains: append(inet.marking(toDHCPServer), []nft.Chain{
			{Name: "to-router", Hook: &nft.Hook{At: nftables.ChainHookInput, Drop: true}, Rules: []nft.Rule{
				{fromOutside, nft.Drop},
				{nft.UDP, toDHCPServer, nft.Accept},
				{nft.UDP, toDNS, nft.Accept},
				{nft.TCP, toDNS, nft.Accept},
				{nft.ICMP, nft.Accept},
				{nft.Marked(markReply), nft.Accept},
			}},
			// Bridged packets pass here too.
			{Name: "through", Hook: &nft.Hook{At: nftables.ChainHookForward}, Rules: []nft.Rule{
				{nft.UDP, toDHCPServer, nft.Drop},
				{nft.UDP, toDHCPClient, nft.Drop},
				{fromOutside, nft.Source.Within(cidr), nft.Drop},
				{fromOutside, nft.Marked(markOriginal), nft.NotForwarded, nft.Drop},
				{toOutside, nft.Destination.Within(cidr), nft.Drop},
				{nft.Marked(markOriginal), nft.Dispatch(setAddresses, nft.Destination)},
			}},
			// A host reaches an external address of its own network by way of the
			// gateway's namespace, like anyone else.
			{Name: "translate-in", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -100, NAT: true}, Rules: []nft.Rule{
				{fromOutside, nft.Translate(expr.NATTypeDestNAT, setInbound, nft.Destination)},
			}},
			{Name: "translate-out", Hook: &nft.Hook{At: nftables.ChainHookPostrouting, Priority: 100, NAT: true}, Rules: []nft.Rule{
				{toOutside, nft.Translate(expr.NATTypeSourceNAT, setOutbound, nft.Source)},
				{nft.Translate(expr.NATTypeSourceNAT, setNATGateway, nft.OutLink)},
			}},
			{Name: "border", Hook: &nft.Hook{At: nftables.ChainHookPostrouting, Priority: 200}, Rules: []nft.Rule{
				{toOutside, nft.Source.NotIn(setExternal), nft.Drop},
			}},
		}...),
	}
}

// routerRules6 translate nothing. Only a routed range crosses the border.
func routerRules6(n fabric.Network) nft.Part {
	own := func(address nft.Field) nft.Term { return address.Within(n.CIDR6) }
	var border []nft.Rule
	if n.Routed {
		border = []nft.Rule{{toOutside, own(nft.Source6), nft.Accept}}
	}
	return nft.Part{
		Table: inet6.table,
		Sets:  []nft.Set{{Name: setAddresses, Key: byAddress6, Value: nftables.TypeVerdict}, {Name: setRouted, Key: byAddress6}, inet6.memberSet()},
		Chains: append(inet6.marking(toDHCPv6Server), []nft.Chain{
			{Name: "to-router", Hook: &nft.Hook{At: nftables.ChainHookInput, Drop: true}, Rules: []nft.Rule{
				{fromOutside, nft.Drop},
				// Our server has seen it. The kernel would keep its source, which is not checked, as a neighbour.
				{nft.ICMPv6, nft.ICMPType.Is(routerSolicitation), nft.Drop},
				{nft.ICMPv6, nft.Accept},
				{nft.UDP, toDNS, nft.Accept},
				{nft.TCP, toDNS, nft.Accept},
			}},
			// Bridged packets pass here too.
			{Name: "through", Hook: &nft.Hook{At: nftables.ChainHookForward}, Rules: []nft.Rule{
				{nft.Discovery(neighbourSolicitation), nft.Accept},
				{nft.Discovery(neighbourAdvertisement), nft.Accept},
				{nft.Marked(0), nft.Drop},
				{nft.ICMPv6, nft.ICMPTypes(routerSolicitation, redirect), nft.Drop},
				{nft.UDP, toDHCPv6Client, nft.Drop},
				{fromOutside, own(nft.Source6), nft.Drop},
				{toOutside, own(nft.Destination6), nft.Drop},
				{nft.Marked(markOriginal), nft.Dispatch(setAddresses, nft.Destination6)},
				// No neighbour is looked for at an address that nobody has.
				{nft.Marked(markOriginal), own(nft.Destination6), nft.Drop},
			}},
			{Name: "border", Hook: &nft.Hook{At: nftables.ChainHookPostrouting, Priority: 200}, Rules: slices.Concat(border, []nft.Rule{{toOutside, nft.Drop}})},
		}...),
	}
}
