// Package enrol describes the simulated machines as Ironic nodes, and enrols
// them in a real Ironic.
package enrol

import (
	"fmt"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/redfish"
)

// RackKey is the key in a node's extra that names its rack.
const RackKey = "simulated_rack"

// cabinetSize is how many hosts share a value of the label metalbus.io/rack.
const cabinetSize = 40

type object = map[string]any

// Rack is what all of a rack's nodes share.
type Rack struct {
	ID uuid.UUID
	// BMC is the URL of its Redfish service.
	BMC string
}

// NodeID is the UUID of a host's node, in any Ironic.
func (r Rack) NodeID(host string) string { return uuid.NewSHA1(r.ID, []byte(host)).String() }

// Suffix ends the names of nodes whose plain name another rack has.
func (r Rack) Suffix() string { return "-" + r.ID.String()[:8] }

// Node is the body that creates m's node.
func (r Rack) Node(m *hardware.Machine) map[string]any {
	return object{
		"uuid": r.NodeID(m.Name), "name": m.Name, "driver": "fake-hardware", "resource_class": hardware.ResourceClass,
		"power_interface": "redfish", "management_interface": "redfish",
		"driver_info": object{"redfish_address": r.BMC, "redfish_system_id": redfish.SystemPath(m.Name), "redfish_verify_ca": false},
		"extra":       object{RackKey: r.ID.String()},
		"properties":  object{"rack": fmt.Sprintf("rack-%d", (m.Number-1)/cabinetSize+1)},
	}
}

// Ports are the bodies that create m's ports. Their names start with the
// node's, because Ironic wants them unique across nodes.
func (r Rack) Ports(m *hardware.Machine, nodeName string) []map[string]any {
	var ports []object
	for _, p := range m.Ports {
		ports = append(ports, object{
			"uuid": r.NodeID(m.Name + "/" + p.Name), "node_uuid": r.NodeID(m.Name),
			"name": nodeName + "-" + p.Name, "address": p.MAC, "pxe_enabled": p.PXE,
			"local_link_connection": object{"switch_id": cabling.SwitchID, "switch_info": cabling.SwitchName, "port_id": p.SwitchPort},
		})
	}
	return ports
}
