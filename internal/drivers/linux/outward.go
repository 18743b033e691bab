//go:build linux

package linux

import (
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/linux/internal/nft"
)

// An outward link is a veth from a network to the gateway's namespace. The
// gateway's table is there for as long as any such link is.

var gatewayTable = nft.Table{Family: nftables.TableFamilyIPv4, Name: "metalbus"}

// gatewayRules concern only packets from or to our links. They keep no state,
// and so add no connection tracking to the machine.
func (d *Driver) gatewayRules() nft.Part {
	fromOurs, toOurs := nft.InLink.StartsWith(ownLinks), nft.OutLink.StartsWith(ownLinks)
	fromNetwork, toNetwork := nft.InLink.StartsWith(transitLinks), nft.OutLink.StartsWith(transitLinks)
	through := []nft.Rule{{fromNetwork, toNetwork, nft.Accept}}
	for _, blocked := range d.blocked {
		through = append(through,
			nft.Rule{fromOurs, nft.Destination.Within(blocked), nft.Drop},
			nft.Rule{toOurs, nft.Source.Within(blocked), nft.Drop},
		)
	}
	through = append(through,
		nft.Rule{fromNetwork, nft.OutLink.Named(d.settings.Uplink), nft.Accept},
		nft.Rule{nft.InLink.Named(d.settings.Uplink), toNetwork, nft.Accept},
		nft.Rule{fromOurs, nft.Drop},
		nft.Rule{toOurs, nft.Drop},
	)
	// This is early, before the site's own rules can translate a destination.
	early := &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -310}
	return nft.Part{Table: gatewayTable, Chains: []nft.Chain{
		{Name: "from-networks", Hook: early, Rules: []nft.Rule{
			{fromOurs, nft.ToThisMachine, nft.Drop},
			{fromOurs, nft.NoWayBack, nft.Drop},
		}},
		{Name: "to-machine", Hook: &nft.Hook{At: nftables.ChainHookInput}, Rules: []nft.Rule{{fromOurs, nft.Drop}}},
		// ICMP errors, such as "fragmentation needed", are all that networks hear of the machine.
		{Name: "from-machine", Hook: &nft.Hook{At: nftables.ChainHookOutput}, Rules: []nft.Rule{
			{toOurs, nft.ICMP, nft.ICMPType.Is(icmpUnreachable), nft.Accept},
			{toOurs, nft.ICMP, nft.ICMPType.Is(icmpTimeExceeded), nft.Accept},
			{toOurs, nft.Drop},
		}},
		{Name: "through", Hook: &nft.Hook{At: nftables.ChainHookForward}, Rules: through},
	}}
}

const (
	icmpUnreachable  = 3
	icmpTimeExceeded = 11
)

// outward describes an outward link.
type outward struct {
	// outer is the end in the gateway's namespace, inner that in the network's.
	outer, inner string
	stamp        string
	// mac is given to both ends at birth, before udev could choose one.
	mac net.HardwareAddr
}

// ensureOutward returns both ends. The outer one is up; the inner is the caller's to raise.
func (d *Driver) ensureOutward(n *network, want outward) (outer, inner netlink.Link, err error) {
	if err := nft.Ensure(d.gateway.ns, d.gatewayRules()); err != nil {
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
	err = d.gateway.ns.Do(func() error { return unless(sysctl("ipv6/conf/"+want.outer+"/disable_ipv6", "1"), fs.ErrNotExist) })
	if err != nil {
		return nil, nil, err
	}
	return outer, inner, d.gateway.raise(outer, posture{alias: want.stamp, mac: want.mac, noARP: true})
}

func (d *Driver) makeOutward(n *network, want outward) (outer, inner netlink.Link, err error) {
	// One end alone belongs to a namespace that is dying.
	if err := errors.Join(d.gateway.removeOwn(want.outer, want.stamp), n.removeOwn(want.inner, want.stamp)); err != nil {
		return nil, nil, err
	}
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.HardwareAddr = want.outer, want.mac
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = want.inner, want.mac, netlink.NsFd(n.ns.Fd())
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
	links, err := listed(d.gateway.LinkList)
	if err != nil || slices.ContainsFunc(links, func(l netlink.Link) bool { return strings.HasPrefix(l.Attrs().Name, ownLinks) }) {
		return failed("list links", err)
	}
	return nft.RemoveTable(d.gateway.ns, gatewayTable)
}
