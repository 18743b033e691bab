package ironicapi

import (
	"fmt"
	"path"
	"time"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

// syncDelay is how long last_error lasts, and power that was changed at the BMC.
const syncDelay = 30 * time.Second

const powerFailure = "power failure"

// machine is the hardware behind a node.
type machine interface {
	Run(hardware.Actor, hardware.Software) error
	Shutdown(hardware.Actor) error
	BeginDeploy(hardware.Actor)
	CallBack() error
	WriteImage(hardware.Actor, hardware.Write) error
	Erase(hardware.Actor, []string) error
}

// noMachine stands behind a plain fake-hardware node: everything succeeds.
type noMachine struct{}

func (noMachine) Run(hardware.Actor, hardware.Software) error     { return nil }
func (noMachine) Shutdown(hardware.Actor) error                   { return nil }
func (noMachine) BeginDeploy(hardware.Actor)                      {}
func (noMachine) CallBack() error                                 { return nil }
func (noMachine) WriteImage(hardware.Actor, hardware.Write) error { return nil }
func (noMachine) Erase(hardware.Actor, []string) error            { return nil }

func (s *Server) machine(n *row) machine {
	if m := s.linked(n); m != nil {
		return m
	}
	return noMachine{}
}

func systemID(n *row) string {
	return path.Base(n.Fields.object("driver_info").text("redfish_system_id"))
}

// linked gives the machine that n's redfish_system_id or ipmi_port names, or nil.
func (s *Server) linked(n *row) *hardware.Machine {
	if n.Fields.text("driver") == "ipmi" {
		return s.opts.Rack.AtIPMIPort(fmt.Sprint(n.Fields.object("driver_info")["ipmi_port"]))
	}
	m, _ := s.opts.Rack.Machine(systemID(n))
	return m
}

func (s *Server) link(n *row) {
	if m := s.linked(n); m != nil {
		s.nodeOf[m] = n
		// A machine has an agent, unless its node says otherwise.
		if n.Fields["deploy_interface"] == nil {
			n.Fields["deploy_interface"] = "direct"
		}
		if n.Fields["console_interface"] == nil {
			n.Fields["console_interface"] = serialConsole
		}
	}
}

func (s *Server) unlink(n *row) {
	if m := s.linked(n); s.nodeOf[m] == n {
		delete(s.nodeOf, m)
	}
}

func actor(n *row) hardware.Actor {
	return hardware.Actor{Instance: n.Fields.text("instance_uuid"), Extra: n.Fields.object("extra")}
}

func (s *Server) machineChanged(m *hardware.Machine) {
	if n := s.nodeOf[m]; n != nil {
		s.observe(n)
	}
}

// observe is the part of Ironic's power sync that reads the BMC. It runs
// whenever its result may differ, so an idle rack costs nothing. It reports
// whether the BMC was read.
func (s *Server) observe(n *row) bool {
	if len(n.Steps) > 0 || n.state() == enroll {
		return false
	}
	m := s.linked(n)
	if m != nil && !cutOff(n, m) && n.Fields["fault"] == powerFailure {
		s.set(n, inService())
	}
	switch {
	case n.Fields.flag("maintenance"):
		return false
	case m != nil && cutOff(n, m):
		cause := "During sync_power_state, max retries exceeded for node " + n.uuid() + ". Switching node to maintenance mode. Error: " + hardware.ErrBMCLost.Error()
		s.set(n, record{"maintenance": true, "fault": powerFailure, "maintenance_reason": cause, "last_error": cause, "power_state": nil})
		return false
	case m != nil:
		s.copyFromBMC(n, m)
	}
	if n.Fields["last_error"] != nil {
		s.syncLater(n)
	}
	return true
}

func (s *Server) copyFromBMC(n *row, m *hardware.Machine) {
	if m.Health != n.Fields.text("health") {
		var health any
		if m.Health != "" {
			health = m.Health
		}
		s.set(n, record{"health": health})
	}
	switch power := powerState(m.Running != ""); n.Fields["power_state"] {
	case nil:
		s.set(n, record{"power_state": power})
	case power:
	default:
		s.syncLater(n)
	}
}

func (s *Server) syncLater(n *row) {
	if n.syncTimer == nil {
		n.SyncDue = true
		s.nodes.save(n)
		s.after(syncDelay, &n.syncTimer, func() { s.sync(n) })
	}
}

// sync clears last_error, and forces the power back to what Ironic recorded.
func (s *Server) sync(n *row) {
	if s.observe(n) {
		if n.Fields["last_error"] != nil {
			s.set(n, record{"last_error": nil})
		}
		if m := s.linked(n); m != nil && n.Fields["power_state"] != powerState(m.Running != "") {
			s.switchPower(n, n.Fields.text("power_state"))
		}
	}
	n.SyncDue, n.syncTimer = false, nil
	s.nodes.save(n)
}

// Sync runs now the power syncs that are due later. Call it inside store.DB.Update.
func (s *Server) Sync() {
	for _, n := range s.nodes.rows {
		if n.SyncDue {
			s.sync(n)
		}
	}
}
