package ironicapi

import (
	"net/http"
	"strings"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

// The provision states of a rescue.
const (
	rescuing       = "rescuing"
	rescueWait     = "rescue wait"
	rescued        = "rescue"
	rescueFailed   = "rescue failed"
	unrescuing     = "unrescuing"
	unrescueFailed = "unrescue failed"
)

// MidRescue rests in rescue wait.
const MidRescue Stage = "rescue"

// rescueProblem is what Ironic's validation of the rescue interface says.
func rescueProblem(n *row, password string) string {
	switch {
	case n.Fields["rescue_interface"] == "no-rescue":
		return "Driver " + hardwareType + " does not support rescue (disabled or not implemented)."
	case strings.TrimSpace(password) == "":
		return "Node " + n.uuid() + " is missing 'instance_info/rescue_password'. It is required for rescuing node."
	}
	return ""
}

// validate plays only the rescue interface.
func (s *Server) validate(_ *call, n *row) (any, error) {
	return record{"rescue": record{"result": false, "reason": rescueProblem(n, "")}}, nil
}

func (s *Server) rescue(_ *call, n *row, args record) error {
	if n.Fields.flag("maintenance") {
		return invalid("The rescuing operation can't be performed on node %s because it's in maintenance mode.", n.uuid())
	}
	if problem := rescueProblem(n, args.text("rescue_password")); problem != "" {
		return refuse(http.StatusInternalServerError, "Failed to rescue instance %s for node %s: Validation failed: %s", n.Fields["instance_uuid"], n.uuid(), problem)
	}
	s.begin(n, "start rescuing", rescued)
	return nil
}

func (s *Server) unrescue(_ *call, n *row, _ record) error {
	if n.Fields.flag("maintenance") {
		return invalid("The unrescuing operation can't be performed on node %s because it's in maintenance mode.", n.uuid())
	}
	s.begin(n, "unrescue", active)
	return nil
}

func (s *Server) startRescuing(n *row) string {
	if err := s.run(n, hardware.Agent); err != nil {
		s.fail(n, rescueFailed, "Failed to rescue: %v", err)
		return ""
	}
	return "finish rescuing"
}

func (s *Server) finishRescuing(n *row) string {
	if m := s.linked(n); m != nil && m.FinishRescue(n.Fields.object("instance_info").text("kernel_append_params")) != nil {
		_ = s.run(n, "") // Ironic tries
		s.fail(n, rescueFailed, "Timeout reached while waiting for rescue ramdisk callback for node")
	} else {
		s.settle(n, rescued)
	}
	return ""
}

// bootDisk powers the host on, wherever its ports are.
func (s *Server) bootDisk(n *row) string {
	if err := s.run(n, hardware.System); err != nil {
		s.fail(n, unrescueFailed, "Failed to unrescue: %v", err)
	} else {
		s.settle(n, active)
	}
	return ""
}
