package hardware

import (
	"slices"

	"github.com/metalbus/metalbus/internal/sim/store"
)

// journalLength bounds what a rack that runs for weeks remembers.
const journalLength = 100_000

// Kind is what was done to a machine.
type Kind string

// The values of Kind.
const (
	// Deploy is the start of an attempt.
	Deploy     Kind = "deploy"
	Wipe       Kind = "wipe"
	WipeFailed Kind = "wipe-failed"
	// Boot follows the PowerOn that starts a System.
	Boot     Kind = "boot"
	PowerOn  Kind = "power-on"
	PowerOff Kind = "power-off"
	// Move is a change in where the ports are.
	Move Kind = "move"
)

// Actor is what the machine's node carried when Ironic acted. It is empty for
// a call to the BMC, and for a Move.
type Actor struct {
	// Instance is the node's instance_uuid, which an undeploy clears before the wipe.
	Instance string `json:"instance,omitempty"`
	// Extra is the node's extra, which holds the owner's stamp.
	Extra map[string]any `json:"extra,omitempty"`
}

// Action is an entry in the journal.
type Action struct {
	Seq  int64  `json:"seq"`
	Host string `json:"host"`
	Kind Kind   `json:"kind"`
	Actor
	// DiskOf is the instance whose data the disk held just before.
	DiskOf string `json:"diskOf,omitempty"`
	// Running and Places, which is eth0's first, are as they were just after.
	Running Software `json:"running,omitempty"`
	Places  []Place  `json:"places,omitempty"`
}

func (m *Machine) record(by Actor, kind Kind) {
	r := m.rack
	action := &Action{Seq: 1, Host: m.Name, Kind: kind, Actor: by, DiskOf: m.Disk.Instance, Running: m.Running}
	if m.Handover != nil {
		action.Places = m.places()
	}
	if n := len(r.journal); n > 0 {
		action.Seq = r.journal[n-1].Seq + 1
	}
	if len(r.journal) == journalLength {
		r.db.Put("journal", store.Number(r.journal[0].Seq), nil)
		r.journal = r.journal[1:]
	}
	r.journal = append(r.journal, action)
	r.db.Put("journal", store.Number(action.Seq), action)
}

// Journal gives the latest actions, oldest first. They are never changed.
func (r *Rack) Journal() []*Action { return slices.Clone(r.journal) }
