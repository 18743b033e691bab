package ironicapi

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

// realTypes gives the interfaces that each hardware type for real servers takes, the default first.
var realTypes = map[string]map[string][]string{
	"redfish": {"boot": {"ipxe", "redfish-virtual-media"}, "inspect": {"redfish", "agent", "no-inspect"}, "power": {"redfish"}, "management": {"redfish"}},
	"ipmi":    {"boot": {"ipxe"}, "inspect": {"agent", "no-inspect"}, "power": {"ipmitool"}, "management": {"ipmitool"}},
}

func (s *Server) listDrivers(*call) (any, error) {
	var all []record
	for _, name := range []string{hardwareType, "ipmi", "redfish"} {
		all = append(all, record{"name": name, "hosts": []string{conductor}, "type": "dynamic"})
	}
	return record{"drivers": all}, nil
}

func (s *Server) showDriver(c *call) (any, error) {
	name := c.PathValue("name")
	if realTypes[name] == nil && name != hardwareType {
		return nil, refuse(http.StatusNotFound, "Could not find the following driver(s) or hardware type(s): %s.", name)
	}
	shown := record{"name": name, "hosts": []string{conductor}}
	for kind, enabled := range realTypes[name] {
		if c.version >= 30 {
			shown["default_"+kind+"_interface"], shown["enabled_"+kind+"_interfaces"] = enabled[0], enabled
		}
	}
	return shown, nil
}

// fitInterfaces adds to changes the defaults of the node's hardware type, and refuses an interface that it lacks.
func fitInterfaces(before, changes record) error {
	now := func(key string) string {
		if _, changed := changes[key]; changed {
			return changes.text(key)
		}
		return before.text(key)
	}
	for kind, enabled := range realTypes[now("driver")] {
		switch key := kind + "_interface"; {
		case now(key) == "":
			changes[key] = enabled[0]
		case !slices.Contains(enabled, now(key)):
			return invalid("%s interface implementation '%s' is not supported by hardware type %s.", kind, now(key), now("driver"))
		}
	}
	return nil
}

// cutOff reports whether Ironic cannot use the BMC of n's machine m.
func cutOff(n *row, m *hardware.Machine) bool {
	info, protocol := n.Fields.object("driver_info"), "redfish"
	if n.Fields.text("driver") == "ipmi" {
		protocol = "ipmi"
	}
	return m.BMCLost || !m.Accepts(info.text(protocol+"_username"), info.text(protocol+"_password"))
}

// loginError is Ironic's text for a BMC that it cannot read, or empty.
func (s *Server) loginError(n *row) string {
	m, driver, info := s.linked(n), n.Fields.text("driver"), n.Fields.object("driver_info")
	address, _ := url.Parse(info.text("redfish_address"))
	elsewhere := driver == "redfish" && cmp.Or(address, &url.URL{}).Port() != s.opts.BMCPort
	switch {
	case m == nil && driver == hardwareType, m != nil && !elsewhere && !cutOff(n, m):
		return ""
	case driver == "ipmi":
		return "IPMI call failed: power status."
	case m == nil || elsewhere || m.BMCLost:
		return fmt.Sprintf("Redfish connection failed for node %s: %v", n.uuid(), hardware.ErrBMCLost)
	}
	return fmt.Sprintf("Redfish exception occurred. Error: HTTP GET %s%s returned code 401. Extended information: None", address, info.text("redfish_system_id"))
}
