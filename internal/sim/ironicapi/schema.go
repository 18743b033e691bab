package ironicapi

import (
	"maps"
	"slices"
)

const (
	hardwareType = "fake-hardware"
	conductor    = "simulator"
)

// schema describes one kind of row.
type schema struct {
	title, plural string
	fields        map[string]field
	// brief are the fields of a plain list.
	brief    []string
	required []string
	// duplicate gives the refusal for each field that must be unique.
	duplicate map[string]string
	// filters gives the microversion of each list filter.
	filters map[string]int
}

type field struct {
	// since is the first microversion that has the field.
	since int
	// parse checks a value and gives its stored form. A read-only field has none.
	parse func(any) (any, error)
	// initial is the default.
	initial any
	// fixed fields can be given at creation only, and late ones only afterwards.
	fixed, late bool
	// unlisted fields cannot be asked for by name.
	unlisted bool
}

func (s *schema) listArgs() []string {
	return append(slices.Collect(maps.Keys(s.filters)), "fields", "detail", "limit", "marker", "sort_key", "sort_dir")
}

var (
	noKeys  = map[string]any{}
	noItems = []any{}
)

var nodeSchema = &schema{
	title: "Node", plural: "nodes",
	brief:    []string{"uuid", "name", "instance_uuid", "maintenance", "power_state", "provision_state", "description"},
	required: []string{"driver"},
	duplicate: map[string]string{
		"uuid":          "A node with UUID %s already exists.",
		"name":          "A node with name %s already exists.",
		"instance_uuid": "Instance %s is already associated with a node, it cannot be associated with this other node",
	},
	filters: map[string]int{
		"instance_uuid": 1, "associated": 1, "maintenance": 1, "provision_state": 9, "driver": 16, "resource_class": 21,
		"fault": 42, "conductor_group": 46, "conductor": 49, "owner": 50, "description_contains": 51, "retired": 61,
		"lessee": 65, "shard": 82, "sharded": 82, "instance_name": 104,
	},
	fields: map[string]field{
		"uuid":                   {parse: parseUUID, fixed: true},
		"created_at":             {unlisted: true},
		"updated_at":             {unlisted: true},
		"name":                   {since: 5, parse: parseName},
		"driver":                 {parse: oneOf(hardwareType, "redfish", "ipmi")},
		"driver_info":            {parse: parseObject, initial: noKeys},
		"driver_internal_info":   {since: 3, initial: noKeys},
		"properties":             {parse: parseObject, initial: noKeys},
		"extra":                  {parse: parseObject, initial: noKeys},
		"instance_uuid":          {parse: parseUUID},
		"instance_info":          {parse: parseObject, initial: noKeys},
		"instance_name":          {since: 104, parse: text(255)},
		"chassis_uuid":           {},
		"power_state":            {},
		"target_power_state":     {},
		"provision_state":        {},
		"target_provision_state": {},
		"provision_updated_at":   {},
		"last_error":             {},
		"reservation":            {},
		"console_enabled":        {initial: false},
		"maintenance":            {parse: parseBool, initial: false},
		"maintenance_reason":     {},
		"inspection_started_at":  {since: 6},
		"inspection_finished_at": {since: 6},
		"clean_step":             {since: 7, initial: noKeys},
		"raid_config":            {since: 12, initial: noKeys},
		"target_raid_config":     {since: 12, initial: noKeys},
		"network_interface":      {since: 20, parse: oneOf("noop", "flat", "neutron"), initial: "noop"},
		"resource_class":         {since: 21, parse: text(80)},
		"boot_interface":         {since: 31, parse: oneOf("fake", "ipxe", "redfish-virtual-media"), initial: "fake"},
		"console_interface":      {since: 31, parse: oneOf("fake", "no-console", serialConsole), initial: "fake"},
		"deploy_interface":       {since: 31, parse: oneOf("fake", "custom-agent", "direct", "autodetect", "ramdisk", "anaconda"), initial: "fake"},
		"inspect_interface":      {since: 31, parse: oneOf("fake", "no-inspect", "agent", "redfish"), initial: "fake"},
		"management_interface":   {since: 31, parse: oneOf("fake", "redfish", "ipmitool"), initial: "fake"},
		"power_interface":        {since: 31, parse: oneOf("fake", "redfish", "ipmitool"), initial: "fake"},
		"raid_interface":         {since: 31, parse: oneOf("fake", "no-raid"), initial: "fake"},
		"vendor_interface":       {since: 31, parse: oneOf("no-vendor"), initial: "no-vendor"},
		"storage_interface":      {since: 33, parse: oneOf("noop"), initial: "noop"},
		"traits":                 {since: 37, initial: noItems},
		"rescue_interface":       {since: 38, parse: oneOf("fake", "no-rescue"), initial: "fake"},
		"bios_interface":         {since: 40, parse: oneOf("fake", "no-bios"), initial: "fake"},
		"fault":                  {since: 42},
		"deploy_step":            {since: 44, initial: noKeys},
		"conductor_group":        {since: 46, parse: text(255), initial: ""},
		"automated_clean":        {since: 47, parse: parseBool},
		"protected":              {since: 48, parse: parseBool, initial: false, late: true},
		"protected_reason":       {since: 48, parse: text(4096), late: true},
		"conductor":              {since: 49, initial: conductor},
		"owner":                  {since: 50, parse: text(255)},
		"description":            {since: 51, parse: text(4096)},
		"allocation_uuid":        {since: 52},
		"retired":                {since: 61, parse: parseBool, initial: false},
		"retired_reason":         {since: 61, parse: text(4096)},
		"lessee":                 {since: 65, parse: text(255)},
		"network_data":           {since: 66, parse: parseObject, initial: noKeys},
		"boot_mode":              {since: 75},
		"secure_boot":            {since: 75},
		"shard":                  {since: 82, parse: text(255)},
		"parent_node":            {since: 83},
		"firmware_interface":     {since: 86, parse: oneOf("fake", "no-firmware"), initial: "fake"},
		"service_step":           {since: 87, initial: noKeys},
		"disable_power_off":      {since: 95, parse: parseBool, initial: false},
		"health":                 {since: 109},
	},
}

var portSchema = &schema{
	title: "Port", plural: "ports",
	brief:    []string{"uuid", "address"},
	required: []string{"address", "node_uuid"},
	duplicate: map[string]string{
		"uuid":    "A port with UUID %s already exists.",
		"name":    "A port with name %s already exists.",
		"address": "A port with MAC address %s already exists.",
	},
	filters: map[string]int{"node": 1, "node_uuid": 1, "address": 1, "portgroup": 24},
	fields: map[string]field{
		"uuid":                  {parse: parseUUID, fixed: true},
		"created_at":            {},
		"updated_at":            {},
		"address":               {parse: parseMAC},
		"node_uuid":             {parse: parseUUID},
		"extra":                 {parse: parseObject, initial: noKeys},
		"internal_info":         {since: 18, initial: noKeys},
		"pxe_enabled":           {since: 19, parse: parseBool, initial: true},
		"local_link_connection": {since: 19, parse: parseLink, initial: noKeys},
		"portgroup_uuid":        {since: 24, parse: parseUUID},
		"physical_network":      {since: 34, parse: text(64)},
		"is_smartnic":           {since: 53, parse: parseBool, initial: false},
		"name":                  {since: 88, parse: parseName},
		"description":           {since: 97, parse: text(255)},
		"vendor":                {since: 100, parse: text(32)},
		"category":              {since: 101, parse: text(80)},
	},
}

var portgroupSchema = &schema{
	title: "Portgroup", plural: "portgroups",
	brief:    []string{"uuid", "address", "name"},
	required: []string{"node_uuid"},
	duplicate: map[string]string{
		"uuid":    "A portgroup with UUID %s already exists.",
		"name":    "A portgroup with name %s already exists.",
		"address": "A portgroup with MAC address %s already exists.",
	},
	filters: map[string]int{"node": 23, "address": 23},
	fields: map[string]field{
		"uuid":                       {parse: parseUUID, fixed: true},
		"created_at":                 {},
		"updated_at":                 {},
		"name":                       {parse: parseName},
		"address":                    {parse: parseMAC},
		"node_uuid":                  {parse: parseUUID},
		"extra":                      {parse: parseObject, initial: noKeys},
		"internal_info":              {initial: noKeys},
		"standalone_ports_supported": {parse: parseBool, initial: true},
		"mode":                       {since: 26, parse: text(255), initial: "active-backup"},
		"properties":                 {since: 26, parse: parseObject, initial: noKeys},
	},
}

// value gives a field of a row, or its default.
func (s *schema) value(r *row, key string) any {
	if v, ok := r.Fields[key]; ok {
		return v
	}
	return s.fields[key].initial
}
