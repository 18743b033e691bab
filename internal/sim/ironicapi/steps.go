package ironicapi

import (
	"cmp"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

const (
	powerOn  = "power on"
	powerOff = "power off"
)

// step is a stretch of the conductor's work. The node shows state while it
// lasts, and run, which names the next step, is called at its end.
type step struct {
	state string
	// waits is true while the agent works, and the node is not locked.
	waits bool
	stage Stage
	run   func(*Server, *row) (next string)
}

var steps = map[string]step{
	"verify":          {state: verifying, run: (*Server).verify},
	"start deploying": {state: deploying, stage: Deploying, run: (*Server).startDeploying},
	"write image":     {state: deployWait, stage: MidDeploy, waits: true, run: (*Server).writeImage},
	"end deploying":   {state: deploying, run: (*Server).endDeploying},
	"tear down":       {state: deleting, run: (*Server).tearDown},
	"start cleaning":  {state: cleaning, run: (*Server).startCleaning},
	"erase":           {state: cleanWait, stage: MidWipe, waits: true, run: (*Server).erase},
	"end cleaning":    {state: cleaning, run: (*Server).endCleaning},
	powerOn:           {stage: MidPower, run: func(s *Server, n *row) string { return s.switchPower(n, powerOn) }},
	powerOff:          {stage: MidPower, run: func(s *Server, n *row) string { return s.switchPower(n, powerOff) }},
	"reboot":          {stage: MidPower, run: func(s *Server, n *row) string { return s.switchPower(n, "rebooting") }},
}

func powerState(on bool) string {
	if on {
		return powerOn
	}
	return powerOff
}

// run power-cycles n's machine into next, or turns it off.
func (s *Server) run(n *row, next hardware.Software) error {
	if err := s.machine(n).Run(actor(n), next); err != nil {
		return err
	}
	s.set(n, record{"power_state": powerState(next != "")})
	return nil
}

func (s *Server) verify(n *row) string {
	if m := s.linked(n); m != nil && m.BMCLost {
		s.fail(n, enroll, "Failed to get power state for node %s. Error: %v", n.uuid(), hardware.ErrBMCLost)
	} else {
		s.settle(n, manageable)
	}
	return ""
}

func (s *Server) startDeploying(n *row) string {
	if err := s.run(n, hardware.Agent); err != nil {
		return s.failDeploy(n, "Deploy step deploy.deploy failed: "+err.Error())
	}
	return "write image"
}

func (s *Server) writeImage(n *row) string {
	if err := cmp.Or(s.machine(n).CallBack(), s.machine(n).WriteImage()); err != nil {
		return s.failDeploy(n, "Deploy step deploy.write_image failed on node "+n.uuid()+". "+err.Error())
	}
	return "end deploying"
}

func (s *Server) endDeploying(n *row) string {
	var next hardware.Software
	if n.Boot {
		next = hardware.System
	}
	if err := s.run(n, next); err != nil {
		return s.failDeploy(n, "Deploy step deploy.tear_down_agent failed: "+err.Error())
	}
	s.settle(n, active)
	return ""
}

func (s *Server) failDeploy(n *row, cause string) string {
	_ = s.run(n, "") // Ironic tries, and reports the first failure
	s.fail(n, deployFailed, "%s", cause)
	return ""
}

// tearDown gives up the claim even if it fails.
func (s *Server) tearDown(n *row) string {
	err := s.run(n, "")
	s.set(n, record{"instance_uuid": nil, "instance_info": nil, "instance_name": nil})
	if err != nil {
		s.fail(n, errored, "Failed to tear down: %v", err)
		return ""
	}
	return "start cleaning"
}

// startCleaning plays a conductor whose own automated_clean is off.
func (s *Server) startCleaning(n *row) string {
	if n.Fields["target_provision_state"] == available && !n.Fields.flag("automated_clean") {
		s.settle(n, afterCleaning(n))
		return ""
	}
	if err := s.run(n, hardware.Agent); err != nil {
		s.fail(n, cleanFailed, "Failed to prepare node %s for cleaning: %v", n.uuid(), err)
		return ""
	}
	return "erase"
}

func (s *Server) erase(n *row) string {
	if err := s.machine(n).CallBack(); err != nil {
		s.fail(n, cleanFailed, "Timeout reached while cleaning the node: %v", err)
		return ""
	}
	if err := s.machine(n).Erase(actor(n)); err != nil {
		s.fail(n, cleanFailed, "Agent returned error for clean step erase_devices on node %s: %v", n.uuid(), err)
		s.set(n, record{"maintenance": true, "fault": "clean failure", "maintenance_reason": n.Fields["last_error"]})
		return ""
	}
	return "end cleaning"
}

func (s *Server) endCleaning(n *row) string {
	if err := s.run(n, ""); err != nil {
		s.fail(n, cleanFailed, "Failed to tear down from cleaning for node %s, reason: %v", n.uuid(), err)
	} else {
		s.settle(n, afterCleaning(n))
	}
	return ""
}

func afterCleaning(n *row) string {
	if n.Fields.flag("retired") {
		return manageable
	}
	return n.Fields.text("target_provision_state")
}

func (s *Server) switchPower(n *row, action string) string {
	next := hardware.System
	switch m := s.linked(n); {
	case action == powerOff:
		next = ""
	case action == powerOn && m != nil && !m.BMCLost && m.Running != "":
		s.set(n, record{"power_state": powerOn, "target_power_state": nil})
		return ""
	case n.state() == deployWait:
		next = hardware.Agent
	}
	if err := s.run(n, next); err != nil {
		s.complain(n, "Failed to change power state to '%s' by '%s': %v", n.Fields["target_power_state"], action, err)
	}
	s.set(n, record{"target_power_state": nil})
	return ""
}
