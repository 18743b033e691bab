package hardware

import (
	"errors"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/sim/store"
	"github.com/metalbus/metalbus/pkg/api"
)

// Machine is one simulated host.
type Machine struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	Ports  []Port `json:"ports"`
	// VLANs are the tagged subnets, each with the port that it is on.
	VLANs   []Port   `json:"vlans,omitempty"`
	Running Software `json:"running,omitempty"`
	Disk    Disk     `json:"disk,omitzero"`
	// Marks has, for each of Drives, the instances whose data is on it.
	Marks [len(Drives)][]string `json:"marks,omitzero"`
	Parts PartStates            `json:"parts,omitempty"`
	// AgentBoots decides in which order the ramdisk finds the drives.
	AgentBoots int `json:"agentBoots,omitempty"`
	// Health is what the BMC says, if it says anything.
	Health  string `json:"health,omitempty"`
	BMCLost bool   `json:"bmcLost,omitempty"`
	Fault   Fault  `json:"fault,omitempty"`
	// Spare is true of a machine that the rack did not enrol.
	Spare bool `json:"spare,omitempty"`
	// Password is the BMC's, if it asks for one.
	Password string `json:"password,omitempty"`
	// BootOverride is the Redfish Boot object, as far as it was set.
	BootOverride map[string]string `json:"bootOverride,omitempty"`
	// Deploys counts the attempts that Ironic did not refuse, Wipes the cleanings
	// that erased anything, and Boots the starts of a System.
	Deploys int `json:"deploys"`
	Wipes   int `json:"wipes"`
	Boots   int `json:"boots"`
	// Handover is the last wiring. It is nil until simnet has set the ports.
	Handover *api.Handover `json:"handover,omitempty"`
	// RescueArguments are the kernel's, of the last Rescue.
	RescueArguments string `json:"rescueArguments,omitempty"`

	rack   *Rack
	serial serialPort
}

// Port is a network port, and where simnet has put it.
type Port struct {
	Name       string `json:"name"`
	MAC        string `json:"mac"`
	PXE        bool   `json:"pxe,omitempty"`
	SwitchPort string `json:"switchPort"`
	Place
}

// Software is what a machine runs. It is empty if the machine is off.
type Software string

// The values of Software.
const (
	// Firmware is a machine that is on, and has found nothing to boot.
	Firmware Software = "firmware"
	// Agent is Ironic's ramdisk.
	Agent Software = "agent"
	// Rescue is that ramdisk once its agent has finished a rescue.
	Rescue Software = "rescue"
	// System is a tenant's, or the resident one that a blank disk starts.
	System Software = "system"
)

// Fault is the kind of action that fails on a machine.
type Fault string

// The values of Fault.
const (
	FailNone   Fault = "none"
	FailDeploy Fault = "deploy"
	FailWipe   Fault = "wipe"
	FailPower  Fault = "power"
	// FailPXE starts what is on the disk in place of the ramdisk.
	FailPXE Fault = "pxe"
	// FailBoot leaves the machine in its firmware in place of its system.
	FailBoot Fault = "boot"
	// FailShutdown is a system that ignores the power button.
	FailShutdown Fault = "shutdown"
)

// Faults lists the values of Fault.
var Faults = []Fault{FailDeploy, FailWipe, FailPower, FailPXE, FailBoot, FailShutdown, FailNone}

// Check refuses a word that is not among Faults.
func (f Fault) Check() error {
	if !slices.Contains(Faults, f) {
		return fmt.Errorf("%q is no fault: use deploy, wipe, power, pxe, boot, shutdown or none", f)
	}
	return nil
}

// Values of health that are not the BMC's own words.
const (
	HealthNone = "none"
	HealthLost = "lost"
)

// ErrBMCLost is what every call to a dead BMC gives.
var ErrBMCLost = errors.New("the BMC does not answer")

func (m *Machine) save() { m.rack.db.Put("machines", store.Number(int64(m.Number)), m) }

// SetHealth makes the BMC report value, or nothing (HealthNone), or stop
// answering (HealthLost).
func (m *Machine) SetHealth(value string) {
	m.BMCLost = value == HealthLost
	switch value {
	case HealthLost:
	case HealthNone:
		m.Health = ""
	default:
		m.Health = value
	}
	m.save()
	m.rack.Changed(m)
}

// Fail replaces the machine's fault. FailNone also revives its BMC.
func (m *Machine) Fail(fault Fault) error {
	if err := fault.Check(); err != nil {
		return err
	}
	if m.Fault = fault; fault == FailNone {
		m.Fault, m.BMCLost = "", false
	}
	m.save()
	m.rack.Changed(m)
	return nil
}

// OverrideBoot stores boot settings that arrived at the BMC.
func (m *Machine) OverrideBoot(settings map[string]string) {
	m.BootOverride = settings
	m.save()
}

// Power is On or Off.
func (m *Machine) Power() api.Power {
	if m.Running == "" {
		return api.PowerOff
	}
	return api.PowerOn
}
