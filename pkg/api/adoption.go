package api

// Adoption makes an instance of a server that is in use already. Nothing is
// written to its disks, and its power is not switched.
type Adoption struct {
	// Host names the server. It cannot change.
	Host string `json:"host"`
	// Attach puts the ports where networkAttachments says, while the system runs.
	// Each attachment then needs the address that the system has. Without it the
	// ports stay as they are until a reinstall. It can be set later, but not unset.
	Attach bool `json:"attach,omitempty"`
	// Address is the one that the server has while its ports stay as they are. It
	// is only shown.
	Address string `json:"address,omitempty"`
}

// WiringKept has every port where it was when the host was adopted.
const WiringKept WiringMode = "Kept"
