//go:build linux

package linux

import (
	"context"
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// EnsureSubnet implements fabric.Networks.
func (d *Driver) EnsureSubnet(ctx context.Context, s fabric.Subnet) error {
	return d.call(ctx, "build subnet "+s.ID, func() error {
		if err := d.settings.checkSubnet(s); err != nil {
			return err
		}
		return d.ensureSubnet(ctx, s)
	})
}

func (d *Driver) ensureSubnet(ctx context.Context, s fabric.Subnet) error {
	err := d.locked(func() error {
		n, err := d.ensureNetwork(s.Network)
		if err != nil {
			return err
		}
		bridge, err := n.ensureBridge(s)
		if err != nil {
			return err
		}
		return d.ensureServices(n, s, bridge)
	})
	if err != nil {
		return err
	}
	return d.panel.connect(ctx, s)
}

func (n *network) ensureBridge(s fabric.Subnet) (netlink.Link, error) {
	name, stamp := bridgeName(s.ID), subnetAlias+s.ID
	bridge, err := n.findOwn(name, stamp)
	if bridge == nil && err == nil {
		attrs := netlink.NewLinkAttrs()
		attrs.Name = name
		err = n.LinkAdd(&netlink.Bridge{
			LinkAttrs: attrs,
			// Without a querier, snooping would only lose multicast.
			MulticastSnooping: new(false),
			// A bridge takes frames for LLDP's address, and learns their sender, past
			// every filter, unless it is told to treat them like any others.
			GroupFwdMask: new(uint16(1 << 0x0e)),
		})
		if err != nil {
			return nil, failed("make bridge "+name, err)
		}
		bridge, err = n.LinkByName(name)
	}
	if err != nil {
		return nil, err
	}
	if err := n.bringUp(bridge, linkState{alias: stamp, mac: ownMAC(s.ID)}); err != nil {
		return nil, err
	}
	if err := n.address(bridge, s.Gateway, s.CIDR); err != nil || !s.CIDR6.IsValid() {
		return bridge, err
	}
	if err := n.ns.Do(func() error { return setIPv6(name, true) }); err != nil {
		return nil, failed("turn IPv6 on for "+name, err)
	}
	return bridge, errors.Join(n.address(bridge, fabric.LinkLocal(ownMAC(s.ID)), linkLocalRange), n.address(bridge, s.Gateway6(), s.CIDR6))
}

var linkLocalRange = netip.MustParsePrefix("fe80::/64")

// address gives a bridge its address in a range, and the route to that.
func (n *network) address(bridge netlink.Link, own netip.Addr, cidr netip.Prefix) error {
	address := &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.PrefixFrom(own, cidr.Bits()))}
	route := &netlink.Route{LinkIndex: bridge.Attrs().Index, Dst: netipx.PrefixIPNet(cidr), Protocol: unix.RTPROT_KERNEL}
	if own.Is4() {
		route.Src, route.Scope = own.AsSlice(), netlink.SCOPE_LINK
	} else {
		address.Flags, route.Priority = unix.IFA_F_NODAD, 256 // the kernel's own metric
	}
	if err := unless(n.AddrAdd(bridge, address), unix.EEXIST); err != nil {
		return failed("give "+bridge.Attrs().Name+" its address", err)
	}
	// The kernel adds this route with the address, but not again if it is lost.
	return failed("route to "+bridge.Attrs().Name, unless(n.RouteAdd(route), unix.EEXIST))
}

// RemoveSubnet implements fabric.Networks.
func (d *Driver) RemoveSubnet(ctx context.Context, s fabric.Subnet) error {
	return d.call(ctx, "remove subnet "+s.ID, func() error {
		if err := d.panel.disconnect(ctx, s); err != nil {
			return err
		}
		return d.locked(func() error {
			n := d.networks[s.Network.ID]
			if n == nil {
				return nil
			}
			// A forced deletion can leave an attachment behind.
			for _, a := range n.byAddress {
				if a.subnet != s.ID {
					continue
				}
				if err := d.detach(a); err != nil {
					return err
				}
			}
			n.stopServices(s.ID)
			return n.removeOwn(bridgeName(s.ID), subnetAlias+s.ID)
		})
	})
}
