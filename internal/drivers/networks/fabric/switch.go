package fabric

import "context"

// Switch is one switch that hosts are cabled to. Calls may run at once.
type Switch interface {
	// Ports lists every port, whoever set it.
	Ports(ctx context.Context) ([]SwitchPort, error)
	// Port reads one port. It is an error if the switch has none of that name.
	Port(ctx context.Context, name string) (SwitchPort, error)
	// SetPort makes a host's port an access port that takes no tagged frame,
	// and returns once that is in force. It changes nothing that is right
	// already, and refuses a port that is stamped for another host or is plainly
	// no host's.
	SetPort(ctx context.Context, name string, to Access) error
}

// Access is where a host's switch port belongs.
type Access struct {
	// VLAN is 0 for an isolated port, which talks to nobody, not even to other
	// isolated ports.
	VLAN int
	// HostID is the host on whose behalf the port is set.
	HostID string
	// SubnetID is empty unless the port is on a subnet. Only then is the port
	// stamped, with this and HostID, and only then does it reach other hosts'
	// ports: a host on the provisioning network may run anything.
	SubnetID string
}

// SwitchPort is a port as it is on the switch.
type SwitchPort struct {
	Name string
	// VLAN is that of untagged frames, or 0.
	VLAN int
	// Tagged are the other VLANs that the port is set to carry. A link to another
	// switch or to the gateway only passes VLANs on, and lists none.
	Tagged []int
	// HostID and SubnetID are the stamp.
	HostID, SubnetID string
}
