package ironicapi

import "github.com/metalbus/metalbus/internal/sim/hardware"

// cleanAutomatically plays a conductor whose own automated_clean is off, and whose
// erase_devices_priority is 0, as Bifrost and Metal3 set it. It names the next step.
func (s *Server) cleanAutomatically(n *row) string {
	if !n.Fields.flag("automated_clean") {
		s.settle(n, available)
		return ""
	}
	n.CleanSteps = []string{"deploy.erase_devices_metadata"}
	return "start cleaning"
}

func (s *Server) startCleaning(n *row) string {
	if err := s.run(n, hardware.Agent); err != nil {
		s.fail(n, cleanFailed, "Failed to prepare node %s for cleaning: %v", n.uuid(), err)
		return ""
	}
	s.remember(n, "clean_steps", n.CleanSteps)
	return "erase"
}

func (s *Server) erase(n *row) string {
	defer s.set(n, record{"clean_step": nil})
	if s.machine(n).CallBack() != nil {
		_ = s.run(n, "") // Ironic tries
		s.fail(n, cleanFailed, "Timeout reached while cleaning the node. Please check if the ramdisk responsible for the cleaning is running on the node. Failed on step {}.")
		return ""
	}
	if err := s.machine(n).Erase(actor(n), n.CleanSteps); err != nil {
		s.fail(n, cleanFailed, "Clean step deploy.erase_devices failed on node %s. %v", n.uuid(), err)
		s.set(n, record{"maintenance": true, "fault": "clean failure"})
		if n.Fields["maintenance_reason"] == nil {
			s.set(n, record{"maintenance_reason": n.Fields["last_error"]})
		}
		return ""
	}
	return "end cleaning"
}

// endCleaning leaves no trace of which steps ran, as Ironic leaves none.
func (s *Server) endCleaning(n *row) string {
	s.remember(n, "clean_steps", nil)
	if err := s.run(n, ""); err != nil {
		s.fail(n, cleanFailed, "Failed to tear down from cleaning for node %s, reason: %v", n.uuid(), err)
		return ""
	}
	kind, state := "Automated", n.Fields.text("target_provision_state")
	if state == manageable {
		kind = "Manual"
	}
	if n.Fields.flag("retired") {
		state = manageable
	}
	s.note(n, "INFO", kind+" Cleaning completed successfully with steps=[]")
	s.settle(n, state)
	return ""
}
