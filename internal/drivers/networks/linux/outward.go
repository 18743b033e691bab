//go:build linux

package linux

import (
	"errors"
	"net"

	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// outward describes a veth from a network to the gateway's namespace.
type outward struct {
	// outer is the end in the gateway's namespace, inner that in the network's.
	outer, inner string
	stamp        string
	// The MACs are given at birth, before udev could choose others.
	outerMAC, innerMAC net.HardwareAddr
	// gated is true for a link that is closed while the guard is missing.
	gated bool
	// ipv6 is true if the outer end routes IPv6.
	ipv6 bool
}

// ensureOutward returns both ends. The outer one is up; the inner is the caller's to raise.
func (d *Driver) ensureOutward(n *network, want outward) (outer, inner netlink.Link, err error) {
	if err := nft.Ensure(d.gateway.ns, d.gatewayRules()...); err != nil {
		return nil, nil, failed("guard the gateway's namespace", err)
	}
	outer, outerErr := d.gateway.findOwn(want.outer, want.stamp)
	inner, innerErr := n.findOwn(want.inner, want.stamp)
	if err := errors.Join(outerErr, innerErr); err != nil {
		return nil, nil, err
	}
	if outer == nil || inner == nil {
		if outer, inner, err = d.makeOutward(n, want); err != nil {
			return nil, nil, failed("make link "+want.outer, err)
		}
	}
	err = d.gateway.ns.Do(func() error { return setIPv6(want.outer, want.ipv6) })
	if err != nil {
		return nil, nil, err
	}
	if want.gated {
		if err := errors.Join(nft.Ensure(n.ns, gate(want.inner)), nft.Ensure(d.gateway.ns, append(d.gatewayRules(), gate(want.outer))...)); err != nil {
			return nil, nil, failed("open link "+want.outer, err)
		}
	}
	return outer, inner, d.gateway.bringUp(outer, linkState{alias: want.stamp, mac: want.outerMAC, noARP: true})
}

func (d *Driver) makeOutward(n *network, want outward) (outer, inner netlink.Link, err error) {
	// One end alone belongs to a namespace that is dying.
	if err := errors.Join(d.gateway.removeOwn(want.outer, want.stamp), n.removeOwn(want.inner, want.stamp)); err != nil {
		return nil, nil, err
	}
	// Some kernels keep the gate of a link that has gone, and do not put it on the next.
	if err := errors.Join(nft.Remove(d.gateway.ns, gate(want.outer)), nft.Remove(n.ns, gate(want.inner))); err != nil {
		return nil, nil, err
	}
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.HardwareAddr = want.outer, want.outerMAC
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = want.inner, want.innerMAC, netlink.NsFd(n.ns.Fd())
	if err := d.gateway.LinkAdd(veth); err != nil {
		return nil, nil, err
	}
	outer, outerErr := d.gateway.LinkByName(want.outer)
	inner, innerErr := n.LinkByName(want.inner)
	return outer, inner, errors.Join(outerErr, innerErr)
}

func (d *Driver) removeOutward(outer, stamp string) error {
	if err := d.gateway.removeOwn(outer, stamp); err != nil {
		return err
	}
	if err := nft.Remove(d.gateway.ns, gate(outer)); err != nil {
		return err
	}
	return d.fitGuard()
}
