package sim

import (
	"errors"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
)

// Hosts gives the names of the hosts that the rack has enrolled, in order.
func (r *Rack) Hosts() (names []string) {
	for _, m := range r.enrolled() {
		names = append(names, m.Name)
	}
	return names
}

// NodeID is the UUID of a host's node in Ironic.
func (r *Rack) NodeID(host string) string { return r.nodes.NodeID(host) }

// Show gives a host's power, config drive and counts.
func (r *Rack) Show(host string) (shown control.Host, err error) {
	r.db.View(func() {
		var m *hardware.Machine
		if m, err = r.hardware.Machine(host); err == nil {
			shown = control.Host{Power: m.Power(), ConfigDrive: m.Disk.ConfigDrive, Deploys: m.Deploys, Wipes: m.Wipes, Boots: m.Boots}
		}
	})
	return shown, err
}

// SetHealth makes the hosts' BMCs report value, all at the same moment. Besides
// any word it takes hardware.HealthNone and hardware.HealthLost.
func (r *Rack) SetHealth(value string, hosts ...string) error {
	if value == "" {
		return errors.New("give a health: OK, Warning, Critical, another word, none or lost")
	}
	for _, known := range []string{"OK", "Warning", "Critical", hardware.HealthNone, hardware.HealthLost} {
		if strings.EqualFold(value, known) {
			value = known
		}
	}
	return r.db.Update(func() (err error) {
		machines := make([]*hardware.Machine, len(hosts))
		for i, host := range hosts {
			if machines[i], err = r.hardware.Machine(host); err != nil {
				return err
			}
		}
		for _, m := range machines {
			m.SetHealth(value)
		}
		return nil
	})
}

// Fail makes one kind of action fail on a host, until the next call.
func (r *Rack) Fail(host string, fault hardware.Fault) error {
	return r.db.Update(func() error {
		m, err := r.hardware.Machine(host)
		if err != nil {
			return err
		}
		return m.Fail(fault)
	})
}

// Hold stops a host whenever it comes to stage, until release is called.
// reached is closed when it first does.
func (r *Rack) Hold(host string, stage ironicapi.Stage) (reached <-chan struct{}, release func()) {
	return r.ironic.Hold(host, stage)
}

// Journal gives what was done to the hardware, oldest first.
func (r *Rack) Journal() (actions []*hardware.Action) {
	r.db.View(func() { actions = r.hardware.Journal() })
	return actions
}

// Audit lists what simnet has built.
func (r *Rack) Audit() (found []fabric.Stamped) {
	r.db.View(func() { found = r.hardware.Audit() })
	return found
}

// Segments gives the VLANs that simnet's subnets are in.
func (r *Rack) Segments() (used map[int]bool) {
	r.db.View(func() { used = r.hardware.Segments() })
	return used
}

// Translations gives those that simnet has built.
func (r *Rack) Translations() (found []fabric.Translation) {
	r.db.View(func() { found = r.hardware.Translations() })
	return found
}

// EmptyIronic drops the simulated Ironic's database. The machines keep running.
func (r *Rack) EmptyIronic() error {
	return r.db.Update(func() error { r.ironic.Empty(); return nil })
}

// SyncIronic runs the simulated Ironic's next power sync now. That clears
// last_error, and undoes a change of power that was made at the BMC.
func (r *Rack) SyncIronic() error {
	return r.db.Update(func() error { r.ironic.Sync(); return nil })
}
