package resource

import (
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
)

// SetCondition sets c on o, keeping the times that still hold.
func SetCondition(o api.Object, c api.Condition) {
	status := o.Common()
	if c.Type == api.ConditionReady && declared(status.Phase) {
		status.Phase = api.PhaseStarting // which has Phase work it out anew
	}
	old := status.Condition(c.Type)
	c.LastTransitionTime, c.LastUpdateTime = old.LastTransitionTime, old.LastUpdateTime
	if old.Status != c.Status || old.Reason != c.Reason {
		c.LastUpdateTime = Now()
	}
	if old.Status != c.Status {
		c.LastTransitionTime = c.LastUpdateTime
	}
	if i := slices.IndexFunc(status.Conditions, ofType(c.Type)); i >= 0 {
		status.Conditions[i] = c
	} else {
		status.Conditions = append(status.Conditions, c)
	}
}

// RemoveCondition removes o's condition of that type.
func RemoveCondition(o api.Object, conditionType string) {
	o.Common().Conditions = slices.DeleteFunc(o.Common().Conditions, ofType(conditionType))
}

func ofType(conditionType string) func(api.Condition) bool {
	return func(c api.Condition) bool { return c.Type == conditionType }
}

// Holds reports whether o's condition is as the rule says, for however long.
func Holds(rule api.UnhealthyCondition, o api.Object) bool {
	c := o.Common().Condition(rule.Type)
	return c.Status == rule.Status && (rule.Reason == "" || c.Reason == rule.Reason)
}
