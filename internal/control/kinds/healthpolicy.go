package kinds

import (
	"cmp"
	"strconv"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.HealthPolicy]{
	Scope:    Operator,
	Example:  `{strategy: reboot, maxUnhealthy: "10%", timeout: 15m}`,
	Validate: (*Review).healthPolicy,
	Columns: func(p *api.HealthPolicy) []Column {
		return []Column{{"Strategy", string(p.Spec.Strategy)}, {"Selected", strconv.Itoa(p.Status.Selected)}, {"Unhealthy", strconv.Itoa(p.Status.Unhealthy)}}
	},
})

const (
	maxConditions = 16
	maxRetries    = 100
)

func (r *Review) healthPolicy(next, _ *api.HealthPolicy) {
	spec := &next.Spec
	r.selector("spec.selector", spec.Selector)
	oneOf(r, "spec.strategy", spec.Strategy, api.StrategyNotify, api.StrategyReboot, api.StrategyReplace, api.StrategyExternal)
	if len(spec.UnhealthyConditions) == 0 {
		spec.UnhealthyConditions = []api.UnhealthyCondition{{Type: api.ConditionHealthy, Status: api.False, Reason: "CriticalError"}}
	}
	if r.atMost("spec.unhealthyConditions", len(spec.UnhealthyConditions), maxConditions) {
		for i, condition := range spec.UnhealthyConditions {
			r.unhealthyCondition(problem.Item("spec.unhealthyConditions", i), condition)
		}
	}
	if spec.MaxUnhealthy == nil {
		spec.MaxUnhealthy = &api.CountOrPercent{Value: 100, Percent: true}
	}
	if spec.RetryLimit == 0 && spec.Strategy == api.StrategyReboot && r.Given.Object("spec")["retryLimit"] != nil {
		r.Add("spec.retryLimit", events.CodeInvalid, "must be at least 1; for no reboot at all, use the strategy notify")
	}
	spec.RetryLimit = cmp.Or(spec.RetryLimit, 1)
	r.between("spec.retryLimit", int64(spec.RetryLimit), 1, maxRetries)
	spec.Timeout = cmp.Or(spec.Timeout, api.Duration(10*time.Minute))
	r.duration("spec.timeout", spec.Timeout)
}

func (r *Review) unhealthyCondition(field string, condition api.UnhealthyCondition) {
	oneOf(r, field+".type", condition.Type,
		api.ConditionHealthy, api.ConditionReady, api.ConditionFailed, api.ConditionHostAssigned, api.ConditionProvisioned,
		api.ConditionNetworkAttachmentsReady, api.ConditionPowerSynced, api.ConditionIPDiscoveryComplete, api.ConditionHostManageable,
		api.ConditionExternalAddressReady)
	oneOf(r, field+".status", condition.Status, api.True, api.False, api.Unknown)
	r.text(field+".reason", condition.Reason, 63)
	r.duration(field+".timeout", condition.Timeout)
}
