//go:build linux

package linux

import (
	"context"
	"net"
	"net/netip"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/vishvananda/netlink"
	"go.uber.org/zap"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/dhcp"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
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
		return d.ensureDHCP(n, s, bridge)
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
	address := &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.PrefixFrom(s.Gateway, s.CIDR.Bits()))}
	if err := unless(n.AddrAdd(bridge, address), unix.EEXIST); err != nil {
		return nil, failed("give "+name+" its address", err)
	}
	// The kernel adds this route with the address, but not again if it is lost.
	route := &netlink.Route{
		LinkIndex: bridge.Attrs().Index, Dst: netipx.PrefixIPNet(s.CIDR), Src: s.Gateway.AsSlice(),
		Scope: netlink.SCOPE_LINK, Protocol: unix.RTPROT_KERNEL,
	}
	return bridge, failed("route to "+name, unless(n.RouteAdd(route), unix.EEXIST))
}

func (d *Driver) ensureDHCP(n *network, s fabric.Subnet, bridge netlink.Link) error {
	if !s.DHCP {
		n.stopDHCP(s.ID)
		return nil
	}
	running := n.servers[s.ID]
	if running == nil {
		running = &server{Server: dhcp.New(d.taken, d.log.With(zap.String("subnet", s.ID)))}
		n.servers[s.ID] = running
	}
	running.Describe(dhcp.Subnet{CIDR: s.CIDR, Gateway: s.Gateway, DNS: s.DNS})
	if running.link == bridge.Attrs().Index {
		return nil
	}
	conn, err := netns.In(n.ns, func() (*net.UDPConn, error) {
		return server4.NewIPv4UDPConn(bridge.Attrs().Name, &net.UDPAddr{Port: dhcpv4.ServerPort})
	})
	if err != nil {
		return failed("listen for DHCP", err)
	}
	running.Serve(conn)
	running.link = bridge.Attrs().Index
	return nil
}

func (n *network) stopDHCP(subnetID string) {
	if running := n.servers[subnetID]; running != nil {
		running.Stop()
		delete(n.servers, subnetID)
	}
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
			for _, a := range n.byMAC {
				if a.subnet != s.ID {
					continue
				}
				if err := d.detach(a); err != nil {
					return err
				}
			}
			n.stopDHCP(s.ID)
			return n.removeOwn(bridgeName(s.ID), subnetAlias+s.ID)
		})
	})
}
