package ironic

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

const virtualMedia = "redfish-virtual-media"

// protocol is both the hardware type and the start of its keys in driver_info.
func protocol(bmc backend.BMC) string {
	if bmc.IPMI {
		return "ipmi"
	}
	return "redfish"
}

// hardwareType chooses a node's driver, and those interfaces for which Ironic's default may not do.
func (d *Driver) hardwareType(ctx context.Context, bmc backend.BMC) (map[string]any, error) {
	var enabled struct {
		DefaultBoot string   `json:"default_boot_interface"`
		Boot        []string `json:"enabled_boot_interfaces"`
		Inspect     []string `json:"enabled_inspect_interfaces"`
	}
	name := protocol(bmc)
	if err := d.send(ctx, request{version: versionDriverDetails, method: http.MethodGet, path: "drivers/" + name, reply: &enabled}); err != nil {
		if unlessAbsent(err) == nil {
			return nil, &backend.Refusal{Reason: backend.ReasonRefused, Message: "Ironic shows no hardware type " + name + ": see its enabled_hardware_types (" + err.Error() + ")"}
		}
		return nil, err
	}
	first := func(among []string, wanted ...string) string {
		wanted = slices.DeleteFunc(wanted, func(w string) bool { return !slices.Contains(among, w) })
		return append(wanted, "")[0]
	}
	boot := first(enabled.Boot, virtualMedia)
	if !bmc.VirtualMedia {
		boot = first(slices.DeleteFunc(enabled.Boot, func(b string) bool { return b == virtualMedia }), enabled.DefaultBoot, "ipxe", "pxe")
	}
	if boot == "" {
		return nil, &backend.Refusal{Reason: backend.ReasonRefused, Message: "Ironic cannot boot a host the way that spec.bmc.address asks: see its enabled_boot_interfaces"}
	}
	fields := map[string]any{"driver": name, "boot_interface": boot}
	// Redfish's default asks only the BMC, which hears no switch and may miss disks.
	if inspect := first(enabled.Inspect, "agent", "inspector"); inspect != "" {
		fields["inspect_interface"] = inspect
	}
	return fields, nil
}

func driverInfo(bmc backend.BMC) map[string]any {
	if bmc.IPMI {
		return map[string]any{"ipmi_address": bmc.Host, "ipmi_port": bmc.Port, "ipmi_username": bmc.Username, "ipmi_password": bmc.Password}
	}
	info := map[string]any{"redfish_address": bmc.Origin(), "redfish_username": bmc.Username, "redfish_password": bmc.Password}
	if bmc.System != "" {
		info["redfish_system_id"] = bmc.System
	}
	if bmc.Insecure {
		info["redfish_verify_ca"] = false
	}
	return info
}

// bmcEdits give a node that Register made another BMC, and leave what the operator has added to it.
func (d *Driver) bmcEdits(ctx context.Context, n *node, bmc backend.BMC) (edits []edit, err error) {
	info := driverInfo(bmc)
	for _, key := range slices.Sorted(maps.Keys(info)) {
		edits = append(edits, set("/driver_info/"+key, info[key]))
	}
	for _, key := range []string{
		"ipmi_address", "ipmi_port", "ipmi_username", "ipmi_password", "redfish_address", "redfish_username", "redfish_password", "redfish_system_id",
	} {
		if info[key] == nil && n.DriverInfo[key] != nil {
			edits = append(edits, remove("/driver_info/"+key))
		}
	}
	if verify, _ := scalar(n.DriverInfo["redfish_verify_ca"]); verify == "false" && !bmc.Insecure {
		edits = append(edits, remove("/driver_info/redfish_verify_ca"))
	}
	if n.Driver == protocol(bmc) && (n.BootInterface == virtualMedia) == bmc.VirtualMedia {
		return edits, nil
	}
	fields, err := d.hardwareType(ctx, bmc)
	if n.Driver != protocol(bmc) {
		for _, kind := range []string{"bios", "console", "firmware", "inspect", "management", "power", "raid", "vendor"} {
			if kind != "firmware" || d.edition.Load() == 0 {
				edits = append(edits, remove("/"+kind+"_interface")) // which makes it the new driver's default
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		edits = append(edits, set("/"+key, fields[key]))
	}
	return edits, err
}

// passwordEdits are for a node that someone else made. Metalbus may have been given
// an account that can only read, so only the password of the node's own user changes.
func (n *node) passwordEdits(bmc backend.BMC) (edits []edit) {
	for _, key := range slices.Sorted(maps.Keys(n.DriverInfo)) {
		prefix, isUser := strings.CutSuffix(key, "_username")
		if user, _ := scalar(n.DriverInfo[key]); isUser && user == bmc.Username && slices.Contains(bmcPrefixes, prefix) {
			edits = append(edits, set("/driver_info/"+prefix+"_password", bmc.Password))
		}
	}
	return edits
}

// bmcPrefixes start the keys in which Ironic's drivers keep a BMC.
var bmcPrefixes = []string{"redfish", "ipmi", "drac", "ilo", "irmc", "ibmc"}

// bmcs gives each address under which the node has its BMC.
func (n *node) bmcs() (all []resource.BMCAddress) {
	for _, prefix := range bmcPrefixes {
		text, _ := scalar(n.DriverInfo[prefix+"_address"])
		if ip, err := netip.ParseAddr(text); err == nil {
			text = net.JoinHostPort(ip.String(), "")
		}
		if !strings.Contains(text, "://") {
			text = "https://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" {
			continue
		}
		port, _ := scalar(n.DriverInfo[prefix+"_port"])
		system, _ := scalar(n.DriverInfo[prefix+"_system_id"])
		all = append(all, resource.BMCAddress{Host: u.Hostname(), Port: cmp.Or(u.Port(), port), System: system})
	}
	return all
}
