package ironicapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

func (s *Server) onNode(handle func(*call, *row) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		n, err := s.nodes.find(c.PathValue("node"), c.version)
		if err != nil {
			return nil, err
		}
		return handle(c, n)
	}
}

func (s *Server) set(n *row, changes record) { s.nodes.set(n, changes, s.now()) }

func (s *Server) createNode(c *call) (any, error) {
	fields, err := s.nodes.newFields(c)
	if err != nil {
		return nil, err
	}
	if err := fitInterfaces(nil, fields); err != nil {
		return nil, err
	}
	fields["provision_state"] = enroll
	if c.version < 11 {
		fields["provision_state"] = available
	}
	n, err := s.nodes.insert(fields, s.now())
	if err != nil {
		return nil, err
	}
	s.link(n)
	return s.nodes.render(c, n, nil), nil
}

// Enrol adds a node that is available at once, and its ports. Call it inside
// store.DB.Update.
func (s *Server) Enrol(node map[string]any, ports []map[string]any) error {
	node["provision_state"], node["provision_updated_at"] = available, s.now()
	n, err := s.nodes.insert(node, s.now())
	if err != nil {
		return err
	}
	s.inspected(n)
	for _, port := range ports {
		port["node_uuid"] = n.uuid()
		if _, err := s.ports.insert(port, s.now()); err != nil {
			return err
		}
	}
	s.link(n)
	s.observe(n)
	return nil
}

func (s *Server) patchNode(c *call, n *row) (any, error) {
	p, err := s.nodes.decodePatch(c)
	if err != nil {
		return nil, err
	}
	rescuesClaim := n.Fields.flag("maintenance") && slices.Equal(p.keys, []string{"instance_uuid"}) && p.operations[0].Kind() == "remove"
	if !rescuesClaim && slices.Contains([]string{deploying, deployWait, deleting, rescuing, rescueWait, unrescuing, cleaning, cleanWait}, n.state()) {
		return nil, conflict("Node %s can not be updated while a state transition is in progress.", c.PathValue("node"))
	}
	changes, err := s.nodes.changes(n, p)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(fitInterfaces(n.Fields, changes), checkNodeChanges(n, changes)); err != nil {
		return nil, err
	}
	if err := s.nodes.checkUnique(changes, n); err != nil {
		return nil, err
	}
	for flag, reasons := range map[string][]string{
		"maintenance": {"maintenance_reason", "fault"}, "protected": {"protected_reason"}, "retired": {"retired_reason"},
	} {
		if _, changed := changes[flag]; changed && !changes.flag(flag) {
			for _, reason := range reasons {
				changes[reason] = nil
			}
		}
	}
	if name := changes.object("instance_info").text("display_name"); name != "" && n.Fields["instance_name"] == nil {
		changes["instance_name"] = name
	}
	if len(changes) > 0 {
		s.unlink(n)
		s.set(n, changes)
		s.link(n)
	}
	answer := s.nodes.render(c, n, nil)
	s.observe(n)
	return answer, nil
}

// checkNodeChanges makes the conductor's checks, in its order.
func checkNodeChanges(n *row, changes record) error {
	idle := slices.Contains([]string{enroll, manageable, available}, n.state())
	_, setsProtected := changes["protected"]
	_, setsClass := changes["resource_class"]
	switch {
	case changes.flag("protected") && n.state() != active && n.state() != rescued:
		return conflict("Node %s can only be made protected in provision states 'active' or 'rescue', the current state is '%s'", n.uuid(), n.state())
	case changes["protected_reason"] != nil && !setsProtected && !n.Fields.flag("protected"):
		return invalid("The protected_reason field can only be set when protected is True")
	case changes.flag("retired") && n.state() == available:
		return conflict("Node %s can not have the 'retired' flag set in provision state 'available'", n.uuid())
	case setsClass && !idle && n.Fields["resource_class"] != nil:
		return conflict("Node %s can not have resource_class updated unless it is in one of allowed states. Current state is '%s'.", n.uuid(), n.state())
	}
	for key := range changes {
		if strings.HasSuffix(key, "_interface") && !idle && !n.Fields.flag("maintenance") {
			return conflict("Node %s can not have %s updated unless it is in one of allowed states or in maintenance mode. Current state is '%s'.", n.uuid(), key, n.state())
		}
	}
	if err := checkUnlocked(n); err != nil {
		return err
	}
	if changes["instance_uuid"] != nil && n.Fields["instance_uuid"] != nil {
		return associated(n)
	}
	return nil
}

func (s *Server) deleteNode(_ *call, n *row) (any, error) {
	if err := checkUnlocked(n); err != nil {
		return nil, err
	}
	switch inService := !n.Fields.flag("maintenance"); {
	case inService && n.Fields["instance_uuid"] != nil:
		return nil, associated(n)
	case n.Fields.flag("protected"):
		return nil, protected(n)
	case inService && !slices.Contains([]string{enroll, manageable, available}, n.state()):
		return nil, refuse(http.StatusConflict, `Can not delete node "%s" while it is in provision state "%s". Set the node into maintenance mode`, n.uuid(), n.state())
	}
	s.dropNode(n)
	return nil, nil
}

func (s *Server) dropNode(n *row) {
	for _, t := range []*table{s.ports, s.portgroups} {
		for _, r := range slices.Clone(t.ofNode[n.uuid()]) {
			t.remove(r)
		}
	}
	n.Steps, n.stepTimer, n.syncTimer = nil, nil, nil
	s.stopConsole(n)
	s.unlink(n)
	s.nodes.remove(n)
}

func (s *Server) setMaintenance(c *call, n *row) (any, error) {
	args, err := c.arguments("reason")
	if err != nil {
		return nil, err
	}
	if err := checkUnlocked(n); err != nil {
		return nil, err
	}
	s.set(n, record{"maintenance": true, "maintenance_reason": args["reason"]})
	return nil, nil
}

func (s *Server) endMaintenance(_ *call, n *row) (any, error) {
	if err := checkUnlocked(n); err != nil {
		return nil, err
	}
	s.set(n, inService())
	s.observe(n)
	return nil, nil
}

func inService() record { return record{"maintenance": nil, "maintenance_reason": nil, "fault": nil} }
