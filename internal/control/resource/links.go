package resource

import (
	"cmp"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// Link is the port or the bond that an attachment is on.
type Link struct {
	// Name is the port's or the port group's, or a tenant's bond's ports joined by plus signs.
	Name string
	// Ports names one port, or those of a bond, which has the first one's MAC address.
	Ports []string
	// Mode is empty for a single port.
	Mode api.BondMode
}

// LinkProblem is why a host cannot carry an attachment.
type LinkProblem struct {
	Attachment int
	// Host describes the host, in words that follow "a host" or a count.
	Host string
}

// LinksOn gives the link of each attachment among a host's ports. fallback names the
// default link.
func LinksOn(ports []api.Interface, attachments []api.NetworkAttachment, fallback string) ([]Link, *LinkProblem) {
	var links []Link
	for n, a := range attachments {
		link, problem := linkOn(ports, LinkChooser(attachments, n), fallback)
		for earlier := range links {
			if clash := Clash(attachments[earlier], a, links[earlier], link); problem == "" && clash != "" {
				problem = "on which an attachment " + clash
			}
		}
		if problem != "" {
			return nil, &LinkProblem{Attachment: n, Host: problem}
		}
		links = append(links, link)
	}
	return links, nil
}

// LinkChooser gives the attachment whose interface and bond say where the nth is: itself,
// or the primary one for a tagged attachment that has neither.
func LinkChooser(attachments []api.NetworkAttachment, n int) api.NetworkAttachment {
	if a := attachments[n]; !a.Tagged || a.Interface != "" || a.Bond != nil {
		return a
	}
	return attachments[PrimaryOf(attachments)]
}

// PrimaryOf gives the position of the primary attachment.
func PrimaryOf(attachments []api.NetworkAttachment) int {
	return max(0, slices.IndexFunc(attachments, func(a api.NetworkAttachment) bool { return a.Primary }))
}

// Clash says why b cannot be on its link beside a on its own, in words that follow
// "the attachment". It is empty if it can.
func Clash(a, b api.NetworkAttachment, ofA, ofB Link) string {
	switch {
	case !slices.ContainsFunc(ofA.Ports, func(port string) bool { return slices.Contains(ofB.Ports, port) }):
		return ""
	case !slices.Equal(ofA.Ports, ofB.Ports) || ofA.Mode != ofB.Mode:
		return "shares a port with an earlier one that bonds it differently"
	case !a.Tagged && !b.Tagged:
		return "shares its link with an earlier one, and neither is tagged"
	case a.Subnet == b.Subnet:
		return "shares its link with an earlier one on the same subnet"
	}
	return ""
}

// NamedLink gives the link as far as the attachment itself tells. It has the port ""
// if it is the default link.
func NamedLink(a api.NetworkAttachment) Link {
	bond := cmp.Or(a.Bond, &api.Bond{})
	if len(bond.Interfaces) > 0 {
		return Link{Name: strings.Join(bond.Interfaces, "+"), Ports: bond.Interfaces, Mode: cmp.Or(bond.Mode, api.BondLACP)}
	}
	return Link{Name: a.Interface, Ports: []string{a.Interface}, Mode: bond.Mode}
}

func linkOn(ports []api.Interface, a api.NetworkAttachment, fallback string) (link Link, problem string) {
	link = NamedLink(a)
	if link.Name == "" {
		link.Name, link.Ports = fallback, []string{fallback}
	}
	switch group := portGroup(ports, link.Name); {
	case link.Name == "":
		return link, "without a usable interface"
	case len(group.Ports) > 1:
		group.Mode = cmp.Or(link.Mode, group.Mode)
		return group, ""
	case a.Bond != nil && len(link.Ports) == 1:
		return link, strings.TrimSpace("without a port group " + a.Interface)
	case len(group.Ports) == 1:
		return group, ""
	}
	for _, name := range link.Ports {
		port, found := PortNamed(ports, name)
		if !found {
			return link, "without interface " + name
		}
		// The operator's port groups are used whole or not at all.
		group := portGroup(ports, port.Bond)
		if len(group.Ports) > 1 && !slices.Equal(slices.Sorted(slices.Values(group.Ports)), slices.Sorted(slices.Values(link.Ports))) {
			return link, "with interface " + name + " in the port group " + port.Bond
		}
	}
	return link, ""
}

// PortNamed finds one of a host's ports.
func PortNamed(ports []api.Interface, name string) (api.Interface, bool) {
	if at := slices.IndexFunc(ports, func(port api.Interface) bool { return port.Name == name }); at >= 0 {
		return ports[at], true
	}
	return api.Interface{}, false
}

// portGroup has no ports if the host has no such group. Those that the host boots from
// come first, so that the bond has the MAC address that the site knows.
func portGroup(ports []api.Interface, name string) Link {
	group := Link{Name: name}
	var others []string
	var stated api.BondMode
	for _, port := range ports {
		switch {
		case name == "" || port.Bond != name:
			continue
		case port.Provisioning:
			group.Ports = append(group.Ports, port.Name)
		default:
			others = append(others, port.Name)
		}
		stated = port.BondMode
	}
	switch group.Ports = append(group.Ports, others...); {
	case len(group.Ports) == 1:
		group.Name = group.Ports[0]
	case group.spansSwitches(ports):
		group.Mode = cmp.Or(stated, api.BondActiveBackup) // which any two switches can carry
	case len(group.Ports) > 1:
		group.Mode = cmp.Or(stated, api.BondLACP)
	}
	return group
}

// spansSwitches is true if the link's cables are known to end in different switches.
func (l Link) spansSwitches(ports []api.Interface) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && !strings.EqualFold(a, b) }
	return slices.ContainsFunc(l.Ports, func(name string) bool {
		first, _ := PortNamed(ports, l.Ports[0])
		port, _ := PortNamed(ports, name)
		return differ(first.SwitchID, port.SwitchID) || differ(first.SwitchName, port.SwitchName)
	})
}

// LacksCable is true if the host's cables are known, but for one of the link's.
func (l Link) LacksCable(ports []api.Interface) bool {
	return slices.ContainsFunc(ports, func(port api.Interface) bool { return port.SwitchPort != "" }) &&
		slices.ContainsFunc(ports, func(port api.Interface) bool { return port.SwitchPort == "" && slices.Contains(l.Ports, port.Name) })
}

// LinkLimits are what a network manager cannot do.
type LinkLimits struct{ NoBonds, NoMultiSwitchLACP bool }

// Refuse describes a host whose link the manager cannot carry, in words that follow "a
// host" or a count. It is empty if the manager can.
func (m LinkLimits) Refuse(ports []api.Interface, link Link) string {
	switch {
	case link.Mode != "" && m.NoBonds:
		return "with bonded ports, which the network manager does not support"
	case link.Mode == api.BondLACP && m.NoMultiSwitchLACP && link.spansSwitches(ports):
		return "with a bond across switches, for which the network manager needs bond.mode active-backup"
	}
	return ""
}

// LinkChoice is what a network class means for the choice of the default link.
type LinkChoice struct {
	// AttachFirst is true where the provisioning ports stay in use while the others are attached.
	AttachFirst bool
	LinkLimits
}

// Default chooses the link of attachments that name none: a port group before a single
// port, and one that leaves room for the other attachments. It is empty only without ports.
func (c LinkChoice) Default(ports []api.Interface, attachments []api.NetworkAttachment) string {
	primary := Link{}
	if len(attachments) > 0 {
		primary = NamedLink(attachments[PrimaryOf(attachments)])
	}
	best, bestRank := "", -1
	for _, port := range ports {
		name, group := port.Name, portGroup(ports, port.Bond)
		if group.Mode != "" {
			if name = group.Name; port.Name != group.Ports[0] {
				continue
			}
		}
		links, problem := LinksOn(ports, attachments, name)
		fits := problem == nil && !slices.ContainsFunc(links, func(link Link) bool { return c.Refuse(ports, link) != "" })
		rank := 0
		// Each counts for more than all that follow. If the primary attachment ceases to name its link, it stays there.
		for _, merit := range []bool{fits, name == primary.Name, c.AttachFirst && !port.Provisioning, group.Mode != "" && !group.LacksCable(ports), port.Provisioning} {
			if rank *= 2; merit {
				rank++
			}
		}
		if rank > bestRank {
			best, bestRank = name, rank
		}
	}
	return best
}

// DefaultLink names the link of the instance's attachments that name none. It was chosen
// with the host, so that neither an edit nor an upgrade moves them.
func DefaultLink(i *api.Instance, ports []api.Interface) string {
	install := cmp.Or(i.Status.Install, &api.Install{})
	switch {
	case install.DefaultInterface != "":
		return install.DefaultInterface
	case len(install.Interfaces) > 0:
		return install.Interfaces[0]
	}
	return LinkChoice{}.Default(ports, i.Spec.NetworkAttachments)
}

// LinksOf gives the link on the host of each attachment in the instance's spec.
func LinksOf(i *api.Instance, h *api.Host) ([]Link, *LinkProblem) {
	return LinksOn(h.Status.Interfaces, i.Spec.NetworkAttachments, DefaultLink(i, h.Status.Interfaces))
}
