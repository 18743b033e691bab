//go:build linux

package linux

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// The transit link joins a network that has translations or a routed range to the
// gateway's namespace. It has no addresses, so none can collide with a tenant's: ARP is
// off, and a link without ARP sends to its own MAC, which the other end's gate takes.

// nextHop gives the default route one neighbour entry, in place of one for each
// destination. It is in no packet, and only must not be the router's own.
func nextHop(network netip.Prefix) netip.Addr {
	if reserved := netip.MustParseAddr("240.0.0.1"); !network.Contains(reserved) {
		return reserved
	}
	return netip.MustParseAddr("100.64.0.1")
}

// ensureTransit returns the end in the gateway's namespace, and that in the network's.
func (d *Driver) ensureTransit(n *network, want fabric.Network) (outer, inner netlink.Link, err error) {
	link := outward{
		outer: transitName(n.id), inner: outsideLink, stamp: networkAlias + n.id,
		outerMAC: ownMAC("gateway " + n.id), innerMAC: ownMAC(n.id), gated: true, ipv6: n.routed,
	}
	outer, inner, err = d.ensureOutward(n, link)
	if err != nil {
		return nil, nil, err
	}
	if err := n.bringUp(inner, linkState{alias: link.stamp, mac: link.innerMAC, noARP: true}); err != nil {
		return nil, nil, err
	}
	out := &netlink.Route{LinkIndex: inner.Attrs().Index, Gw: nextHop(want.CIDR).AsSlice(), Flags: int(netlink.FLAG_ONLINK)}
	if err := n.RouteReplace(out); err != nil {
		return nil, nil, failed("add the network's default route", err)
	}
	return outer, inner, d.gateway.ns.Do(func() error { return sysctl("ipv4/conf/"+link.outer+"/forwarding", "1") })
}

// checkOutside says why the gateway cannot carry external addresses. The uplink
// is the site's, so its settings are read and never written.
func (d *Driver) checkOutside(external netip.Prefix) error {
	uplink := d.settings.Uplink
	link, err := d.gateway.find(uplink)
	if err != nil {
		return err
	}
	if link == nil {
		return fmt.Errorf("the gateway has no link %s: mend the setting uplink", uplink)
	}
	own, err := listed(func() ([]netlink.Addr, error) { return d.gateway.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return failed("list addresses", err)
	}
	for _, a := range own {
		if address, _ := netipx.FromStdIP(a.IP); external.Contains(address) {
			return fmt.Errorf("%s is an address of the gateway machine: take it out of the pool", address)
		}
	}
	version, path, key := "IPv4", "ipv4/conf/"+link.Attrs().Name, "net.ipv4.ip_forward"
	if external.Addr().Is6() {
		version, path, key = "IPv6", "ipv6/conf/all", "net.ipv6.conf.all.forwarding"
	}
	return d.gateway.ns.Do(func() error {
		forwarding, err := os.ReadFile("/proc/sys/net/" + path + "/forwarding")
		if err == nil && bytes.HasPrefix(forwarding, []byte("0")) {
			return fmt.Errorf("%s forwarding is off on the uplink %s: set the sysctl %s to 1", version, uplink, key)
		}
		return err
	})
}

func externalRoute(external netip.Addr, transit netlink.Link) *netlink.Route {
	return &netlink.Route{LinkIndex: transit.Attrs().Index, Dst: netipx.AddrIPNet(external), Scope: netlink.SCOPE_LINK, Protocol: unix.RTPROT_STATIC}
}

// route sends an external address to a transit link. It never replaces a route
// of the site's.
func (d *Driver) route(external netip.Addr, transit netlink.Link) error {
	if err := unless(d.gateway.RouteAdd(externalRoute(external, transit)), unix.EEXIST); err != nil {
		return failed("route "+external.String(), err)
	}
	routes, err := d.gateway.RouteGet(external.AsSlice())
	if err != nil {
		return failed("read the route to "+external.String(), err)
	}
	if routes[0].LinkIndex == transit.Attrs().Index {
		return nil
	}
	// No other translation has the address, so a route to another network is left
	// from one whose stamp was lost before it was removed.
	if other, err := d.gateway.LinkByIndex(routes[0].LinkIndex); err == nil && strings.HasPrefix(other.Attrs().Name, transitLinks) {
		return failed("route "+external.String(), d.gateway.RouteReplace(externalRoute(external, transit)))
	}
	return fmt.Errorf("the gateway has another route to %s: see `ip route get %[1]s`, and remove it", external)
}

func (d *Driver) unroute(external netip.Addr, networkID string) error {
	transit, err := d.gateway.findOwn(transitName(networkID), networkAlias+networkID)
	if transit == nil {
		return err
	}
	return failed("remove the route to "+external.String(), unless(d.gateway.RouteDel(externalRoute(external, transit)), unix.ESRCH))
}
