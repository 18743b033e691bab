//go:build linux

package linux

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// nextHop6 is to IPv6 what nextHop is to IPv4, in both directions. Without it a scan
// of the range would fill the machine's table of neighbours.
var nextHop6 = net.ParseIP("fe80::1")

// routeRange joins a network's routed IPv6 range to the outside, over the transit link.
func (d *Driver) routeRange(n *network, want fabric.Network) error {
	if d.settings.Uplink == "" {
		return errors.New("a routed IPv6 range needs the setting uplink")
	}
	if err := d.checkOutside(want.CIDR6); err != nil {
		return err
	}
	n.routed = true
	outer, inner, err := d.ensureTransit(n, want)
	if err != nil {
		return err
	}
	if err := n.ns.Do(func() error { return setIPv6(outsideLink, true) }); err != nil {
		return err
	}
	in := &netlink.Route{LinkIndex: outer.Attrs().Index, Dst: netipx.PrefixIPNet(want.CIDR6), Gw: nextHop6, Protocol: unix.RTPROT_STATIC}
	others, err := listed(func() ([]netlink.Route, error) {
		return d.gateway.RouteListFiltered(netlink.FAMILY_V6, in, netlink.RT_FILTER_DST)
	})
	// The operator's route for the pool, which leads nowhere, may be no wider than the range.
	if slices.ContainsFunc(others, func(r netlink.Route) bool { return r.LinkIndex != in.LinkIndex && r.Type == unix.RTN_UNICAST }) {
		return fmt.Errorf("the gateway has another route to %s: see `ip -6 route show %[1]s`, and remove it", want.CIDR6)
	}
	in.Priority = 1 // ahead of such a route
	out := &netlink.Route{LinkIndex: inner.Attrs().Index, Gw: nextHop6}
	if err := errors.Join(err, unless(d.gateway.RouteAdd(in), unix.EEXIST), n.RouteReplace(out)); err != nil {
		return failed("route "+want.CIDR6.String(), err)
	}
	n.noteWayOut()
	return nft.Ensure(n.ns, nft.Part{Table: inet6.table, Elements: []nft.Element{{Set: setRouted, Key: want.CIDR6.Addr().AsSlice()}}})
}
