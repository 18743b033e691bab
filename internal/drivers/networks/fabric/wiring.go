package fabric

import (
	"iter"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
)

// Wiring is where all the ports of one host belong.
type Wiring struct {
	api.Handover
	// HostID is the host's id in the back end.
	HostID string
	// Links has each port of the host once.
	Links []Link
}

// Attachments gives every attachment, with its link.
func (w Wiring) Attachments() iter.Seq2[Link, *Attachment] {
	return func(yield func(Link, *Attachment) bool) {
		for _, link := range w.Links {
			for i := range link.Attachments {
				if !yield(link, &link.Attachments[i]) {
					return
				}
			}
		}
	}
}

// Link is one port, or a bond of several. It is on subnets if it has attachments, else
// on the provisioning network if OnProvisioning is set, and else isolated. Only a link
// with attachments is a bond.
type Link struct {
	// Interface is the port, or a bond's first port, whose MAC the bond has.
	api.Interface
	// Bonding is empty for a single port. Others are a bond's further ports.
	Bonding api.BondMode    `json:",omitzero"`
	Others  []api.Interface `json:",omitzero"`

	OnProvisioning bool
	// Attachments are on different subnets, and one at most is not Tagged.
	Attachments []Attachment
}

// Ports gives all the link's ports.
func (l Link) Ports() []api.Interface { return append([]api.Interface{l.Interface}, l.Others...) }

// Untagged gives the attachment that takes frames without a tag, or nil.
func (l Link) Untagged() *Attachment {
	if i := slices.IndexFunc(l.Attachments, func(a Attachment) bool { return !a.Tagged }); i >= 0 {
		return &l.Attachments[i]
	}
	return nil
}

// Attachment is a link's place on a subnet.
type Attachment struct {
	Subnet Subnet
	// Tagged is true if the host's frames carry the subnet's Segment as their VLAN tag.
	Tagged bool `json:",omitzero"`
	// Address is not valid if the manager's traits say SiteAddresses.
	Address netip.Addr
	// Shared are endpoint addresses on the subnet, which any of its hosts may use.
	Shared []netip.Addr
	// Primary gets the default route.
	Primary bool
	// Hostname, in the network's Domain, is what the addresses resolve to. It resolves
	// to those of the one attachment on each network that is Named.
	Hostname string
	Named    bool `json:",omitzero"`
	// Groups has the IDs of its security groups, for rules that have a Group.
	Groups []string `json:",omitzero"`
	// Ingress is all that may come in. Egress is all that may go out, unless
	// it is empty. Replies pass. A connection that the rules no longer allow stops.
	Ingress, Egress []Rule
}

// Address6 is not valid on a subnet without IPv6.
func (a Attachment) Address6() netip.Addr { return a.Subnet.Address6(a.Address) }

// Addresses gives those that are the attachment's own, IPv4 first.
func (a Attachment) Addresses() []netip.Addr {
	return slices.DeleteFunc([]netip.Addr{a.Address, a.Address6()}, func(address netip.Addr) bool { return !address.IsValid() })
}

// Rule allows traffic from or to Peer, or else the members of Group.
type Rule struct {
	// Protocol is tcp, udp, icmp or all. Over IPv6, icmp is ICMPv6.
	Protocol string
	// PortFrom and PortTo are both 0 for any port.
	PortFrom, PortTo uint16
	// Peer is an IPv4 range, or an IPv6 range on a network that has IPv6.
	Peer netip.Prefix
	// Group is a security group's ID. Its members are the wired attachments that list it,
	// in both address families. The manager follows them with no call for the other hosts.
	Group string `json:",omitzero"`
}
