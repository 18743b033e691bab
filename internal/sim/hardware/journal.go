package hardware

import (
	"cmp"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/sim/store"
)

// journalLength bounds what a rack that runs for weeks remembers.
const journalLength = 100_000

// Kind is what was done to a machine.
type Kind string

// The values of Kind.
const (
	// Deploy is the start of an attempt.
	Deploy Kind = "deploy"
	// Wipe is a cleaning that erased anything, be it only the partition tables.
	Wipe       Kind = "wipe"
	WipeFailed Kind = "wipe-failed"
	// Boot follows the PowerOn that starts a System.
	Boot     Kind = "boot"
	PowerOn  Kind = "power-on"
	PowerOff Kind = "power-off"
	// Move is a change in where the ports are.
	Move Kind = "move"
	// Typed is a line that was entered on the serial console.
	Typed Kind = "typed"
)

// Actor is what the machine's node carried when Ironic acted. It is empty for
// a call to the BMC, and for a Move.
type Actor struct {
	// Instance is the node's instance_uuid, which an undeploy clears before the wipe.
	Instance string `json:"instance,omitempty"`
	// Extra is the node's extra, which holds the owner's stamp.
	Extra map[string]any `json:"extra,omitempty"`
}

// owner is the uid in Metalbus's stamp, which a spare's instance_uuid only stands in for.
func (a Actor) owner() string {
	stamp, _ := a.Extra["metalbus"].(map[string]any)
	uid, _ := stamp["uid"].(string)
	return cmp.Or(uid, a.Instance)
}

// Action is an entry in the journal.
type Action struct {
	Seq  int64     `json:"seq"`
	Host string    `json:"host"`
	Kind Kind      `json:"kind"`
	At   time.Time `json:"at"`
	Actor
	// Steps are those of a Wipe.
	Steps []string `json:"steps,omitempty"`
	// Graceful marks a PowerOff that the system made itself.
	Graceful bool `json:"graceful,omitempty"`
	// Fallthrough marks a Boot in place of the ramdisk.
	Fallthrough bool `json:"fallthrough,omitempty"`
	// Remains are the instances whose data is on any drive just after.
	Remains []string `json:"remains,omitempty"`
	// DiskOf is the instance whose data the disk held just before.
	DiskOf string `json:"diskOf,omitempty"`
	// Running and Places are as they were just after. Places has eth0's first, and tagged subnets last.
	Running Software `json:"running,omitempty"`
	Places  []Place  `json:"places,omitempty"`
}

func (m *Machine) record(by Actor, kind Kind) { m.recordAs(&Action{Actor: by, Kind: kind}) }

// recordAs completes action with the state of the machine.
func (m *Machine) recordAs(action *Action) {
	r := m.rack
	action.Seq, action.Host, action.At = 1, m.Name, time.Now().UTC()
	action.DiskOf, action.Running, action.Remains = m.Disk.Instance, m.Running, m.Remains()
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
