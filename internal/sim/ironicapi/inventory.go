package ironicapi

import (
	"encoding/hex"
	"fmt"
	"maps"
	"net"
	"net/http"

	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

// inspected ends an inspection. What it has found stays until the next, whatever becomes of the machine.
func (s *Server) inspected(n *row) {
	if m := s.linked(n); m != nil {
		n.Found = hardware.PartStates{}
		maps.Copy(n.Found, m.Parts)
	}
	n.Fields["inspection_finished_at"] = s.now()
	s.nodes.save(n)
}

// inventory is as an agent with the collectors default, pci-devices and lldp leaves it.
func (s *Server) inventory(_ *call, n *row) (any, error) {
	m := s.linked(n)
	if m == nil || n.Found == nil && n.Fields["inspection_finished_at"] == nil {
		return nil, refuse(http.StatusNotFound, "Node inventory record for node %s could not be found.", n.uuid())
	}
	disks, ports, lldp := []record{}, []record{}, record{}
	for i, disk := range n.Found.Fitted("disk") {
		disks = append(disks, record{
			"name": fmt.Sprintf("/dev/sd%c", 'a'+i), "size": hardware.DriveSize, "serial": hardware.DriveOf(disk), "wwn": nil, "model": "SSD", "rotational": false,
		})
	}
	switchID, _ := net.ParseMAC(cabling.SwitchID)
	field := func(kind int, value string) []any { return []any{kind, hex.EncodeToString([]byte(value))} }
	for _, p := range m.Ports {
		ports = append(ports, record{"name": p.Name, "mac_address": p.MAC, "speed_mbps": 25000, "lldp": nil})
		lldp[p.Name] = []any{field(1, "\x04"+string(switchID)), field(2, "\x05"+p.SwitchPort), field(3, "\x00\x78"), field(5, cabling.SwitchName), field(0, "")}
	}
	cards := []record{{"vendor_id": "1a03", "product_id": "2000", "class": "030000", "bus": "0000:02:00.0"}}
	for range n.Found.Fitted("gpu") {
		cards = append(cards, record{"vendor_id": "10de", "product_id": "27b8", "class": "030200", "bus": "0000:3b:00.0"})
	}
	return record{
		"inventory": record{
			"system_vendor": record{
				"manufacturer": hardware.Vendor, "product_name": hardware.Model, "serial_number": m.Serial(),
				"firmware": record{"vendor": hardware.Vendor, "version": hardware.FirmwareVersion, "build_date": "01/01/2026"},
			},
			"cpu":    record{"model_name": hardware.CPUModel, "architecture": "x86_64", "count": hardware.Threads, "socket_count": 1},
			"memory": record{"physical_mb": len(n.Found.Fitted("dimm")) * hardware.ModuleMiB},
			"disks":  disks, "interfaces": ports,
		},
		"plugin_data": record{"pci_devices": cards, "lldp_raw": lldp},
	}, nil
}
