package ironic

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// The fields of a node that each kind of call asks for, beside the filter's.
const (
	healthFields = "health,maintenance,fault"
	hostFields   = "properties,inspection_finished_at,instance_uuid,provision_state,provision_updated_at,power_state,target_power_state,reservation," +
		"maintenance,maintenance_reason,fault,deploy_interface,network_interface,driver_internal_info"
	actionFields = "instance_info,driver_info,raid_config,clean_step,automated_clean,protected,last_error,console_interface,console_enabled," +
		"driver,boot_interface,inspect_interface"
)

// node is an Ironic node. Ironic's nulls read as zero values.
type node struct {
	UUID              string                     `json:"uuid"`
	Name              string                     `json:"name"`
	ResourceClass     string                     `json:"resource_class"`
	ConductorGroup    string                     `json:"conductor_group"`
	Owner             string                     `json:"owner"`
	Extra             map[string]json.RawMessage `json:"extra"`
	Properties        map[string]json.RawMessage `json:"properties"`
	InstanceUUID      string                     `json:"instance_uuid"`
	InstanceInfo      map[string]json.RawMessage `json:"instance_info"`
	State             string                     `json:"provision_state"`
	StateSince        string                     `json:"provision_updated_at"`
	Power             string                     `json:"power_state"`
	TargetPower       string                     `json:"target_power_state"`
	Reservation       string                     `json:"reservation"`
	Maintenance       bool                       `json:"maintenance"`
	MaintenanceReason string                     `json:"maintenance_reason"`
	Fault             string                     `json:"fault"`
	LastError         string                     `json:"last_error"`
	AutomatedClean    *bool                      `json:"automated_clean"`
	Protected         bool                       `json:"protected"`
	Health            string                     `json:"health"`
	Driver            string                     `json:"driver"`
	DriverInfo        map[string]json.RawMessage `json:"driver_info"`
	Internal          internalInfo               `json:"driver_internal_info"`
	DeployInterface   string                     `json:"deploy_interface"`
	BootInterface     string                     `json:"boot_interface"`
	InspectInterface  string                     `json:"inspect_interface"`
	NetworkInterface  string                     `json:"network_interface"`
	ConsoleInterface  string                     `json:"console_interface"`
	ConsoleEnabled    bool                       `json:"console_enabled"`
	RAID              map[string]json.RawMessage `json:"raid_config"`
	CleanStep         map[string]json.RawMessage `json:"clean_step"`
	InspectedAt       string                     `json:"inspection_finished_at"`
	Lessee            string                     `json:"lessee"`
	Retired           bool                       `json:"retired"`
	DisablePowerOff   bool                       `json:"disable_power_off"`
	// parked is true, and Maintenance false, in the maintenance that a wipe sets: see parkingReason.
	parked bool
}

// internalInfo is the part of the conductor's notes that shows what the agent did.
type internalInfo struct {
	// AgentURL is set from the agent's first heartbeat until the power goes off.
	AgentURL string `json:"agent_url"`
	// Deployed and Cleaned are when an agent last called back for that work. No undeploy removes them.
	Deployed string `json:"agent_cached_deploy_steps_refreshed"`
	Cleaned  string `json:"agent_cached_clean_steps_refreshed"`
	// CleanSteps are those of a cleaning that runs, or has failed.
	CleanSteps []json.RawMessage `json:"clean_steps"`
	// Passes and Zeroes are how a disk without secure erase is overwritten.
	Passes *int  `json:"agent_erase_devices_iterations"`
	Zeroes *bool `json:"agent_erase_devices_zeroize"`
}

// UnmarshalJSONFrom also drops the texts that Keystone's policy has put in place of a value.
func (n *node) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	type plain node
	if err := jsonv2.UnmarshalDecode(decoder, (*plain)(n)); err != nil {
		return err
	}
	for _, field := range []*string{&n.Reservation, &n.LastError} {
		if strings.HasPrefix(*field, "** ") {
			*field = ""
		}
	}
	if n.parked = n.Maintenance && n.MaintenanceReason == parkingReason && n.stamp() != nil; n.parked {
		n.Maintenance = false
	}
	return nil
}

func (n *node) id() string { return n.UUID }

// The provision states that the driver tells apart by name.
const (
	stateAvailable    = "available"
	stateManageable   = "manageable"
	stateDeploying    = "deploying"
	stateDeployWait   = "wait call-back"
	stateDeployHold   = "deploy hold"
	stateDeployFailed = "deploy failed"
	stateActive       = "active"
	stateError        = "error"
	stateCleanWait    = "clean wait"
	stateCleanFailed  = "clean failed"
)

var powerStates = map[api.Power]string{api.PowerOn: "power on", api.PowerOff: "power off"}

// moving is true in a state that Ironic leaves without our help. A target
// state is no guide, because it stays set after a failure.
func (n *node) moving() bool {
	return n.State == stateDeployWait || strings.HasSuffix(n.State, "ing") ||
		strings.HasSuffix(n.State, " wait") || strings.HasSuffix(n.State, " hold")
}

// deployed is true from the start of a deploy to the start of the undeploy.
func (n *node) deployed() bool {
	return n.State == stateActive || n.State == stateDeployWait ||
		slices.ContainsFunc([]string{"deploy", "rescu", "unrescu", "servic"}, func(family string) bool {
			return strings.HasPrefix(n.State, family)
		})
}

func (n *node) cleans() bool { return n.AutomatedClean != nil && *n.AutomatedClean }

func (n *node) skipsCleaning() bool { return n.AutomatedClean != nil && !*n.AutomatedClean }

// fake is true for Ironic's deploy interface for tests, which touches no disk.
func (n *node) fake() bool { return n.DeployInterface == "fake" }

// has is true if a patch could remove path, which is in driver_info or instance_info.
func (n *node) has(path string) bool {
	if key, ok := strings.CutPrefix(path, "/driver_info/"); ok {
		return n.DriverInfo[key] != nil
	}
	return n.InstanceInfo[strings.TrimPrefix(path, "/instance_info/")] != nil
}

// filled is true for a JSON object or list that is not empty.
func filled(raw json.RawMessage) bool {
	return !slices.Contains([]string{"", "null", "{}", "[]", `""`}, string(raw))
}

func (n *node) bmcLost() bool { return n.Maintenance && n.Fault == "power failure" }

// cleaningError matches Ironic's texts, for when a power action has replaced last_error.
var cleaningError = regexp.MustCompile(`(?i)clean(ing)? step|failed step|while cleaning the node|cleaning progress|(from|down|continue) cleaning`)

// maintenanceAfterCleaning is true for a maintenance that is Ironic's own answer to a
// failed clean step. An operator's maintenance can carry that fault too, but
// then has the operator's reason, where Ironic's is the error.
func (n *node) maintenanceAfterCleaning() bool {
	ironics := n.MaintenanceReason == n.LastError || cleaningError.MatchString(n.MaintenanceReason)
	return n.Maintenance && n.Fault == "clean failure" && ironics
}

// maintenanceError returns the error for a node in maintenance, or nil.
func (n *node) maintenanceError() error {
	switch {
	case n.bmcLost():
		return fmt.Errorf("node %s: %w", n.UUID, backend.ErrBMCLost)
	case n.Maintenance:
		return fmt.Errorf("node %s: %w", n.UUID, backend.ErrMaintenance)
	}
	return nil
}

// scalar gives a JSON string, number or boolean as text.
func scalar(raw json.RawMessage) (string, bool) {
	if raw == nil {
		return "", false
	}
	var value any
	if jsonv2.Unmarshal(raw, &value) != nil {
		return "", false
	}
	switch value := value.(type) {
	case string:
		return value, true
	case float64, bool:
		return string(raw), true
	}
	return "", false
}

func isUUID(text string) bool { return len(text) == 36 && uuid.Validate(text) == nil }
