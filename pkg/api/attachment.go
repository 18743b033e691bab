package api

// NetworkAttachment puts a port or a bond of the host on a subnet.
type NetworkAttachment struct {
	// Subnet names one of the tenant's subnets.
	Subnet string `json:"subnet"`
	// Interface names one of the host's ports, or one of its port groups. With neither
	// this nor a bond's interfaces, a tagged attachment is on the primary one's link, and
	// any other on the host's default link, which is its port group if it has one.
	Interface string `json:"interface,omitempty"`
	// Bond joins ports into one link.
	Bond *Bond `json:"bond,omitempty"`
	// Tagged carries the subnet with a VLAN tag, so that it can share its port or
	// bond with other subnets. One attachment of a link at most is untagged.
	Tagged bool `json:"tagged,omitempty"`
	// Primary marks the attachment with the default route.
	Primary bool `json:"primary,omitempty"`
	// SecurityGroups say what may come in. With none, nothing may.
	SecurityGroups []string `json:"securityGroups,omitempty"`
	// Address asks for a given IPv4 address of the subnet.
	Address string `json:"address,omitempty"`
}

// Bond is several ports that act as one.
type Bond struct {
	// Interfaces names the ports. The bond has the first one's MAC address. Without
	// them the bond is one of the host's port groups.
	Interfaces []string `json:"interfaces,omitempty"`
	// Mode is lacp by default. A port group has its own mode, or else active-backup if its
	// ports are on different switches.
	Mode BondMode `json:"mode,omitempty"`
}

// BondMode is how a bond uses its ports.
type BondMode string

// The values of BondMode.
const (
	// BondLACP uses all the ports, as agreed with the switch (IEEE 802.3ad).
	BondLACP BondMode = "lacp"
	// BondActiveBackup uses one port, and another when that fails.
	BondActiveBackup BondMode = "active-backup"
)

// AttachmentStatus is the state of one network attachment, with what to set in the guest.
type AttachmentStatus struct {
	Subnet string `json:"subnet"`
	// Interface is the port or port group, or a bond's ports joined by plus signs.
	Interface string `json:"interface,omitempty"`
	MAC       string `json:"mac,omitempty"`
	Primary   bool   `json:"primary"`
	// Bond is set if the attachment is on one.
	Bond *BondStatus `json:"bond,omitempty"`
	// VLAN is the tag of a tagged attachment.
	VLAN int `json:"vlan,omitempty"`
	// ReservedAddress is held as long as the instance has this attachment.
	ReservedAddress string `json:"reservedAddress,omitempty"`
	// Address is the one that the host has taken. ip-discovery writes it.
	Address string `json:"address,omitempty"`
	// IPv6Address is the attachment's on a subnet that has IPv6.
	IPv6Address string `json:"ipv6Address,omitempty"`
	// DNSName is the instance's name on the subnet's network.
	DNSName string `json:"dnsName,omitempty"`
	// AddedToInstall is the serial of the install after which the attachment was added or
	// changed. That install's config drive lacks it, so it has to be set in the guest.
	AddedToInstall int64 `json:"addedToInstall,omitempty"`
	// SecurityGroups stay in force while a change of the attachments is deferred.
	SecurityGroups []string `json:"securityGroups,omitempty"`
	// Enforcement says where security groups apply: Port, Gateway, Edge or None.
	Enforcement string `json:"enforcement,omitempty"`
}

// BondStatus is a bond as the switch expects it.
type BondStatus struct {
	Mode BondMode `json:"mode"`
	// Interfaces names its ports, and MACs has their addresses in the same order.
	Interfaces []string `json:"interfaces"`
	MACs       []string `json:"macs"`
}
