// Package ipv6 tells each known port of a subnet its router, by advertisements, and
// the address reserved for it, by DHCPv6.
package ipv6

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/insomniacslk/dhcp/iana"
	"github.com/mdlayher/ndp"
)

// These are long, so that hosts keep their addresses and routes while the
// gateway's service is down. An advertisement cannot hold more than 65535 s.
const (
	leaseTime  = 24 * time.Hour
	routerTime = 18 * time.Hour
)

// Subnet is what all of a subnet's ports are told.
type Subnet struct {
	CIDR netip.Prefix
	// MAC is the gateway's. Hosts route through its LinkLocal address.
	MAC net.HardwareAddr
	// DNS may have IPv4 addresses too, which are left out.
	DNS []netip.Addr
	// Domain is where short names are looked up, if it is not empty.
	Domain string
}

// Reservation is what one port is told.
type Reservation struct {
	Address netip.Addr
	// Route is what the port reaches through the gateway, if it is valid. With
	// no bits it is the default route.
	Route netip.Prefix
}

func (s Subnet) resolvers() []netip.Addr {
	return slices.DeleteFunc(slices.Clone(s.DNS), netip.Addr.Is4)
}

// advertisement sends the host to DHCPv6. It may not make up an address, which its
// port would not let pass.
func advertisement(s Subnet, r Reservation) *ndp.RouterAdvertisement {
	ra := &ndp.RouterAdvertisement{ManagedConfiguration: true, OtherConfiguration: true, Options: []ndp.Option{
		&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: s.MAC},
		&ndp.PrefixInformation{
			Prefix: s.CIDR.Addr(), PrefixLength: uint8(s.CIDR.Bits()), OnLink: true,
			ValidLifetime: leaseTime, PreferredLifetime: leaseTime,
		},
	}}
	if r.Route.Bits() == 0 {
		ra.RouterLifetime = routerTime
	} else if r.Route.IsValid() {
		ra.Options = append(ra.Options, &ndp.RouteInformation{Prefix: r.Route.Addr(), PrefixLength: uint8(r.Route.Bits()), RouteLifetime: routerTime})
	}
	if servers := s.resolvers(); len(servers) > 0 {
		ra.Options = append(ra.Options, &ndp.RecursiveDNSServer{Servers: servers, Lifetime: routerTime})
	}
	return ra
}

// answer returns nil if the request gets none. It follows RFC 8415, sections 16 and 18.3.
func answer(request *dhcpv6.Message, s Subnet, r Reservation) *dhcpv6.Message {
	self := &dhcpv6.DUIDLL{HWType: iana.HWTypeEthernet, LinkLayerAddr: s.MAC}
	kind, client, chosen := request.MessageType, request.Options.ClientID(), request.Options.ServerID()
	toAny := kind == dhcpv6.MessageTypeSolicit || kind == dhcpv6.MessageTypeConfirm || kind == dhcpv6.MessageTypeRebind
	switch informs := kind == dhcpv6.MessageTypeInformationRequest; {
	case chosen != nil && (toAny || !self.Equal(chosen)), chosen == nil && !toAny && !informs, client == nil && !informs:
		return nil
	}
	reply := &dhcpv6.Message{MessageType: dhcpv6.MessageTypeReply, TransactionID: request.TransactionID}
	reply.AddOption(dhcpv6.OptServerID(self))
	if client != nil {
		reply.AddOption(dhcpv6.OptClientID(client))
	}
	switch kind {
	case dhcpv6.MessageTypeSolicit:
		if request.GetOneOption(dhcpv6.OptionRapidCommit) != nil {
			dhcpv6.WithRapidCommit(reply)
		} else {
			reply.MessageType = dhcpv6.MessageTypeAdvertise
			dhcpv6.WithPreference(255)(reply) // the client need not wait for other servers
		}
		lease(reply, request, r)
	case dhcpv6.MessageTypeRequest, dhcpv6.MessageTypeRenew, dhcpv6.MessageTypeRebind:
		lease(reply, request, r)
	case dhcpv6.MessageTypeConfirm:
		return confirm(reply, request, r)
	case dhcpv6.MessageTypeRelease, dhcpv6.MessageTypeDecline:
		reply.AddOption(status(iana.StatusSuccess))
		return reply
	case dhcpv6.MessageTypeInformationRequest:
	default:
		return nil
	}
	var servers []net.IP
	for _, server := range s.resolvers() {
		servers = append(servers, server.AsSlice())
	}
	if len(servers) > 0 {
		dhcpv6.WithDNS(servers...)(reply)
	}
	if s.Domain != "" {
		dhcpv6.WithDomainSearchList(s.Domain)(reply)
	}
	return reply
}

func status(code iana.StatusCode) dhcpv6.Option { return &dhcpv6.OptStatusCode{StatusCode: code} }

// lease gives the reserved address to the first association that the client asks
// for, and ends any other address that it has there.
func lease(reply, request *dhcpv6.Message, r Reservation) {
	for i, asked := range request.Options.IANA() {
		given := &dhcpv6.OptIANA{IaId: asked.IaId}
		reply.AddOption(given)
		if i > 0 {
			given.Options.Add(status(iana.StatusNoAddrsAvail))
			continue
		}
		given.T1, given.T2 = leaseTime/2, leaseTime*4/5
		given.Options.Add(&dhcpv6.OptIAAddress{IPv6Addr: r.Address.AsSlice(), PreferredLifetime: leaseTime, ValidLifetime: leaseTime})
		if request.MessageType != dhcpv6.MessageTypeRenew && request.MessageType != dhcpv6.MessageTypeRebind {
			continue
		}
		for _, held := range asked.Options.Addresses() {
			if !held.IPv6Addr.Equal(r.Address.AsSlice()) {
				given.Options.Add(&dhcpv6.OptIAAddress{IPv6Addr: held.IPv6Addr})
			}
		}
	}
	for _, asked := range request.Options.IAPD() {
		refused := &dhcpv6.OptIAPD{IaId: asked.IaId}
		refused.Options.Add(status(iana.StatusNoPrefixAvail))
		reply.AddOption(refused)
	}
}

// confirm sends a host that remembers another address back to the start, even if
// that address is on the subnet.
func confirm(reply, request *dhcpv6.Message, r Reservation) *dhcpv6.Message {
	var held []*dhcpv6.OptIAAddress
	for _, asked := range request.Options.IANA() {
		held = append(held, asked.Options.Addresses()...)
	}
	switch {
	case len(held) == 0:
		return nil
	case slices.ContainsFunc(held, func(a *dhcpv6.OptIAAddress) bool { return !a.IPv6Addr.Equal(r.Address.AsSlice()) }):
		reply.AddOption(status(iana.StatusNotOnLink))
	default:
		reply.AddOption(status(iana.StatusSuccess))
	}
	return reply
}
