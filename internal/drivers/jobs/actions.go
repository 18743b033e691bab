package jobs

import "strings"

// The actions that drivers have templates for.
const (
	CreateNetwork    = "create-virtual-network"
	DeleteNetwork    = "delete-virtual-network"
	CreateSubnet     = "create-subnet"
	DeleteSubnet     = "delete-subnet"
	CreateGroup      = "create-security-group"
	DeleteGroup      = "delete-security-group"
	CreateNAT        = "create-nat"
	DeleteNAT        = "delete-nat"
	CreateAttachment = "create-network-attachment"
	DeleteAttachment = "delete-network-attachment"
	QueryLeases      = "query-dhcp-lease"
	QueryVLANs       = "query-vlans"
	SetSwitchPort    = "set-switch-port"
	SetSwitchLink    = "set-switch-link"
	QuerySwitchPorts = "query-switch-ports"
)

// Actions lists them all.
var Actions = []string{
	CreateNetwork, DeleteNetwork, CreateSubnet, DeleteSubnet, CreateGroup, DeleteGroup, CreateNAT, DeleteNAT,
	CreateAttachment, DeleteAttachment, QueryLeases, QueryVLANs, SetSwitchPort, SetSwitchLink, QuerySwitchPorts,
}

// Template returns the name of an action's template.
func (t *Tracker) Template(action string) string {
	if name, ok := t.opts.Config.Templates[action]; ok {
		return name
	}
	if prefix := strings.TrimSuffix(t.opts.Config.Prefix, "-"); prefix != "" {
		return prefix + "-" + action
	}
	return action
}
