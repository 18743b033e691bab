package ironicapi

import (
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

const (
	powerOn      = "power on"
	powerOff     = "power off"
	softPowerOff = "soft power off"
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
	"verify":           {state: verifying, run: (*Server).verify},
	"take over":        {state: adopting, run: (*Server).takeOver},
	"start deploying":  {state: deploying, stage: Deploying, run: (*Server).startDeploying},
	"write image":      {state: deployWait, stage: MidDeploy, waits: true, run: (*Server).writeImage},
	"end deploying":    {state: deploying, run: (*Server).endDeploying},
	"start inspecting": {state: inspecting, run: (*Server).startInspecting},
	"take inventory":   {state: inspectWait, stage: MidInspection, waits: true, run: (*Server).takeInventory},
	"end inspecting":   {state: inspecting, run: (*Server).endInspecting},
	"tear down":        {state: deleting, run: (*Server).tearDown},
	"start cleaning":   {state: cleaning, run: (*Server).startCleaning},
	"erase":            {state: cleanWait, stage: MidWipe, waits: true, run: (*Server).erase},
	"end cleaning":     {state: cleaning, run: (*Server).endCleaning},
	"start rescuing":   {state: rescuing, run: (*Server).startRescuing},
	"finish rescuing":  {state: rescueWait, stage: MidRescue, waits: true, run: (*Server).finishRescuing},
	"unrescue":         {state: unrescuing, run: (*Server).bootDisk},
	powerOn:            {stage: MidPower, run: func(s *Server, n *row) string { return s.switchPower(n, powerOn) }},
	powerOff:           {stage: MidPower, run: func(s *Server, n *row) string { return s.switchPower(n, powerOff) }},
	softPowerOff:       {stage: MidPower, run: (*Server).shutDown},
	"reboot":           {stage: MidPower, run: func(s *Server, n *row) string { return s.switchPower(n, "rebooting") }},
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
	s.remember(n, "agent_url", nil)
	return nil
}

func (s *Server) verify(n *row) string {
	if text := s.loginError(n); text != "" {
		s.fail(n, enroll, "Failed to get power state for node %s. Error: %s", n.uuid(), text)
	} else {
		s.settle(n, manageable)
	}
	return ""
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

func (s *Server) shutDown(n *row) string {
	if err := s.machine(n).Shutdown(actor(n)); err != nil {
		s.complain(n, "Failed to change power state to 'power off' by 'soft power off': %v", err)
	} else if m := s.linked(n); m != nil && m.Running != "" {
		s.complain(n, "Failed to change power state to 'power off' by 'soft power off': Failed to set node power state to power off.")
	} else {
		s.set(n, record{"power_state": powerOff})
	}
	s.set(n, record{"target_power_state": nil})
	return ""
}

// remember sets or, with nil, removes a key of the node's driver_internal_info.
func (s *Server) remember(n *row, key string, value any) {
	if info := n.Fields.object("driver_internal_info"); value != nil || info[key] != nil {
		s.set(n, record{"driver_internal_info": info.with(key, value)})
	}
}

// callsBack plays the agent's first heartbeat. After a failed network boot there
// is none, and the node waits for as long as its caller lets it.
func (s *Server) callsBack(n *row) bool {
	m := s.linked(n)
	switch {
	case m != nil && m.Fault == hardware.FailPXE && m.Running != hardware.Agent:
		return false
	case m == nil || m.CallBack() != nil || n.state() == inspectWait:
		return true
	}
	s.remember(n, "agent_url", "https://"+m.Name+":9999")
	if n.state() == cleanWait {
		s.remember(n, "agent_cached_clean_steps_refreshed", s.now())
		s.set(n, record{"clean_step": map[string]any{"interface": "deploy", "step": "erase_devices"}})
	} else if n.state() == deployWait {
		s.remember(n, "agent_cached_deploy_steps_refreshed", s.now())
	}
	return true
}
