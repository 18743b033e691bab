//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// cablePanel is bridge mode. A cable is moved into its network's namespace. An
// isolated one is in the gateway's, and down.
type cablePanel struct{ *Driver }

// cableStamp is the alias of a cable on a subnet. It keeps the site's own alias.
type cableStamp struct{ subnet, host, siteAlias string }

const cableAlias = "metalbus port "

func (s cableStamp) String() string { return cableAlias + s.subnet + " " + s.host + " " + s.siteAlias }

func stampOf(link netlink.Link) cableStamp {
	alias := link.Attrs().Alias
	rest, stamped := strings.CutPrefix(alias, cableAlias)
	if fields := strings.SplitN(rest, " ", 3); stamped && len(fields) == 3 {
		return cableStamp{subnet: fields[0], host: fields[1], siteAlias: fields[2]}
	}
	return cableStamp{siteAlias: alias}
}

func (cablePanel) connect(context.Context, fabric.Subnet) error        { return nil }
func (cablePanel) audit(context.Context) ([]fabric.Stamped, error)     { return nil, nil }
func (cablePanel) segmentsInUse(context.Context) (map[int]bool, error) { return map[int]bool{}, nil }

// locate finds a cable, and the network it is in, if any.
func (c cablePanel) locate(name string) (*network, netlink.Link, error) {
	if err := checkLinkName(name); err != nil {
		return nil, nil, fmt.Errorf("switch port %w", err)
	}
	if n := c.cables[name]; n != nil && c.networks[n.id] == n {
		if link, err := n.find(name); link != nil || err != nil {
			return n, link, err
		}
	}
	delete(c.cables, name)
	link, err := c.gateway.find(name)
	if link == nil && err == nil {
		err = fmt.Errorf("the gateway has no link %s: mend the cable or the port's local_link_connection", name)
	}
	return nil, link, err
}

func (cablePanel) check(w fabric.Wiring) error {
	taken := map[string]string{}
	for _, l := range w.Links {
		switch other, twice := taken[l.SwitchPort]; {
		case l.Bonding != "" || len(l.Others) > 0:
			return fmt.Errorf("interface %s: bonds need the setting switching", l.Name)
		case len(l.Attachments) > 1 || len(l.Attachments) == 1 && l.Attachments[0].Tagged:
			return fmt.Errorf("interface %s: tagged subnets need the setting switching", l.Name)
		case twice && l.SwitchPort != "":
			return fmt.Errorf("interfaces %s and %s both name switch port %s", other, l.Name, l.SwitchPort)
		}
		taken[l.SwitchPort] = l.Name
	}
	return nil
}

func joins(l fabric.Link) bool { return len(l.Attachments) > 0 || l.OnProvisioning }

func (c cablePanel) leave(_ context.Context, w fabric.Wiring) (problems error) {
	for _, l := range w.Links {
		var err error
		switch {
		case l.SwitchPort != "":
			err = c.unplug(w.HostID, l)
		case joins(l) || l.Provisioning:
			err = errors.New("the back end does not say where its cable ends: set the port's local_link_connection")
		} // Any other port counts as having no cable.
		problems = errors.Join(problems, failed("interface "+l.Name, err))
	}
	return problems
}

// unplug isolates a cable, unless it is where it belongs.
func (c cablePanel) unplug(hostID string, p fabric.Link) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, link, err := c.locate(p.SwitchPort)
	if err != nil {
		return err
	}
	if n != nil {
		stamp := stampOf(link)
		if stamp.host != "" && stamp.host != digest(hostID) {
			return fmt.Errorf("link %s is on subnet %s for another host: check both hosts' local_link_connection", p.SwitchPort, stamp.subnet)
		}
		if a := p.Untagged(); a != nil && a.Subnet.Network.ID == n.id && (stamp.subnet == a.Subnet.ID || bridged(n.space, link, bridgeName(a.Subnet.ID))) {
			return nil
		}
		return c.bringHome(n, link)
	}
	if p.Untagged() == nil && p.OnProvisioning && bridged(c.gateway, link, c.settings.ProvisioningBridge) {
		return nil
	}
	if is := link.Attrs(); !joins(p) && is.Flags&net.FlagUp == 0 && is.MasterIndex == 0 && stampOf(link).subnet == "" {
		return nil
	}
	if err := c.checkCable(link); err != nil {
		return err
	}
	return c.park(link)
}

func bridged(s *space, link netlink.Link, bridge string) bool {
	if link.Attrs().MasterIndex == 0 {
		return false
	}
	master, err := s.LinkByIndex(link.Attrs().MasterIndex)
	return err == nil && master.Attrs().Name == bridge
}

// bringHome isolates a cable that is in a network. A link that changes namespace
// leaves its bridge and arrives down.
func (c cablePanel) bringHome(n *network, link netlink.Link) error {
	name := link.Attrs().Name
	if err := n.LinkSetNsFd(link, c.gateway.ns.Fd()); err != nil {
		return failed("move link "+name+" out of network "+n.id, err)
	}
	delete(c.cables, name)
	home, err := c.gateway.LinkByName(name)
	if err != nil {
		return failed("read link "+name, err)
	}
	return c.park(home)
}

// park isolates a cable in the gateway's namespace. Were it up, the host could
// talk to the gateway machine.
func (c cablePanel) park(link netlink.Link) (err error) {
	if link.Attrs().Flags&net.FlagUp != 0 {
		err = c.gateway.LinkSetDown(link)
	}
	if err == nil && link.Attrs().MasterIndex != 0 {
		err = c.leaveProvisioning(link)
	}
	if stamp := stampOf(link); err == nil && stamp.subnet != "" {
		err = c.gateway.LinkSetAlias(link, stamp.siteAlias)
	}
	return failed("isolate link "+link.Attrs().Name, err)
}

func (c cablePanel) join(_ context.Context, w fabric.Wiring) error {
	for _, l := range w.Links {
		if !joins(l) {
			continue
		}
		if err := c.plug(w.HostID, l); err != nil {
			return failed("interface "+l.Name, err)
		}
	}
	return nil
}

func (c cablePanel) plug(hostID string, p fabric.Link) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	at, link, err := c.locate(p.SwitchPort)
	if err != nil {
		return err
	}
	stamp := stampOf(link)
	if at != nil && (p.Untagged() == nil || at.id != p.Untagged().Subnet.Network.ID || stamp.host != "" && stamp.host != digest(hostID)) {
		return fmt.Errorf("link %s was taken for another host meanwhile", p.SwitchPort)
	}
	if p.Untagged() == nil {
		return c.joinProvisioning(link)
	}
	n, bridge, err := c.bridgeOf(p.Untagged().Subnet)
	if err != nil {
		return err
	}
	stamp.subnet, stamp.host = p.Untagged().Subnet.ID, digest(hostID)
	if at == nil {
		c.cables[p.SwitchPort] = n
		if err := c.gateway.LinkSetNsFd(link, n.ns.Fd()); err != nil {
			return failed("move link "+p.SwitchPort+" into network "+n.id, err)
		}
		if link, err = n.LinkByName(p.SwitchPort); err != nil {
			return failed("read link "+p.SwitchPort, err)
		}
	}
	return n.bringUp(link, linkState{alias: stamp.String(), master: bridge.Attrs().Index})
}

func (c cablePanel) sweep(_ context.Context, w fabric.Wiring) error {
	return c.evict(func(name string, stamp cableStamp) bool {
		return stamp.host == digest(w.HostID) && !slices.ContainsFunc(w.Links, func(p fabric.Link) bool { return p.SwitchPort == name })
	}, nil)
}

// disconnect rescues cables that a forced deletion left on the subnet.
func (c cablePanel) disconnect(_ context.Context, s fabric.Subnet) error {
	return c.evict(func(_ string, stamp cableStamp) bool { return stamp.subnet == s.ID || stamp.subnet == "" }, &s.Network)
}

// evict isolates the cables that match, in one network or in all.
func (c cablePanel) evict(match func(name string, stamp cableStamp) bool, only *fabric.Network) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, n := range c.cables {
		if c.networks[n.id] != n || only != nil && n.id != only.ID {
			continue
		}
		link, err := n.find(name)
		if link != nil && match(name, stampOf(link)) {
			err = c.bringHome(n, link)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkCable refuses a link of the gateway's that the machine itself may need: a
// slip in a port's local_link_connection must not hand it to a tenant.
func (c cablePanel) checkCable(link netlink.Link) error {
	addresses, err := listed(func() ([]netlink.Addr, error) { return c.gateway.AddrList(link, netlink.FAMILY_ALL) })
	if err != nil {
		return failed("list addresses", err)
	}
	links, err := listed(c.gateway.LinkList)
	if err != nil {
		return failed("list links", err)
	}
	is := link.Attrs()
	var why string
	switch {
	case is.Name == c.settings.Uplink:
		why = "it is the uplink"
	case slices.Contains(c.settings.ReservedLinks, is.Name):
		why = "it is among reservedLinks"
	case !isCableType(link):
		why = fmt.Sprintf("it is of type %s (%s)", link.Type(), is.EncapType)
	case is.MasterIndex != 0 && !bridged(c.gateway, link, c.settings.ProvisioningBridge):
		why = "it is part of a bond or of a bridge other than provisioningBridge"
	case slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return a.IP.To4() != nil || !a.IP.IsLinkLocalUnicast() }):
		why = "it has an address"
	case slices.ContainsFunc(links, func(l netlink.Link) bool { return l.Attrs().ParentIndex == is.Index && l.Attrs().NetNsID < 0 }):
		why = "another link of the gateway's is built on it"
	default:
		return nil
	}
	return fmt.Errorf("link %s is no host's cable, as %s: check the port's local_link_connection", is.Name, why)
}

func isCableType(link netlink.Link) bool {
	return link.Attrs().EncapType == "ether" && slices.Contains([]string{"device", "veth", "tuntap"}, link.Type())
}
