package ironicapi

import "slices"

// checkParents checks the node and port group that a port, or a port group, names.
func (s *Server) checkParents(fields record) error {
	n := s.nodes.by("uuid", fields.text("node_uuid"))
	if n == nil {
		return invalid("Node %s could not be found.", fields.text("node_uuid"))
	}
	if id := fields.text("portgroup_uuid"); id != "" {
		group := s.portgroups.by("uuid", id)
		if group == nil {
			return invalid("Portgroup %s could not be found.", id)
		}
		if group.Fields.text("node_uuid") != n.uuid() {
			return invalid("Port can not be added to a portgroup belonging to a different node.")
		}
	}
	return checkUnlocked(n)
}

func (s *Server) portCreator(t *table) func(*call) (any, error) {
	return func(c *call) (any, error) {
		fields, err := t.newFields(c)
		if err != nil {
			return nil, err
		}
		if err := s.checkParents(fields); err != nil {
			return nil, err
		}
		r, err := t.insert(fields, s.now())
		if err != nil {
			return nil, err
		}
		return t.render(c, r, nil), nil
	}
}

func (s *Server) portPatcher(t *table) func(*call) (any, error) {
	return func(c *call) (any, error) {
		p, err := t.decodePatch(c)
		if err != nil {
			return nil, err
		}
		r, err := t.find(c.PathValue("id"), c.version)
		if err != nil {
			return nil, err
		}
		changes, err := t.changes(r, p)
		if err != nil {
			return nil, err
		}
		n, after := s.nodes.by("uuid", r.Fields.text("node_uuid")), r.Fields
		for key, value := range changes {
			after = after.with(key, value)
			recables := slices.Contains([]string{"portgroup_uuid", "pxe_enabled", "local_link_connection", "physical_network"}, key)
			if recables && n.state() != enroll && n.state() != manageable && !n.Fields.flag("maintenance") {
				return nil, conflict("Port %s can not have any connectivity attributes updated unless node %s is in a enroll, inspecting, inspect wait, manageable state or in maintenance mode.", r.uuid(), n.uuid())
			}
		}
		if err := s.checkParents(after); err != nil {
			return nil, err
		}
		if err := t.checkUnique(changes, r); err != nil {
			return nil, err
		}
		t.set(r, changes, s.now())
		return t.render(c, r, nil), nil
	}
}

func (s *Server) portDeleter(t *table) func(*call) (any, error) {
	return func(c *call) (any, error) {
		r, err := t.find(c.PathValue("id"), c.version)
		if err != nil {
			return nil, err
		}
		if err := s.checkParents(r.Fields); err != nil {
			return nil, err
		}
		member := func(port *row) bool { return port.Fields.text("portgroup_uuid") == r.uuid() }
		if slices.ContainsFunc(s.ports.ofNode[r.Fields.text("node_uuid")], member) {
			return nil, invalid("Cannot complete the requested action because portgroup %s contains ports.", r.uuid())
		}
		t.remove(r)
		return nil, nil
	}
}
