//go:build linux

package linux

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// The guard keeps tenants from the gateway machine and the site's networks. Its
// tables are there for as long as any link leads from a network to the machine.
var gateTable = nft.Table{Family: nftables.TableFamilyNetdev, Name: "metalbus"}

// gate lets packets in on one end of a transit link. They arrive with a MAC that
// is not the link's, so without this rule the kernel discards them. Thus
// `nft flush ruleset` closes the link as it removes the guard.
func gate(link string) nft.Part {
	return nft.Part{Table: gateTable, Chains: []nft.Chain{
		{Name: link, Hook: &nft.Hook{At: nftables.ChainHookIngress, Link: link}, Rules: []nft.Rule{{nft.IPv4, nft.Receive}, {nft.IPv6, nft.Receive}}},
	}}
}

// gatewayRules concern only packets from or to our links. They keep no state,
// and so add no connection tracking to the machine.
func (d *Driver) gatewayRules() []nft.Part {
	if _, err := os.Stat("/proc/sys/net/ipv6"); errors.Is(err, fs.ErrNotExist) {
		return []nft.Part{d.familyRules(inet)}
	}
	return []nft.Part{d.familyRules(inet), d.familyRules(inet6)}
}

func (d *Driver) familyRules(f *family) nft.Part {
	fromOurs, toOurs := nft.InLink.StartsWith(ownLinks), nft.OutLink.StartsWith(ownLinks)
	fromNetwork, toNetwork := nft.InLink.StartsWith(transitLinks), nft.OutLink.StartsWith(transitLinks)
	through := []nft.Rule{{fromNetwork, toNetwork, nft.Accept}}
	for _, blocked := range f.among(d.blocked) {
		through = append(through,
			nft.Rule{fromOurs, f.destination.Within(blocked), nft.Drop},
			nft.Rule{toOurs, f.source.Within(blocked), nft.Drop},
		)
	}
	out := slices.Concat(fromNetwork, nft.OutLink.Named(d.settings.Uplink))
	in := slices.Concat(nft.InLink.Named(d.settings.Uplink), toNetwork)
	for _, allowed := range f.among(d.allowed) {
		through = append(through,
			nft.Rule{out, f.destination.Within(allowed), nft.Accept},
			nft.Rule{in, f.source.Within(allowed), nft.Accept},
		)
	}
	// ICMP errors, such as "packet too big", are all that networks hear of the machine.
	fromMachine := []nft.Rule{{toOurs, f.icmp, nft.ICMPType.Is(f.timeExceeded), nft.Accept}}
	for _, icmpType := range f.undeliverable {
		fromMachine = append(fromMachine, nft.Rule{toOurs, f.icmp, nft.ICMPType.Is(icmpType), nft.Accept})
		// A router on the way may well send one from a private address.
		through = append(through, nft.Rule{in, f.icmp, nft.ICMPType.Is(icmpType), nft.Accept})
	}
	for _, private := range f.among(privateRanges) {
		through = append(through,
			nft.Rule{fromOurs, f.destination.Within(private), nft.Drop},
			nft.Rule{toOurs, f.source.Within(private), nft.Drop},
		)
	}
	through = append(through,
		nft.Rule{out, nft.Accept},
		nft.Rule{in, nft.Accept},
		nft.Rule{fromOurs, nft.Drop},
		nft.Rule{toOurs, nft.Drop},
	)
	// This is early, before the site's own rules can translate a destination.
	early := &nft.Hook{At: nftables.ChainHookPrerouting, Priority: -310}
	return nft.Part{Table: f.table, Chains: []nft.Chain{
		{Name: "from-networks", Hook: early, Rules: []nft.Rule{
			{fromOurs, nft.ToThisMachine, nft.Drop},
			{fromOurs, nft.NoWayBack, nft.Drop},
		}},
		{Name: "to-machine", Hook: &nft.Hook{At: nftables.ChainHookInput}, Rules: []nft.Rule{{fromOurs, nft.Drop}}},
		{Name: "from-machine", Hook: &nft.Hook{At: nftables.ChainHookOutput}, Rules: append(fromMachine, nft.Rule{toOurs, nft.Drop})},
		{Name: "through", Hook: &nft.Hook{At: nftables.ChainHookForward}, Rules: through},
	}}
}

// fitGuard puts the guard in place, or removes it if no link of ours is left.
func (d *Driver) fitGuard() error {
	links, err := listed(d.gateway.LinkList)
	if err != nil {
		return failed("list links", err)
	}
	links = slices.DeleteFunc(links, func(l netlink.Link) bool { return !strings.HasPrefix(l.Attrs().Name, ownLinks) })
	if len(links) == 0 {
		return nft.RemoveTables(d.gateway.ns, inet.table, inet6.table, gateTable)
	}
	var gates []nft.Part
	for _, link := range links {
		if name := link.Attrs().Name; strings.HasPrefix(name, transitLinks) {
			gates = append(gates, gate(name))
		}
	}
	if err := nft.Ensure(d.gateway.ns, append(d.gatewayRules(), gates...)...); err != nil || len(gates) > 0 {
		return err
	}
	return nft.RemoveTables(d.gateway.ns, gateTable)
}

// mendGuard reopens the links after a flush. What it fails at, the next sweep does.
func (d *Driver) mendGuard() {
	if err := d.locked(d.fitGuard); err != nil {
		d.log.Warn("cannot restore the gateway's nftables rules; external addresses may be cut off until the next sweep", zap.Error(err))
	}
}

// End implements fabric.Ender. The links go first, and only those of this
// process's networks.
func (d *Driver) End() error {
	ids, err := d.networkIDs()
	if err != nil {
		return err
	}
	d.running.Lock()
	defer d.running.Unlock()
	if d.gateway != nil {
		return errors.New("it is still running")
	}
	if err := d.openGateway(); err != nil {
		return err
	}
	defer d.release()
	for _, id := range ids {
		err = errors.Join(err, d.cutOff(id))
	}
	return errors.Join(err, d.fitGuard())
}

// cutOff deletes a network's links to the gateway's namespace.
func (d *Driver) cutOff(networkID string) error {
	s, err := newSpace(d.dir.Open(ownNamespaces + networkID))
	if err != nil {
		return err
	}
	defer s.close()
	links, err := listed(s.LinkList)
	for _, link := range links {
		if link.Type() == "veth" && strings.HasPrefix(link.Attrs().Name, ownLinks) {
			err = errors.Join(err, s.LinkDel(link))
		}
	}
	return failed("cut off network "+networkID, err)
}

func (d *Driver) openGateway() (err error) {
	d.gateway, err = newSpace(netns.OpenPath(cmp.Or(d.settings.GatewayNamespace, "/proc/self/ns/net")))
	return failed("open the gateway's namespace", err)
}
