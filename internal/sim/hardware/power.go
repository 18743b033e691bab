package hardware

import (
	"errors"
	"slices"
)

var errRefused = errors.New("the BMC refused the power action")

// Run power-cycles the machine towards next, or leaves it off if next is empty.
func (m *Machine) Run(by Actor, next Software) error {
	switch {
	case m.BMCLost:
		return ErrBMCLost
	case m.Running == "" && next == "":
		return nil
	case m.Fault == FailPower:
		return errRefused
	}
	defer m.save()
	if err := m.powerOff(by, false); err != nil || next == "" {
		return err
	}
	fellThrough := next == Agent && m.Fault == FailPXE
	if next == System || fellThrough {
		next = m.fromDisk(fellThrough)
	}
	if err := m.startCables(next); err != nil {
		return err
	}
	m.Running = next
	m.record(by, PowerOn)
	m.printStart()
	if next == Agent {
		m.AgentBoots++
	}
	if next == System {
		m.Boots++
		for drive := range Drives {
			m.mark(drive, by.owner())
		}
		m.recordAs(&Action{Actor: by, Kind: Boot, Fallthrough: fellThrough})
	}
	m.rack.leasesChanged(m)
	return nil
}

// startCables gives software its network, when packets are real. The agent sends none.
func (m *Machine) startCables(software Software) error {
	switch {
	case m.rack.Cables == nil || software == Agent || software == "":
		return nil
	case software == Firmware:
		return m.rack.Cables.PowerOnFirmware(m.Name)
	}
	return m.rack.Cables.PowerOn(m.Name, m.Disk.networkData())
}

// fromDisk is what starts in place of the ramdisk. A machine without an image
// has a resident system, which stands for one that its tenant boots by itself.
func (m *Machine) fromDisk(fellThrough bool) Software {
	if m.Fault == FailBoot || m.Disk.Damaged || fellThrough && m.Disk.Image == "" {
		return Firmware
	}
	return System
}

// Shutdown presses the power button. The machine stays on if its system ignores that.
func (m *Machine) Shutdown(by Actor) error {
	switch {
	case m.BMCLost:
		return ErrBMCLost
	case m.Running == "" || m.Fault == FailShutdown:
		return nil
	case m.Fault == FailPower:
		return errRefused
	}
	defer m.save()
	return m.powerOff(by, true)
}

func (m *Machine) powerOff(by Actor, graceful bool) error {
	if m.Running == "" {
		return nil
	}
	if m.Running != Agent && m.rack.Cables != nil {
		if err := m.rack.Cables.PowerOff(m.Name); err != nil {
			return err
		}
	}
	m.Running = ""
	m.recordAs(&Action{Actor: by, Kind: PowerOff, Graceful: graceful})
	m.rack.leasesChanged(m)
	return nil
}

// CallBack fails if no agent on the machine can reach Ironic.
func (m *Machine) CallBack() error {
	unknown := m.Handover == nil || m.rack.Cables != nil // only simnet tells where the ports are
	reachable := unknown || slices.ContainsFunc(m.Ports, func(p Port) bool { return p.PXE && p.Provisioning })
	if m.Running != Agent || !reachable {
		return errors.New("the agent is not running on the provisioning network")
	}
	return nil
}
