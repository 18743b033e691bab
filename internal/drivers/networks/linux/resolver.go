//go:build linux

package linux

import (
	"context"
	"net"
	"net/netip"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/dns"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// resolver is a network's DNS server.
type resolver struct {
	*dns.Server
	stop func()
}

// Resolvers implements fabric.Namer.
func (*Driver) Resolvers(s fabric.Subnet) []netip.Addr { return []netip.Addr{s.Gateway} }

// serveNames answers at the network's gateway addresses. The sockets are in its
// namespace and the server knows no other network, so no query finds another's names.
func (d *Driver) serveNames(n *network, want fabric.Network) error {
	if want.Domain == "" {
		return nil
	}
	zone := dns.Network{
		Domain: want.Domain, Ranges: []netip.Prefix{want.CIDR}, Addresses: n.directory.addresses, Host: n.directory.name,
		Upstreams: func(client netip.Addr) []netip.AddrPort { return d.upstreams(n, client) },
	}
	if want.CIDR6.IsValid() {
		zone.Ranges = append(zone.Ranges, want.CIDR6)
	}
	if n.resolver != nil {
		n.resolver.Describe(zone)
		return nil
	}
	server := dns.New(d.dialFromGateway)
	server.Describe(zone)
	return failed("listen for DNS", n.ns.Do(func() error {
		udp, err := net.ListenUDP("udp", &net.UDPAddr{Port: dnsPort})
		if err != nil {
			return err
		}
		tcp, err := net.ListenTCP("tcp", &net.TCPAddr{Port: dnsPort})
		if err != nil {
			udp.Close()
			return err
		}
		stop, err := server.Serve(udp, tcp)
		if err == nil {
			n.resolver = &resolver{server, stop}
		}
		return err
	}))
}

// upstreams are none for a host without a way out, or queries would be one.
func (d *Driver) upstreams(n *network, client netip.Addr) []netip.AddrPort {
	switch {
	case !n.wayOut.Load() || n.directory.at(client).confined:
		return nil
	case len(d.resolvers) == 0 && d.settings.GatewayNamespace == "": // The file says nothing of another namespace.
		return dns.SystemResolvers("/etc/resolv.conf")
	}
	return d.resolvers
}

// dialFromGateway reaches the machine's resolvers, which no tenant can by itself.
func (d *Driver) dialFromGateway(ctx context.Context, transport, address string) (net.Conn, error) {
	dial := func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, transport, address) }
	if d.settings.GatewayNamespace == "" {
		return dial()
	}
	// A query may outlast the driver's own handle.
	gateway, err := netns.OpenPath(d.settings.GatewayNamespace)
	if err != nil {
		return nil, err
	}
	defer gateway.Close()
	return netns.In(gateway, dial)
}
