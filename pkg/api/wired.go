package api

// Wired is networking's record of a host's ports.
type Wired struct {
	// Epoch is that of the last Wiring that was carried out in full, with no
	// call still in flight.
	Epoch int64 `json:"epoch"`
	// Mode is that wiring's. It is empty until one has been carried out.
	Mode WiringMode `json:"mode,omitempty"`
	// Manager is the network manager that last touched the ports. It is
	// recorded before it does.
	Manager string `json:"manager,omitempty"`
	// Owner is the instance on whose subnets that wiring put a port.
	Owner *Owner `json:"owner,omitempty"`
	// Generation is that of Owner's spec when the wiring was carried out. The
	// instance's own status follows later edits.
	Generation int64 `json:"generation,omitempty"`
	// OldLeases marks, by MAC, the leases that the site's DHCP server already
	// had when the host was attached. They are not this instance's.
	OldLeases map[string][]string `json:"oldLeases,omitempty"`
}
