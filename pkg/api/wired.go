package api

// Wired is networking's record of a host's ports.
type Wired struct {
	// Epoch is that of the last Wiring that was carried out in full, with no
	// call still in flight.
	Epoch int64      `json:"epoch"`
	Mode  WiringMode `json:"mode,omitempty"`
	// Manager is the network manager that last touched the ports.
	Manager string `json:"manager,omitempty"`
}
