package cabling

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// end is one end of a cable.
type end struct {
	ns   *netns.Namespace
	name string
}

// connect lays a cable, and leaves both ends down. A nil mac is a random one.
func connect(near, far end, index int, mac net.HardwareAddr) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.Index, attrs.HardwareAddr = near.name, index, mac
	// One queue each way: the default, one a processor, is slow to make.
	attrs.NumTxQueues, attrs.NumRxQueues = 1, 1
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerNamespace = far.name, netlink.NsFd(far.ns.Fd())
	if err := withLinks(near.ns, func(h *netlink.Handle) error { return h.LinkAdd(veth) }); err != nil {
		return fmt.Errorf("cable %s to %s: %w", near.name, far.name, err)
	}
	return nil
}

// setUp brings a link up, with addresses in a /24 or a /64. IPv6 is left out where the kernel has none.
func setUp(h *netlink.Handle, name string, addresses ...string) error {
	link, err := h.LinkByName(name)
	if err != nil {
		return fmt.Errorf("find link %s: %w", name, err)
	}
	for _, address := range addresses {
		prefix := &net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(24, 32)}
		if prefix.IP.To4() == nil {
			prefix.Mask = net.CIDRMask(64, 128)
		}
		if err := h.AddrReplace(link, &netlink.Addr{IPNet: prefix}); err != nil && !lacksIPv6(err) {
			return fmt.Errorf("give %s the address %s: %w", name, address, err)
		}
	}
	if err := h.LinkSetUp(link); err != nil {
		return fmt.Errorf("bring %s up: %w", name, err)
	}
	return nil
}

// configure brings the end up, with an address and a default route.
func (e end) configure(address, router string) error {
	return withLinks(e.ns, func(h *netlink.Handle) error {
		if err := setUp(h, e.name, address); err != nil {
			return err
		}
		if err := h.RouteReplace(&netlink.Route{Gw: net.ParseIP(router)}); !lacksIPv6(err) {
			return err
		}
		return nil
	})
}

func lacksIPv6(err error) bool {
	return errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT)
}

func (e end) up(addresses ...string) error {
	return withLinks(e.ns, func(h *netlink.Handle) error { return setUp(h, e.name, addresses...) })
}
