package ironicapi

import (
	"fmt"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

const (
	adopting    = "adopting"
	adoptFailed = "adopt failed"
)

func (s *Server) adopt(_ *call, n *row, _ record) error {
	s.begin(n, "take over", active)
	return nil
}

// takeOver touches neither power nor disks. It prepares the node as a deploy does, and so can fail like one.
func (s *Server) takeOver(n *row) string {
	if m := s.linked(n); m != nil && (m.BMCLost || m.Fault == hardware.FailDeploy) {
		s.fail(n, adoptFailed, "Error while attempting to adopt node %s: its boot could not be prepared.", n.uuid())
		s.set(n, record{"power_state": nil, "target_provision_state": active})
	} else {
		s.settle(n, active)
	}
	return ""
}

// Occupy leaves m's node as another user's deploy would. Call it inside store.DB.Update.
func (s *Server) Occupy(m *hardware.Machine) error {
	n := s.nodeOf[m]
	if n == nil || n.state() != available || n.Fields.text("instance_uuid") != "" || len(n.Steps) > 0 {
		return fmt.Errorf("%s is not free in Ironic", m.Name)
	}
	instance := uuid.NewString()
	if err := m.Occupy(instance); err != nil {
		return err
	}
	s.set(n, record{"instance_uuid": instance, "instance_info": map[string]any{"image_source": "http://127.0.0.1:9/other.qcow2"}, "power_state": powerOn})
	s.remember(n, "agent_cached_deploy_steps_refreshed", s.now())
	s.settle(n, active)
	return nil
}
