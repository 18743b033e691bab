package api

// Condition types of the network kinds, beside Ready and Failed.
const (
	// ConditionIsolated is false on a class or network whose manager does not
	// keep networks apart.
	ConditionIsolated = "Isolated"
	// ConditionEnforced says where a security group's rules apply, if anywhere.
	ConditionEnforced = "Enforced"
	// ConditionDriftFound is on a class whose manager holds something with
	// Metalbus's stamp and no record.
	ConditionDriftFound = "DriftFound"
)

// The capabilities of a class that concern a host's links.
const (
	CapabilityBonds = "bonds"
	CapabilityTags  = "tags"
	// CapabilityMultiSwitchLACP allows an LACP bond whose ports are on different switches.
	CapabilityMultiSwitchLACP = "multiSwitchLACP"
)

// IPv6Auto, as an ipv6CIDR, lets Metalbus pick the range.
const IPv6Auto = "auto"

// VirtualNetwork is a tenant's private, routed network.
type VirtualNetwork struct {
	Header
	Spec   VirtualNetworkSpec   `json:"spec"`
	Status VirtualNetworkStatus `json:"status,omitzero"`
}

// Common implements Object.
func (n *VirtualNetwork) Common() *Status { return &n.Status.Status }

// VirtualNetworkSpec cannot change, except that IPv6CIDR can be added.
type VirtualNetworkSpec struct {
	// IPv4CIDR is the range that holds its subnets, such as 10.10.0.0/16.
	IPv4CIDR string `json:"ipv4CIDR"`
	// IPv6CIDR is a private range such as fd00:10::/48, or auto for a range from the
	// operator's pools, which is routed to and from the outside.
	IPv6CIDR string `json:"ipv6CIDR,omitempty"`
	// NetworkClass is the operator's default class when it is empty.
	NetworkClass string `json:"networkClass,omitempty"`
}

// VirtualNetworkStatus is what is known of a network.
type VirtualNetworkStatus struct {
	Status
	// NetworkClass is the class that the network was made with.
	NetworkClass string `json:"networkClass,omitempty"`
	// IPv6CIDR is the network's IPv6 range.
	IPv6CIDR string `json:"ipv6CIDR,omitempty"`
	// IPv6Pool is the pool that a routed range is from.
	IPv6Pool string `json:"ipv6Pool,omitempty"`
}

// Subnet is one segment of a network.
type Subnet struct {
	Header
	Spec   SubnetSpec   `json:"spec"`
	Status SubnetStatus `json:"status,omitzero"`
}

// Common implements Object.
func (s *Subnet) Common() *Status { return &s.Status.Status }

// SubnetSpec cannot change, except for DNSServers, and that IPv6CIDR can be added.
type SubnetSpec struct {
	// VirtualNetwork names the network that it is part of.
	VirtualNetwork string `json:"virtualNetwork"`
	// IPv4CIDR lies inside the network's and overlaps no other subnet of it.
	IPv4CIDR string `json:"ipv4CIDR"`
	// IPv6CIDR is a /64 inside the network's IPv6 range, or auto for the first free one.
	IPv6CIDR string `json:"ipv6CIDR,omitempty"`
	// DHCP is true by default. Without it, addresses go on the config drive.
	DHCP *bool `json:"dhcp,omitempty"`
	// VLAN takes over one that servers are in already, so that they can be adopted
	// where they are. Only the operator can set it. An update that omits it keeps it.
	VLAN int `json:"vlan,omitempty"`
	// DNSServers are the addresses of the resolvers that hosts are told to use, in
	// place of the network's own.
	DNSServers []string `json:"dnsServers,omitempty"`
}

// SubnetStatus is what is known of a subnet.
type SubnetStatus struct {
	Status
	// Gateway is the subnet's first usable address.
	Gateway string `json:"gateway,omitempty"`
	// IPv6CIDR is the subnet's IPv6 range, and IPv6Gateway its first address.
	IPv6CIDR    string `json:"ipv6CIDR,omitempty"`
	IPv6Gateway string `json:"ipv6Gateway,omitempty"`
	// DNSServers are the resolvers that hosts are told to use.
	DNSServers []string `json:"dnsServers,omitempty"`
	// Domain holds the names of the network's instances, if its manager has names.
	Domain string `json:"domain,omitempty"`
}

// SecurityGroup is a stateful filter for network attachments.
type SecurityGroup struct {
	Header
	Spec   SecurityGroupSpec `json:"spec"`
	Status Status            `json:"status,omitzero"`
}

// Common implements Object.
func (g *SecurityGroup) Common() *Status { return &g.Status }

// SecurityGroupSpec holds a group's rules, which can change at any time.
type SecurityGroupSpec struct {
	// VirtualNetwork names the network on whose subnets it can be used. It cannot
	// change.
	VirtualNetwork string `json:"virtualNetwork"`
	// Ingress lists what may come in. Nothing else may.
	Ingress []Rule `json:"ingress,omitempty"`
	// Egress lists what may go out. Everything may, until one of an
	// attachment's groups has an egress rule.
	Egress []Rule `json:"egress,omitempty"`
}

// Rule allows some traffic.
type Rule struct {
	// Protocol is tcp, udp, icmp or all.
	Protocol string `json:"protocol"`
	// PortFrom is the first destination port, for tcp and udp.
	PortFrom int `json:"portFrom,omitempty"`
	// PortTo is the last destination port.
	PortTo int `json:"portTo,omitempty"`
	// CIDR is the other end, an IPv4 or IPv6 range. With neither this nor FromGroup it
	// is anywhere, but an ingress rule then lets in no IPv6 from outside the network.
	CIDR string `json:"cidr,omitempty"`
	// FromGroup makes the other end the members of a security group of the same
	// network, which may be this one.
	FromGroup string `json:"fromGroup,omitempty"`
	// Description says what the rule is for.
	Description string `json:"description,omitempty"`
}

// NetworkClass says which managers build a network.
type NetworkClass struct {
	Header
	Spec   NetworkClassSpec   `json:"spec"`
	Status NetworkClassStatus `json:"status,omitzero"`
}

// Common implements Object.
func (c *NetworkClass) Common() *Status { return &c.Status.Status }

// NetworkClassSpec names at least one manager. The managers cannot change.
type NetworkClassSpec struct {
	// FabricManager names the configured manager that builds networks for hosts.
	FabricManager string `json:"fabricManager,omitempty"`
	// K8sManager names the configured manager that builds networks for pods.
	K8sManager string `json:"k8sManager,omitempty"`
	// Default marks the one class for networks that name none.
	Default bool `json:"default,omitempty"`
	// AttachBeforeImaging attaches a host before its image is written, all but
	// the provisioning port.
	AttachBeforeImaging bool `json:"attachBeforeImaging,omitempty"`
}

// NetworkClassStatus is what is known of a class.
type NetworkClassStatus struct {
	Status
	// Capabilities are those that all the class's managers share, and bonds and tags if
	// its fabric manager has them.
	Capabilities []string `json:"capabilities,omitempty"`
}
