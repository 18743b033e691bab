package cabling

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// hostPort is a port, a bond or a VLAN as the running system sees it.
type hostPort struct {
	Port
	ns        *netns.Namespace
	resolvers *resolvConf
	number    int
}

func (p hostPort) link() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: firstPortIndex + p.number}}
}

func (p hostPort) configure(all []addressing) error {
	if len(all) == 0 {
		return nil
	}
	return withLinks(p.ns, func(h *netlink.Handle) error {
		for _, a := range all {
			// As cloud-init does: with a static address no router's advertisement is heeded.
			if a.address.Addr().Is6() {
				if err := p.ns.Sysctl("net/ipv6/conf/"+p.Name+"/accept_ra", "0"); err != nil {
					return err
				}
			}
			if err := p.resolvers.set(a); err != nil {
				return err
			}
			if err := h.AddrReplace(p.link(), &netlink.Addr{IPNet: netipx.PrefixIPNet(a.address)}); err != nil {
				return fmt.Errorf("add address %s: %w", a.address, err)
			}
			for _, r := range a.routes {
				// A metric for each port keeps one's routes from replacing another's.
				route := &netlink.Route{LinkIndex: p.link().Attrs().Index, Dst: netipx.PrefixIPNet(r.to), Priority: p.number, Scope: netlink.SCOPE_LINK}
				if !r.via.IsUnspecified() {
					route.Gw, route.Scope = r.via.AsSlice(), netlink.SCOPE_UNIVERSE
				}
				if err := h.RouteReplace(route); err != nil {
					return fmt.Errorf("add route to %s: %w", r.to, err)
				}
			}
		}
		return nil
	})
}

// unconfigure removes an address, and with it the routes that depend on it.
func (p hostPort) unconfigure(a addressing) error {
	return withLinks(p.ns, func(h *netlink.Handle) error {
		return errors.Join(p.resolvers.set(addressing{address: a.address}), h.AddrDel(p.link(), &netlink.Addr{IPNet: netipx.PrefixIPNet(a.address)}))
	})
}
