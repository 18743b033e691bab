//go:build linux

package linux

import (
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// Only the bridge family knows a packet's port, and only the ip family, through
// br_netfilter, its connection. So the ip table marks each packet with its part
// in a connection, and the bridge table decides. No rule allows an unmarked
// packet, so without br_netfilter nothing passes.
const (
	markOriginal = 1 + iota
	markReply
	// markError is for an ICMP error about a tracked connection.
	markError
)

var (
	bridgeTable = nft.Table{Family: nftables.TableFamilyBridge, Name: "metalbus"}
	routerTable = nft.Table{Family: nftables.TableFamilyIPv4, Name: "metalbus"}
)

// The sets of a network. Maps find a port's or a translation's rules, so that a
// packet costs the same however many there are.
const (
	setSenders   = "senders"
	setOutgoing  = "outgoing"
	setIncoming  = "incoming"
	setListeners = "listeners"
	setAddresses = "addresses"

	setExternal   = "external"
	setInbound    = "inbound"
	setOutbound   = "outbound"
	setNATGateway = "natgateway"
)

var (
	byLink    = []nftables.SetDatatype{nftables.TypeIFName}
	byPort    = []nftables.SetDatatype{nftables.TypeIFName, nftables.TypeEtherAddr}
	byAddress = []nftables.SetDatatype{nftables.TypeIPAddr}

	toDHCPServer = nft.DestinationPort.Port(dhcpv4.ServerPort)
	toDHCPClient = nft.DestinationPort.Port(dhcpv4.ClientPort)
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
		},
		Chains: []nft.Chain{
			// br_netfilter runs at priority 0, between these two.
			{Name: "guard", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -200, Drop: true}, Rules: []nft.Rule{
				{nft.Dispatch(setSenders, nft.InLink, nft.SourceMAC)},
			}},
			{Name: "from-ports", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: 200, Drop: true}, Rules: []nft.Rule{
				{nft.ARP, nft.Accept},
				{nft.Dispatch(setOutgoing, nft.InLink, nft.SourceMAC)},
			}},
			// Frames for link-local addresses come here without passing the chains above.
			{Name: "link-local", Hook: &nft.Hook{At: nftables.ChainHookInput}, Rules: []nft.Rule{
				{nft.DestinationMAC.Is(0x01, 0x80, 0xc2, 0, 0), nft.Drop},
			}},
			{Name: "to-ports", Hook: &nft.Hook{At: nftables.ChainHookPostrouting, Drop: true}, Rules: []nft.Rule{
				{nft.ARP, nft.Accept},
				// Only the gateway can have sent this: the router's rules forward none.
				{nft.UDP, toDHCPClient, nft.Accept},
				{nft.Dispatch(setIncoming, nft.OutLink, nft.DestinationMAC)},
				{nft.Multicast, nft.Dispatch(setListeners, nft.OutLink)},
			}},
		},
	}
}

var routerSets = []nft.Set{
	{Name: setAddresses, Key: byAddress, Value: nftables.TypeVerdict},
	{Name: setExternal, Key: byAddress},
	{Name: setInbound, Key: byAddress, Value: nftables.TypeIPAddr},
	{Name: setOutbound, Key: byAddress, Value: nftables.TypeIPAddr},
	{Name: setNATGateway, Key: byLink, Value: nftables.TypeIPAddr},
}

// routerRules track connections, and guard the network's border.
func routerRules(cidr netip.Prefix) nft.Part {
	fromOutside, toOutside := nft.InLink.Named(outsideLink), nft.OutLink.Named(outsideLink)
	marking := []nft.Rule{
		{nft.Invalid, nft.Drop},
		{nft.Related, nft.ICMP, nft.Mark(markError), nft.Accept},
		{nft.Original, nft.Mark(markOriginal)},
		{nft.Reply, nft.Mark(markReply)},
	}
	return nft.Part{
		Table: routerTable,
		Sets:  routerSets,
		Chains: []nft.Chain{
			// Requests from all new hosts would look like one connection.
			{Name: "untracked", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -300}, Rules: []nft.Rule{
				{nft.UDP, toDHCPServer, nft.NoTrack},
			}},
			{Name: "mark-received", Hook: &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -150}, Rules: marking},
			{Name: "mark-sent", Hook: &nft.Hook{At: nftables.ChainHookOutput, Priority: -150}, Rules: marking},
			{Name: "to-router", Hook: &nft.Hook{At: nftables.ChainHookInput, Drop: true}, Rules: []nft.Rule{
				{fromOutside, nft.Drop},
				{nft.UDP, toDHCPServer, nft.Accept},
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
		},
	}
}
