package ironicapi

import (
	"slices"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

const (
	inspecting    = "inspecting"
	inspectWait   = "inspect wait"
	inspectFailed = "inspect failed"
)

func (s *Server) inspect(_ *call, n *row, _ record) error {
	if n.Fields.text("inspect_interface") == "no-inspect" {
		return invalid("Driver %s does not support inspect (disabled or not implemented).", n.Fields.text("driver"))
	}
	s.begin(n, "start inspecting", manageable)
	s.set(n, record{"inspection_started_at": s.now(), "inspection_finished_at": nil})
	return nil
}

func (s *Server) startInspecting(n *row) string {
	m := s.linked(n)
	if m == nil || n.Fields.text("inspect_interface") == "redfish" {
		return "end inspecting"
	}
	if n.Fields.text("driver") == "redfish" {
		s.addPorts(n, m.Ports) // those that the BMC lists
	}
	if err := s.run(n, hardware.Agent); err != nil {
		s.fail(n, inspectFailed, "unable to start inspection: %v", err)
		return ""
	}
	return "take inventory"
}

// addPorts passes over an address that any node has.
func (s *Server) addPorts(n *row, ports []hardware.Port) {
	for _, p := range ports {
		_, _ = s.ports.insert(record{"node_uuid": n.uuid(), "address": p.MAC}, s.now())
	}
}

// takeInventory plays the agent's report. Ironic finds the node by the machine's
// addresses, and waits in vain if two nodes have some.
func (s *Server) takeInventory(n *row) string {
	m := s.linked(n)
	if m == nil || m.CallBack() != nil || slices.ContainsFunc(m.Ports, func(p hardware.Port) bool {
		port := s.ports.by("address", p.MAC)
		return port != nil && port.Fields.text("node_uuid") != n.uuid()
	}) {
		s.fail(n, inspectFailed, "timeout reached while inspecting the node")
		return ""
	}
	// Only a network boot tells which port it came over.
	byNetwork := n.Fields.text("boot_interface") != "redfish-virtual-media"
	for _, port := range s.ports.ofNode[n.uuid()] {
		booted := slices.ContainsFunc(m.Ports, func(p hardware.Port) bool { return p.PXE && p.MAC == port.Fields.text("address") })
		s.ports.set(port, record{"pxe_enabled": booted && byNetwork}, s.now())
	}
	if err := s.run(n, ""); err != nil {
		s.fail(n, inspectFailed, "Inspection clean up failed: unable to power off the node: %v", err)
		return ""
	}
	return "end inspecting"
}

func (s *Server) endInspecting(n *row) string {
	s.inspected(n)
	s.settle(n, manageable)
	return ""
}

func (s *Server) abortInspection(c *call, n *row) error {
	if c.version < 41 {
		return wrongState("abort", n)
	}
	n.Steps = nil
	_ = s.run(n, "") // Ironic tries
	s.fail(n, inspectFailed, "Inspection was aborted by request.")
	return nil
}
