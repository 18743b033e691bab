package ironic

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// The fields of a node that each kind of call asks for, beside the filter's.
const (
	healthFields = "health,maintenance,fault"
	hostFields   = "properties,instance_uuid,provision_state,power_state,target_power_state,reservation,maintenance,fault"
	actionFields = "instance_info,provision_updated_at,automated_clean,protected,last_error,maintenance_reason"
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

func (n *node) bmcLost() bool { return n.Maintenance && n.Fault == "power failure" }

// setAsideByCleaning is true for a maintenance that is Ironic's own answer to a
// failed clean step. An operator's maintenance can carry that fault too, but
// then has the operator's reason, where Ironic's is the error.
func (n *node) setAsideByCleaning() bool {
	ironics := n.MaintenanceReason == n.LastError ||
		n.LastError == "" && strings.Contains(n.MaintenanceReason, "clean")
	return n.Maintenance && n.Fault == "clean failure" && ironics
}

// setAside returns the error for a node in maintenance, or nil.
func (n *node) setAside() error {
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
	if json.Unmarshal(raw, &value) != nil {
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
