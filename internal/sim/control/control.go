// Package control is the simulated rack's own API, by which other processes
// play its hardware and its network: the calls, and a client.
package control

import (
	"encoding/json"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

// Prefix starts the path of every call.
const Prefix = "/sim/"

// LeasesPath streams hardware.HostLeases, one JSON object a line: first all
// that are held, then each change.
const LeasesPath = Prefix + "leases"

// Call is a POST, to the path that it names, that takes In and gives Out.
type Call[In, Out any] string

// None is the argument or result of a call that has none.
type None struct{}

// The calls.
const (
	Describe    Call[None, Rack]               = Prefix + "describe"
	Show        Call[string, Host]             = Prefix + "show"
	SetHealth   Call[Health, None]             = Prefix + "health"
	Fail        Call[Fault, None]              = Prefix + "fail"
	Occupy      Call[string, None]             = Prefix + "occupy"
	Journal     Call[None, []*hardware.Action] = Prefix + "journal"
	EmptyIronic Call[None, None]               = Prefix + "empty-ironic"

	EnsureNetwork     Call[fabric.Network, None]     = Prefix + "ensure-network"
	RemoveNetwork     Call[string, None]             = Prefix + "remove-network"
	EnsureSubnet      Call[fabric.Subnet, None]      = Prefix + "ensure-subnet"
	RemoveSubnet      Call[string, None]             = Prefix + "remove-subnet"
	EnsureTranslation Call[fabric.Translation, None] = Prefix + "ensure-translation"
	RemoveTranslation Call[string, None]             = Prefix + "remove-translation"
	Wire              Call[fabric.Wiring, None]      = Prefix + "wire"
	Segments          Call[None, map[int]bool]       = Prefix + "segments"
	Audit             Call[None, []fabric.Stamped]   = Prefix + "audit"
)

// Rack describes a running rack.
type Rack struct {
	// ExecSocket is empty without packets.
	ExecSocket string `json:"execSocket,omitempty"`
}

// Host is what `metalbus sim show` prints.
type Host struct {
	Power api.Power `json:"power"`
	// ConfigDrive is as Ironic's API took it, and null on a wiped disk.
	ConfigDrive json.RawMessage `json:"configDrive"`
	Deploys     int             `json:"deploys"`
	Wipes       int             `json:"wipes"`
	Boots       int             `json:"boots"`
}

// Health sets what the BMCs of Hosts report, all at the same moment.
type Health struct {
	Hosts []string `json:"hosts"`
	Value string   `json:"value"`
}

// Fault sets what fails on a host.
type Fault struct {
	Host  string         `json:"host"`
	Fault hardware.Fault `json:"fault"`
}
