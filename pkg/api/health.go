package api

import "time"

// HealthPolicy says when instances are unhealthy, and what is done about it.
type HealthPolicy struct {
	Header
	Spec   HealthPolicySpec   `json:"spec"`
	Status HealthPolicyStatus `json:"status,omitzero"`
}

// Common implements Object.
func (p *HealthPolicy) Common() *Status { return &p.Status.Status }

// HealthPolicySpec is a policy's rules.
type HealthPolicySpec struct {
	// Selector lists labels that an instance must have. Empty selects all.
	Selector map[string]string `json:"selector,omitempty"`
	// UnhealthyConditions make an instance unhealthy when any of them holds.
	UnhealthyConditions []UnhealthyCondition `json:"unhealthyConditions,omitempty"`
	// MaxUnhealthy is a brake: with more unhealthy instances, no repair starts.
	MaxUnhealthy *CountOrPercent `json:"maxUnhealthy,omitempty"`
	Strategy     Strategy        `json:"strategy"`
	// RetryLimit is how many repairs are tried for one fault, the first included.
	RetryLimit int `json:"retryLimit,omitempty"`
	// Timeout is how long a repair waits for health to return.
	Timeout Duration `json:"timeout,omitzero"`
}

// UnhealthyCondition matches one of an instance's conditions.
type UnhealthyCondition struct {
	// Type is the condition's, such as Healthy.
	Type string `json:"type"`
	// Status is the one that counts as a fault.
	Status ConditionStatus `json:"status"`
	// Reason matches any when it is empty.
	Reason string `json:"reason,omitempty"`
	// Timeout is how long the condition must have lasted.
	Timeout Duration `json:"timeout,omitzero"`
}

// Strategy is what is done about an unhealthy instance.
type Strategy string

// The values of Strategy, mildest first.
const (
	StrategyNotify   Strategy = "notify"
	StrategyExternal Strategy = "external-baremetal"
	StrategyReboot   Strategy = "reboot"
	StrategyReplace  Strategy = "replace"
)

// AnnotationExternalRemediation asks an outside controller to repair an
// instance. The controller removes it when it is done.
const AnnotationExternalRemediation = "host.metal3.io/external-remediation"

// HealthPolicyStatus counts the instances that a policy selects.
type HealthPolicyStatus struct {
	Status
	Selected  int `json:"selected"`
	Unhealthy int `json:"unhealthy"`
}

// Remediation is the record of an instance's repairs.
type Remediation struct {
	Policy   string   `json:"policy,omitempty"`
	Strategy Strategy `json:"strategy,omitempty"`
	// Fault is the policy's rule that the last repair was asked for. A repair
	// does not begin once that has ceased to hold.
	Fault UnhealthyCondition `json:"fault,omitzero"`
	// Serial rises with each repair that is asked for, and never falls.
	Serial int64 `json:"serial,omitempty"`
	// Repair is reboot or replace while provisioning is asked for one.
	// Provisioning answers with the serial, in status.repairDone. Emptying it
	// withdraws a repair that has not begun.
	Repair Strategy         `json:"repair,omitempty"`
	State  RemediationState `json:"state,omitempty"`
	// Since is when State began.
	Since time.Time `json:"since,omitzero"`
	// Attempts counts repairs until the instance has been healthy for a while.
	Attempts int `json:"attempts,omitempty"`
}

// RemediationState is how far a remediation has come. Empty is none.
type RemediationState string

// The values of RemediationState.
const (
	// RemediationRequested waits for provisioning or an outside controller.
	RemediationRequested RemediationState = "Requested"
	// RemediationAwaitingHealth follows a repair.
	RemediationAwaitingHealth RemediationState = "AwaitingHealth"
	// RemediationUnhealthy follows a repair that did not help, or a notice.
	RemediationUnhealthy RemediationState = "Unhealthy"
	// RemediationNoSpare is a replacement that waits for a host to come free.
	RemediationNoSpare RemediationState = "NoSpare"
	// RemediationCleared is healthy again, with its attempts still remembered.
	RemediationCleared RemediationState = "Cleared"
)

// ConditionRemediated is false on an unhealthy instance, and says what is or
// is not being done. It is true after a fault has ended.
const ConditionRemediated = "Remediated"

// ConditionRemediationAllowed is false on a policy whose brake is on.
const ConditionRemediationAllowed = "RemediationAllowed"
