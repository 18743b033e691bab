//go:build linux

package linux

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/vishvananda/netlink"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/dhcp"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/ipv6"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// services hand a subnet's hosts their addresses and routes.
type services struct {
	dhcp *dhcp.Server
	ipv6 *ipv6.Server
	// dhcpLink and ipv6Link are the index of the link that each listens on, or 0.
	dhcpLink, ipv6Link int
}

func (d *Driver) ensureServices(n *network, s fabric.Subnet, bridge netlink.Link) error {
	running := n.services[s.ID]
	if running == nil {
		log := d.log.With(zap.String("subnet", s.ID))
		running = &services{dhcp: dhcp.New(d.taken, log), ipv6: ipv6.New(log)}
		n.services[s.ID] = running
	}
	if !s.DHCP {
		running.stop()
		return d.serveNames(n, s.Network)
	}
	return errors.Join(running.serveDHCP(n, s, bridge), running.serveIPv6(n, s, bridge), d.serveNames(n, s.Network))
}

func (r *services) serveDHCP(n *network, s fabric.Subnet, bridge netlink.Link) error {
	resolvers := slices.DeleteFunc(slices.Clone(s.DNS), netip.Addr.Is6)
	r.dhcp.Describe(dhcp.Subnet{CIDR: s.CIDR, Gateway: s.Gateway, DNS: resolvers, Domain: s.Network.Domain})
	if r.dhcpLink == bridge.Attrs().Index {
		return nil
	}
	conn, err := netns.In(n.ns, func() (*net.UDPConn, error) {
		return server4.NewIPv4UDPConn(bridge.Attrs().Name, &net.UDPAddr{Port: dhcpv4.ServerPort})
	})
	if err != nil {
		return failed("listen for DHCP", err)
	}
	r.dhcp.Serve(conn)
	r.dhcpLink = bridge.Attrs().Index
	return nil
}

func (r *services) serveIPv6(n *network, s fabric.Subnet, bridge netlink.Link) error {
	if !s.CIDR6.IsValid() {
		return nil
	}
	r.ipv6.Describe(ipv6.Subnet{CIDR: s.CIDR6, MAC: ownMAC(s.ID), DNS: s.DNS, Domain: s.Network.Domain})
	is := bridge.Attrs()
	if r.ipv6Link == is.Index {
		return nil
	}
	conn, err := netns.In(n.ns, func() (net.PacketConn, error) {
		return ipv6.Listen(&net.Interface{Index: is.Index, Name: is.Name, MTU: is.MTU, HardwareAddr: ownMAC(s.ID)})
	})
	if err != nil {
		return failed("listen for router solicitations and DHCPv6 (the gateway needs CAP_NET_RAW)", err)
	}
	r.ipv6.Serve(conn)
	r.ipv6Link = is.Index
	return nil
}

func (r *services) stop() {
	r.dhcp.Stop()
	r.ipv6.Stop()
	r.dhcpLink, r.ipv6Link = 0, 0
}

func (n *network) stopServices(subnetID string) {
	if running := n.services[subnetID]; running != nil {
		running.stop()
		delete(n.services, subnetID)
	}
}

// reserve tells the subnet's servers what to hand to an attachment.
func (n *network) reserve(a attachment, w fabric.Wiring, want *fabric.Attachment) {
	running := n.services[a.subnet]
	if running == nil {
		return
	}
	running.dhcp.Reserve(a.hardwareAddr(), dhcp.Reservation{
		Address: a.address, Hostname: want.Hostname, Route: w.Route(want), Handover: w.Handover,
	})
	if address := want.Address6(); address.IsValid() {
		running.ipv6.Reserve(a.hardwareAddr(), ipv6.Reservation{Address: address, Route: w.Route6(want)})
	} else {
		running.ipv6.Forget(a.hardwareAddr())
	}
}

func (n *network) unreserve(a attachment) {
	if running := n.services[a.subnet]; running != nil {
		running.dhcp.Forget(a.hardwareAddr())
		running.ipv6.Forget(a.hardwareAddr())
	}
}
