//go:build linux

package linux

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A host on the provisioning network may be running a tenant's system, since
// firmware falls back to the disk. So hosts there must not reach one another:
// not across the bridge, and not with the gateway machine as their router.

// hairpinPriority marks the routing rules as ours. It is after the lookup of the
// machine's own addresses, and before the main table.
const hairpinPriority = 28002

func (c cablePanel) joinProvisioning(link netlink.Link) error {
	name := c.settings.ProvisioningBridge
	if name == "" {
		return errors.New("the provisioning network needs the setting provisioningBridge")
	}
	bridge, err := c.gateway.find(name)
	if err != nil {
		return err
	}
	if bridge == nil || bridge.Type() != "bridge" {
		return fmt.Errorf("the gateway has no Linux bridge %s: make it, or mend provisioningBridge", name)
	}
	if err := c.forbidHairpins(bridge); err != nil {
		return failed("keep the gateway from routing between the hosts on "+name, err)
	}
	return c.gateway.bringUp(link, linkState{alias: link.Attrs().Alias, master: bridge.Attrs().Index, isolated: true})
}

func (c cablePanel) forbidHairpins(bridge netlink.Link) error {
	addresses, err := listed(func() ([]netlink.Addr, error) { return c.gateway.AddrList(bridge, netlink.FAMILY_ALL) })
	for _, a := range addresses {
		if a.IP.To4() == nil && a.IP.IsLinkLocalUnicast() {
			continue // which no router forwards
		}
		rule := netlink.NewRule()
		rule.Priority, rule.IifName, rule.Type = hairpinPriority, bridge.Attrs().Name, unix.FR_ACT_PROHIBIT
		rule.Dst = &net.IPNet{IP: a.IP.Mask(a.Mask), Mask: a.Mask}
		err = errors.Join(err, unless(c.gateway.RuleAdd(rule), unix.EEXIST))
	}
	return err
}

// leaveProvisioning removes the routing rules with the last host.
func (c cablePanel) leaveProvisioning(link netlink.Link) error {
	bridge := link.Attrs().MasterIndex
	if err := c.gateway.LinkSetNoMaster(link); err != nil {
		return err
	}
	links, err := listed(c.gateway.LinkList)
	if err != nil || slices.ContainsFunc(links, func(l netlink.Link) bool {
		return l.Attrs().MasterIndex == bridge && !slices.Contains(c.settings.ReservedLinks, l.Attrs().Name)
	}) {
		return err
	}
	rules, err := listed(func() ([]netlink.Rule, error) { return c.gateway.RuleList(netlink.FAMILY_ALL) })
	for _, rule := range rules {
		if rule.Priority == hairpinPriority && rule.IifName == c.settings.ProvisioningBridge {
			err = errors.Join(err, c.gateway.RuleDel(&rule))
		}
	}
	return err
}
