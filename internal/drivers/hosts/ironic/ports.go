package ironic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const portFields = "uuid,address,node_uuid,portgroup_uuid,pxe_enabled,local_link_connection"

// port is an Ironic port or, with only UUID, Name and Mode, a port group.
type port struct {
	UUID  string                     `json:"uuid"`
	Name  string                     `json:"name"`
	MAC   string                     `json:"address"`
	Node  string                     `json:"node_uuid"`
	Group string                     `json:"portgroup_uuid"`
	Mode  string                     `json:"mode"`
	PXE   bool                       `json:"pxe_enabled"`
	Link  map[string]json.RawMessage `json:"local_link_connection"`
	Extra struct {
		// Stated is set on a port that was made from a Host's spec.
		Stated *api.HostPort `json:"metalbus"`
	} `json:"extra"`
}

func (p port) id() string { return p.UUID }

// Interfaces implements backend.Inventory.
func (d *Driver) Interfaces(ctx context.Context) (_ map[string][]api.Interface, err error) {
	defer backend.Measure(ctx, "interfaces")(&err)
	nodes, err := d.seenNodes(ctx, "provision_state")
	if err != nil {
		return nil, err
	}
	ports, err := list[port](ctx, d, versionPortNames, "ports", portFields+",name")
	if errors.Is(err, errTooOld) {
		ports, err = list[port](ctx, d, versionPortGroups, "ports", portFields)
	}
	if err != nil {
		return nil, err
	}
	groups, err := d.groupsOf(ctx, ports)
	if err != nil {
		return nil, err
	}
	byNode := portsByNode(ports)
	all := make(map[string][]api.Interface, len(nodes))
	for _, n := range nodes {
		all[n.UUID] = interfaces(n.Name, byNode[n.UUID], groups)
	}
	return all, nil
}

func portsByNode(ports []port) map[string][]port {
	byNode := map[string][]port{}
	for _, p := range ports {
		byNode[p.Node] = append(byNode[p.Node], p)
	}
	return byNode
}

// groupsOf gives the port groups by UUID.
func (d *Driver) groupsOf(ctx context.Context, ports []port) (map[string]port, error) {
	byID := map[string]port{}
	if !slices.ContainsFunc(ports, func(p port) bool { return p.Group != "" }) {
		return byID, nil
	}
	groups, err := list[port](ctx, d, versionBondModes, "portgroups", "uuid,name,mode")
	if errors.Is(err, errTooOld) {
		groups, err = list[port](ctx, d, versionPortGroups, "portgroups", "uuid,name")
	}
	for _, group := range groups {
		byID[group.UUID] = group
	}
	return byID, err
}

// bondMode reads a Linux bonding mode, by name or number. Any but LACP's becomes
// active-backup, which needs nothing of the switch.
func bondMode(mode string) api.BondMode {
	switch mode {
	case "":
		return ""
	case "802.3ad", "4":
		return api.BondLACP
	}
	return api.BondActiveBackup
}

func interfaces(nodeName string, ports []port, groups map[string]port) []api.Interface {
	var all []api.Interface
	uses := map[string]int{}
	for _, p := range ports {
		i := api.Interface{MAC: strings.ToLower(p.MAC), Provisioning: p.PXE}
		i.Name = cmp.Or(localName(nodeName, p.Name), nameByMAC(i.MAC))
		i.Bond, i.BondMode = cmp.Or(localName(nodeName, groups[p.Group].Name), p.Group), bondMode(groups[p.Group].Mode)
		if i.SwitchID, _ = scalar(p.Link["switch_id"]); i.SwitchID == noSwitchID {
			i.SwitchID = ""
		}
		i.SwitchName, _ = scalar(p.Link["switch_info"])
		i.SwitchPort, _ = scalar(p.Link["port_id"])
		uses[i.Name]++
		all = append(all, i)
	}
	for i, p := range ports {
		if uses[all[i].Name] > 1 {
			all[i].Name = cmp.Or(p.Name, all[i].Name)
		}
	}
	slices.SortFunc(all, func(a, b api.Interface) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.MAC, b.MAC)) })
	return all
}

// localName strips the node's name, which operators put in front because
// Ironic wants each port's name to be unique among all nodes.
func localName(nodeName, name string) string {
	if rest, ok := strings.CutPrefix(name, nodeName); ok && nodeName != "" && len(rest) > 1 && strings.Contains("-.:", rest[:1]) {
		return rest[1:]
	}
	return name
}

// nameByMAC is the name that systemd would give the port by its address.
func nameByMAC(mac string) string { return "enx" + strings.ReplaceAll(mac, ":", "") }
