package redfish

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

func chassisPath(host string) string { return root + "/Chassis/" + host }

func link(path string) object { return object{"@odata.id": path} }

// parts gives every resource that tells what a machine is made of, by path.
func parts(m *hardware.Machine) map[string]object {
	system, chassis, all := SystemPath(m.Name), chassisPath(m.Name), map[string]object{}
	// An empty slot is listed too, as real BMCs do.
	slots := func(kind string, more func(part string) object) (list []object) {
		for _, part := range hardware.Parts {
			if !strings.HasPrefix(part, kind+"-") {
				continue
			}
			o := object{"Id": part, "Name": part, "Status": object{"State": "Absent", "Health": nil}}
			if m.Parts[part] != hardware.PartMissing {
				o["Status"] = object{"State": "Enabled", "Health": cmp.Or(m.Parts[part], hardware.PartOK)}
				maps.Copy(o, more(part))
			}
			list = append(list, o)
		}
		return list
	}
	collect := func(path string, members ...object) []object {
		links := []object{}
		for _, member := range members {
			at := path + "/" + member["Id"].(string)
			all[at], links = member, append(links, link(at))
		}
		all[path] = object{"Members": links, "Members@odata.count": len(links)}
		return links
	}
	plain := func(string) object { return nil }

	cpu := object{"Id": "cpu-1", "Name": "cpu-1", "ProcessorType": "CPU", "Model": hardware.CPUModel, "InstructionSet": "x86-64", "TotalThreads": hardware.Threads}
	gpus := slots("gpu", func(string) object { return object{"ProcessorType": "GPU", "Manufacturer": "NVIDIA", "Model": "L4"} })
	collect(system+"/Processors", slices.Concat([]object{cpu}, gpus)...)
	collect(system+"/Memory", slots("dimm", func(string) object { return object{"CapacityMiB": hardware.ModuleMiB} })...)
	drives := collect(system+"/Storage/1/Drives", slots("disk", func(disk string) object {
		return object{"SerialNumber": hardware.DriveOf(disk), "Model": "SSD", "MediaType": "SSD", "CapacityBytes": hardware.DriveSize}
	})...)
	collect(system+"/Storage", object{"Id": "1", "Name": "Storage", "Drives": drives})
	var ports []object
	for _, p := range m.Ports {
		ports = append(ports, object{"Id": p.Name, "Name": p.Name, "MACAddress": strings.ToUpper(p.MAC), "SpeedMbps": 25000, "Status": object{"State": "Enabled", "Health": "OK"}})
	}
	collect(system+"/EthernetInterfaces", ports...)
	all[chassis] = object{"Id": m.Name, "Name": m.Name, "Power": link(chassis + "/Power"), "Thermal": link(chassis + "/Thermal")}
	all[chassis+"/Power"] = object{"Id": "Power", "Name": "Power", "PowerSupplies": slots("psu", plain)}
	all[chassis+"/Thermal"] = object{"Id": "Thermal", "Name": "Thermal", "Fans": slots("fan", plain)}
	return all
}

// summary is what the system itself says of its parts.
func summary(m *hardware.Machine) object {
	system := object{
		"Manufacturer": hardware.Vendor, "Model": hardware.Model, "SerialNumber": m.Serial(), "BiosVersion": hardware.FirmwareVersion,
		"MemorySummary": object{"TotalSystemMemoryGiB": len(m.Parts.Fitted("dimm")) * hardware.ModuleMiB >> 10},
	}
	for _, collection := range []string{"Processors", "Memory", "Storage", "EthernetInterfaces"} {
		system[collection] = link(SystemPath(m.Name) + "/" + collection)
	}
	return system
}

func describePart(m *hardware.Machine, r request) (object, error) {
	path := strings.TrimSuffix(r.path, "/")
	found := parts(m)[path]
	if found == nil {
		return nil, errNoResource
	}
	found["@odata.id"] = path
	return found, nil
}
