package ironicapi

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

func (s *Server) startDeploying(n *row) string {
	if err := s.prepare(n); err != "" {
		return s.failDeploy(n, "Failed to prepare to deploy: "+err)
	}
	s.note(n, "INFO", "Starting deployment with steps=[]")
	s.machine(n).BeginDeploy(actor(n))
	if err := s.run(n, hardware.Agent); err != nil {
		return s.failDeploy(n, "Deploy step deploy.deploy failed: Redfish exception occurred. Error: "+err.Error())
	}
	return "write image"
}

// prepare is what the conductor does before it boots the agent. It cuts the
// power first, and only then looks for the image.
func (s *Server) prepare(n *row) (refusal string) {
	if !n.Fields.flag("disable_power_off") {
		if err := s.run(n, ""); err != nil {
			return "Redfish exception occurred. Error: " + err.Error()
		}
	}
	info := n.Fields.object("instance_info")
	switch image := info.text("image_source"); {
	case strings.Contains(image, "broken"):
		return fmt.Sprintf("Validation of image href %s failed, reason: Got HTTP code 404 instead of 200 in response to HEAD request.", image)
	case info["image_type"] == "partition" && info["root_gb"] == nil:
		return "Some parameters were missing in node's instance_info. Missing are: ['root_gb']"
	}
	return ""
}

func (s *Server) writeImage(n *row) string {
	if s.machine(n).CallBack() != nil {
		return s.failDeploy(n, "Timeout reached while waiting for callback for node "+n.uuid())
	}
	info := n.Fields.object("instance_info")
	w := hardware.Write{
		Disk:   hardware.Disk{Instance: n.Fields.text("instance_uuid"), Image: info.text("image_source")},
		Format: info.text("image_disk_format"),
	}
	if drive := info["configdrive"]; drive != nil {
		w.ConfigDrive, _ = json.Marshal(drive) // it came from JSON
	}
	w.Drive = hintedDrive(n)
	if info["image_download_source"] == "local" {
		w.Format = "raw" // the conductor has checked and converted it
	} else {
		w.Renamed = strings.Contains(w.Image, "redirect") && strings.Contains(info.text("image_checksum"), "://")
	}
	if err := s.machine(n).WriteImage(actor(n), w); err != nil {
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
	// Ironic does not record that the agent has powered off by itself, so its
	// next sync starts the host.
	if forced, _ := parseBool(n.Fields.object("driver_info")["deploy_forces_oob_reboot"]); forced != true && s.linked(n) != nil {
		s.set(n, record{"power_state": powerOn})
	}
	s.settle(n, active)
	return ""
}

// failDeploy leaves the power as it is.
func (s *Server) failDeploy(n *row, cause string) string {
	s.remember(n, "agent_url", nil)
	s.fail(n, deployFailed, "%s", cause)
	return ""
}

// tearDown gives up the claim even if it fails.
func (s *Server) tearDown(n *row) string {
	s.stopConsole(n)
	err := s.run(n, "")
	s.set(n, record{"instance_uuid": nil, "instance_info": nil, "instance_name": nil})
	if err != nil {
		s.fail(n, errored, "Failed to tear down: %v", err)
		return ""
	}
	return s.cleanAutomatically(n)
}
