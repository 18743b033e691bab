package api

// ConditionExternalAddressReady is on an instance with autoExternalIP. It is
// true once the address forwards, and until then says what that waits for.
const ConditionExternalAddressReady = "ExternalAddressReady"

// ConditionExternallyReachable is present, and false, on an instance with an external
// address that no rule lets anything reach from outside its network.
const ConditionExternallyReachable = "ExternallyReachable"

// ExternalIPPool is a range of addresses that are routed to the gateway.
type ExternalIPPool struct {
	Header
	Spec   ExternalIPPoolSpec   `json:"spec"`
	Status ExternalIPPoolStatus `json:"status,omitzero"`
}

// Common implements Object.
func (p *ExternalIPPool) Common() *Status { return &p.Status.Status }

// ExternalIPPoolSpec cannot change.
type ExternalIPPoolSpec struct {
	// CIDRs are its ranges, which overlap no other pool's. An IPv4 range gives
	// addresses, and an IPv6 range gives a /56 to each network that asks.
	CIDRs []string `json:"cidrs"`
	// NetworkClass is the operator's default class when it is empty.
	NetworkClass string `json:"networkClass,omitempty"`
}

// ExternalIPPoolStatus counts a pool's addresses.
type ExternalIPPoolStatus struct {
	Status
	// NetworkClass is the class that the pool was made with.
	NetworkClass string `json:"networkClass,omitempty"`
	Total        int    `json:"total"`
	Allocated    int    `json:"allocated"`
	Available    int    `json:"available"`
	// IPv6Total and IPv6Allocated count the ranges that it has for networks.
	IPv6Total     int `json:"ipv6Total,omitempty"`
	IPv6Allocated int `json:"ipv6Allocated,omitempty"`
}

// ExternalIP is one address from a pool.
type ExternalIP struct {
	Header
	Spec   ExternalIPSpec   `json:"spec"`
	Status ExternalIPStatus `json:"status,omitzero"`
}

// Common implements Object.
func (e *ExternalIP) Common() *Status { return &e.Status.Status }

// ExternalIPSpec cannot change.
type ExternalIPSpec struct {
	// Pool is the one with the most free addresses when it is empty.
	Pool string `json:"pool,omitempty"`
}

// ExternalIPStatus is what is known of an external address.
type ExternalIPStatus struct {
	Status
	Pool    string `json:"pool,omitempty"`
	Address string `json:"address,omitempty"`
	// UsedBy is the attachment or NAT gateway that has the address.
	UsedBy *OwnerRef `json:"usedBy,omitempty"`
}

// ExternalIPAttachment forwards an external address to a private one.
type ExternalIPAttachment struct {
	Header
	Spec   ExternalIPAttachmentSpec   `json:"spec"`
	Status ExternalIPAttachmentStatus `json:"status,omitzero"`
}

// Common implements Object.
func (a *ExternalIPAttachment) Common() *Status { return &a.Status.Status }

// ExternalIPAttachmentSpec has exactly one of Instance and Endpoint, and
// cannot change.
type ExternalIPAttachmentSpec struct {
	// ExternalIP names the ExternalIP that is forwarded.
	ExternalIP string `json:"externalIP"`
	// Instance names the instance to whose primary address it forwards.
	Instance string    `json:"instance,omitempty"`
	Endpoint *Endpoint `json:"endpoint,omitempty"`
}

// Endpoint is a private address that is no instance's own, such as a
// cluster's virtual address.
type Endpoint struct {
	// Subnet names the subnet that the address is on.
	Subnet string `json:"subnet"`
	// Address is reserved, and any host of the subnet may use it.
	Address string `json:"address"`
}

// ExternalIPAttachmentStatus says what is forwarded where.
type ExternalIPAttachmentStatus struct {
	Status
	ExternalAddress string `json:"externalAddress,omitempty"`
	TargetAddress   string `json:"targetAddress,omitempty"`
}

// NATGateway lets a network's hosts reach the outside. A network has one at most.
type NATGateway struct {
	Header
	Spec   NATGatewaySpec   `json:"spec"`
	Status NATGatewayStatus `json:"status,omitzero"`
}

// Common implements Object.
func (g *NATGateway) Common() *Status { return &g.Status.Status }

// NATGatewaySpec cannot change.
type NATGatewaySpec struct {
	// VirtualNetwork names the network that it serves.
	VirtualNetwork string `json:"virtualNetwork"`
	// ExternalIP names the ExternalIP that outbound traffic comes from.
	ExternalIP string `json:"externalIP"`
}

// NATGatewayStatus is what is known of a NAT gateway.
type NATGatewayStatus struct {
	Status
	// ExternalAddress is the source address of outbound traffic.
	ExternalAddress string `json:"externalAddress,omitempty"`
}
