// Package dhcp hands each known port of a subnet the address reserved for it.
package dhcp

import (
	"net"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/metalbus/metalbus/pkg/api"
)

// leaseTime is long, so that hosts keep their addresses while the gateway's
// service is down.
const leaseTime = 24 * time.Hour

// Subnet is what all of a subnet's ports are told.
type Subnet struct {
	CIDR    netip.Prefix
	Gateway netip.Addr
	DNS     []netip.Addr
	// Domain completes short names, if it is not empty.
	Domain string
}

// Reservation is what one port is told.
type Reservation struct {
	Address  netip.Addr
	Hostname string
	// Route is what the port reaches through the gateway, if it is valid. With
	// no bits it is the default route.
	Route    netip.Prefix
	Handover api.Handover
}

// parse returns nil for all but a request that came straight from an Ethernet port.
func parse(packet []byte) *dhcpv4.DHCPv4 {
	m, err := dhcpv4.FromBytes(packet)
	if err != nil || m.OpCode != dhcpv4.OpcodeBootRequest || m.HWType != iana.HWTypeEthernet ||
		len(m.ClientHWAddr) != 6 || !m.GatewayIPAddr.IsUnspecified() {
		return nil
	}
	return m
}

// verdict picks the type of the answer, or none.
func verdict(request *dhcpv4.DHCPv4, s Subnet, r Reservation) dhcpv4.MessageType {
	if request.MessageType() == dhcpv4.MessageTypeDiscover {
		return dhcpv4.MessageTypeOffer
	}
	chosen := request.ServerIdentifier()
	if request.MessageType() != dhcpv4.MessageTypeRequest || chosen != nil && !chosen.Equal(s.Gateway.AsSlice()) {
		return dhcpv4.MessageTypeNone
	}
	asked := request.RequestedIPAddress()
	if asked == nil {
		asked = request.ClientIPAddr
	}
	if asked.Equal(r.Address.AsSlice()) {
		return dhcpv4.MessageTypeAck
	}
	return dhcpv4.MessageTypeNak
}

// answer returns nil if the request gets none.
func answer(request *dhcpv4.DHCPv4, s Subnet, r Reservation) (*dhcpv4.DHCPv4, error) {
	kind := verdict(request, s, r)
	if kind == dhcpv4.MessageTypeNone {
		return nil, nil
	}
	gateway := net.IP(s.Gateway.AsSlice())
	reply, err := dhcpv4.NewReplyFromRequest(request, dhcpv4.WithMessageType(kind), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(gateway)))
	if err != nil || kind == dhcpv4.MessageTypeNak {
		return reply, err
	}
	if kind == dhcpv4.MessageTypeAck {
		reply.ClientIPAddr = request.ClientIPAddr
	}
	reply.YourIPAddr = r.Address.AsSlice()
	reply.UpdateOption(dhcpv4.OptSubnetMask(net.CIDRMask(s.CIDR.Bits(), 32)))
	reply.UpdateOption(dhcpv4.OptIPAddressLeaseTime(leaseTime))
	if r.Hostname != "" {
		reply.UpdateOption(dhcpv4.OptHostName(r.Hostname))
	}
	if s.Domain != "" {
		reply.UpdateOption(dhcpv4.OptDomainName(s.Domain))
	}
	if len(s.DNS) > 0 {
		servers := make([]net.IP, len(s.DNS))
		for i, server := range s.DNS {
			servers[i] = server.AsSlice()
		}
		reply.UpdateOption(dhcpv4.OptDNS(servers...))
	}
	if r.Route.Bits() == 0 {
		reply.UpdateOption(dhcpv4.OptRouter(gateway))
	} else if r.Route.IsValid() {
		rest := &net.IPNet{IP: r.Route.Addr().AsSlice(), Mask: net.CIDRMask(r.Route.Bits(), 32)}
		reply.UpdateOption(dhcpv4.OptClasslessStaticRoute(&dhcpv4.Route{Dest: rest, Router: gateway}))
	}
	return reply, nil
}

// destination follows RFC 2131, section 4.1. A port that has no address yet can
// be sent to at its new one, since the gateway has its MAC on record.
func destination(reply *dhcpv4.DHCPv4) *net.UDPAddr {
	to := &net.UDPAddr{IP: reply.YourIPAddr, Port: dhcpv4.ClientPort}
	if reply.MessageType() == dhcpv4.MessageTypeNak || reply.IsBroadcast() && reply.ClientIPAddr.IsUnspecified() {
		to.IP = net.IPv4bcast
	}
	return to
}
