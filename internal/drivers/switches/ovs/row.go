package ovs

import "github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"

// row holds the columns that we read, of any table.
type row struct {
	UUID        ovsdb.UUID `json:"_uuid"`
	Version     ovsdb.UUID `json:"_version"`
	Name        string     `json:"name"`
	ExternalIDs ovsdb.Map  `json:"external_ids"`
	OtherConfig ovsdb.Map  `json:"other_config"`

	// Open_vSwitch
	NextConfig    int64 `json:"next_cfg"`
	CurrentConfig int64 `json:"cur_cfg"`
	// Bridge
	Ports       ovsdb.Set[ovsdb.UUID] `json:"ports"`
	Controllers ovsdb.Set[ovsdb.UUID] `json:"controller"`
	Protocols   ovsdb.Set[string]     `json:"protocols"`
	DatapathID  ovsdb.Set[string]     `json:"datapath_id"`
	// Controller
	Target string `json:"target"`
	// Port
	Interfaces ovsdb.Set[ovsdb.UUID] `json:"interfaces"`
	Tag        ovsdb.Set[int]        `json:"tag"`
	Trunks     ovsdb.Set[int]        `json:"trunks"`
	Mode       ovsdb.Set[string]     `json:"vlan_mode"`
	Protected  bool                  `json:"protected"`
	LACP       ovsdb.Set[string]     `json:"lacp"`
	BondMode   ovsdb.Set[string]     `json:"bond_mode"`
	QoS        ovsdb.Set[ovsdb.UUID] `json:"qos"`
	// Interface
	Type   string            `json:"type"`
	Error  ovsdb.Set[string] `json:"error"`
	Number ovsdb.Set[int]    `json:"ofport"`
}

var (
	portColumns = []string{
		"_uuid", "_version", "name", "external_ids", "other_config",
		"interfaces", "tag", "trunks", "vlan_mode", "protected", "lacp", "bond_mode", "qos",
	}
	interfaceColumns = []string{"_uuid", "name", "external_ids", "type", "error", "ofport"}
)
