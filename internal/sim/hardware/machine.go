package hardware

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/sim/store"
	"github.com/metalbus/metalbus/pkg/api"
)

// Machine is one simulated host.
type Machine struct {
	Number  int      `json:"number"`
	Name    string   `json:"name"`
	Ports   []Port   `json:"ports"`
	Running Software `json:"running,omitempty"`
	Disk    Disk     `json:"disk,omitzero"`
	// Health is what the BMC says, if it says anything.
	Health  string `json:"health,omitempty"`
	BMCLost bool   `json:"bmcLost,omitempty"`
	Fault   Fault  `json:"fault,omitempty"`
	// BootOverride is the Redfish Boot object, as far as it was set.
	BootOverride map[string]string `json:"bootOverride,omitempty"`
	// Deploys counts attempts, Wipes those that succeeded, and Boots the starts of a System.
	Deploys int `json:"deploys"`
	Wipes   int `json:"wipes"`
	Boots   int `json:"boots"`
	// Handover is the last wiring. It is nil until simnet has set the ports.
	Handover *api.Handover `json:"handover,omitempty"`

	rack *Rack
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
	// Agent is Ironic's ramdisk.
	Agent Software = "agent"
	// System is a tenant's, or the resident one that a blank disk starts.
	System Software = "system"
)

// Disk is what a deploy has left since the last wipe.
type Disk struct {
	// Instance is the instance_uuid of that deploy.
	Instance    string          `json:"instance,omitempty"`
	Image       string          `json:"image,omitempty"`
	ConfigDrive json.RawMessage `json:"configDrive,omitempty"`
}

func (d Disk) networkData() []byte {
	var drive struct {
		NetworkData json.RawMessage `json:"network_data"`
	}
	if json.Unmarshal(d.ConfigDrive, &drive) != nil {
		return nil // no drive, or a ready-made image of one
	}
	return drive.NetworkData
}

// Fault is the kind of action that fails on a machine.
type Fault string

// The values of Fault.
const (
	FailNone   Fault = "none"
	FailDeploy Fault = "deploy"
	FailWipe   Fault = "wipe"
	FailPower  Fault = "power"
)

// Faults lists the values of Fault.
var Faults = []Fault{FailDeploy, FailWipe, FailPower, FailNone}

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
	switch fault {
	case FailNone:
		m.Fault, m.BMCLost = "", false
	case FailDeploy, FailWipe, FailPower:
		m.Fault = fault
	default:
		return fmt.Errorf("%q is no fault: use deploy, wipe, power or none", fault)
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

// Run power-cycles the machine into next, or leaves it off if next is empty.
func (m *Machine) Run(by Actor, next Software) error {
	switch {
	case m.BMCLost:
		return ErrBMCLost
	case m.Running == "" && next == "":
		return nil
	case m.Fault == FailPower:
		return errors.New("the BMC refused the power action")
	}
	defer m.save()
	if err := m.powerOff(by); err != nil || next == "" {
		return err
	}
	if next == System && m.rack.Cables != nil {
		if err := m.rack.Cables.PowerOn(m.Name, m.Disk.networkData()); err != nil {
			return err
		}
	}
	m.Running = next
	m.record(by, PowerOn)
	if next == System {
		m.Boots++
		m.record(by, Boot)
		m.rack.leasesChanged(m)
	}
	return nil
}

func (m *Machine) powerOff(by Actor) error {
	if m.Running == "" {
		return nil
	}
	if m.Running == System && m.rack.Cables != nil {
		if err := m.rack.Cables.PowerOff(m.Name); err != nil {
			return err
		}
	}
	m.Running = ""
	m.record(by, PowerOff)
	m.rack.leasesChanged(m)
	return nil
}

// BeginDeploy counts an attempt. From here on the disk may hold the tenant's data.
func (m *Machine) BeginDeploy(by Actor, disk Disk) {
	m.Deploys++
	m.record(by, Deploy)
	m.Disk = disk
	m.save()
}

// CallBack fails if no agent on the machine can reach Ironic.
func (m *Machine) CallBack() error {
	unknown := m.Handover == nil || m.rack.Cables != nil // only simnet tells where the ports are
	reachable := unknown || slices.ContainsFunc(m.Ports, func(p Port) bool { return p.PXE && p.Provisioning })
	if m.Running != Agent || !reachable {
		return errors.New("timeout reached while waiting for callback: the agent is not running on the provisioning network")
	}
	return nil
}

// WriteImage ends a deploy.
func (m *Machine) WriteImage() error {
	switch {
	case strings.Contains(m.Disk.Image, "broken"):
		return fmt.Errorf("error downloading image: download of image %s failed: received status code 404", m.Disk.Image)
	case m.Fault == FailDeploy:
		return errors.New("error writing image to device /dev/sda: input/output error")
	}
	return nil
}

// Erase wipes the disk.
func (m *Machine) Erase(by Actor) error {
	if m.Fault == FailWipe {
		m.record(by, WipeFailed)
		return errors.New("error erasing block device /dev/sda: input/output error")
	}
	m.Wipes++
	m.record(by, Wipe)
	m.Disk = Disk{}
	m.save()
	return nil
}

// Power is On or Off.
func (m *Machine) Power() api.Power {
	if m.Running == "" {
		return api.PowerOff
	}
	return api.PowerOn
}
