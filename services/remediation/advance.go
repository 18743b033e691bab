package remediation

import (
	"cmp"
	"fmt"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// situation is all that a decision about one instance depends on, beside the
// instance itself.
type situation struct {
	// policy is nil if none selects the instance.
	policy *api.HealthPolicy
	tally  tally
	now    time.Time
	// swept is when the last complete health sweep began. It is stale if none
	// has been heard of lately, and then the fault may long have cleared.
	swept time.Time
	stale bool
	// watched is since when the instance has been a case with the brake off. It is
	// not stored: after a restart, or a change of a policy, the watch starts again.
	watched time.Time
	// settle stands in for a sweep, for conditions that no sweep reads.
	settle time.Duration
	// freed is when a host of the instance's type last came up as available.
	freed       time.Time
	slotFree    bool
	forgetAfter time.Duration
}

func stateOf(i *api.Instance) api.RemediationState {
	if i.Status.Remediation == nil {
		return ""
	}
	return i.Status.Remediation.State
}

// moving is true from the point of no return of a replacement until the
// instance has been imaged on its new host, or has failed there.
func moving(i *api.Instance) bool {
	r, install := i.Status.Remediation, i.Status.Install
	if i.Status.Leaving == api.LeavingReplaced {
		return true
	}
	left := r != nil && r.Strategy == api.StrategyReplace && r.Serial <= i.Status.RepairDone &&
		(r.State == api.RemediationRequested || r.State == api.RemediationAwaitingHealth)
	return left && i.Status.Phase != api.PhaseFailed && (install == nil || install.State != api.InstallWritten)
}

// repairing reports whether the instance counts against the limit on repairs.
// An outside controller that never answers stops counting at the timeout.
func repairing(i *api.Instance, now time.Time, policy *api.HealthPolicy) bool {
	r := i.Status.Remediation
	if stateOf(i) == api.RemediationRequested && r.Strategy == api.StrategyExternal {
		return policy != nil && now.Before(r.Since.Add(time.Duration(policy.Spec.Timeout)))
	}
	return stateOf(i) == api.RemediationRequested || stateOf(i) == api.RemediationAwaitingHealth
}

// advance moves the instance's remediation on by one state at most. It
// returns the event for that, and when to look again.
func (s situation) advance(i *api.Instance) (what events.What, recheck time.Time) {
	r := cmp.Or(i.Status.Remediation, &api.Remediation{})
	var (
		problem  *fault
		deadline time.Time
	)
	if s.policy != nil {
		problem, deadline = faultOf(s.policy, i), r.Since.Add(time.Duration(s.policy.Spec.Timeout))
	}
	switch {
	case r.State == api.RemediationRequested:
		s.followRequest(i, problem, deadline)
		return events.Progressed, deadline
	case moving(i):
		return events.Progressed, time.Time{}
	case r.State == api.RemediationAwaitingHealth && s.now.Before(deadline) && (problem != nil || !resource.AtGoal(i)):
		return events.Progressed, deadline
	case problem == nil:
		return events.Progressed, s.clear(i)
	case r.State == api.RemediationAwaitingHealth || r.State == api.RemediationCleared:
		s.enter(r, api.RemediationUnhealthy)
	}
	if reason, message, until := s.whyNot(i, r, problem); reason != "" {
		if reason != keep {
			say(i, api.False, reason, message)
			if r.State == api.RemediationNoSpare {
				r.State = api.RemediationUnhealthy // it waits for something else now
			}
		}
		return events.Progressed, until
	}
	return s.request(i, r, problem), time.Time{}
}

func (s situation) enter(r *api.Remediation, state api.RemediationState) {
	r.State, r.Since, r.Repair = state, s.now, ""
}

func say(i *api.Instance, status api.ConditionStatus, reason, message string) {
	resource.SetCondition(i, api.Condition{Type: api.ConditionRemediated, Status: status, Reason: reason, Message: message})
}

// cycling is true while provisioning is switching the power and has met no fault of
// the host's. A back end that does not answer is none.
func cycling(i *api.Instance) bool {
	return i.Status.Condition(api.ConditionPowerSynced).Status == api.False && i.Status.PowerFault != api.PowerFaultHost
}

// followRequest notes that a repair was carried out, or withdraws one that
// has not begun and is no longer right.
func (s situation) followRequest(i *api.Instance, problem *fault, deadline time.Time) {
	r := i.Status.Remediation
	_, annotated := i.Metadata.Annotations[api.AnnotationExternalRemediation]
	spare := i.Status.Condition(api.ConditionSpareReserved)
	refused, _ := refusal(i, r.Strategy)
	reboot := r.Strategy == api.StrategyReboot
	triedPower := reboot && i.Status.Condition(api.ConditionPowerSynced).Status == api.False
	switch {
	case r.Strategy == api.StrategyExternal && annotated, i.Status.Leaving == api.LeavingReplaced, reboot && cycling(i) && !hostLost(i):
	case r.Strategy == api.StrategyExternal || r.Serial <= i.Status.RepairDone:
		s.enter(r, api.RemediationAwaitingHealth)
		say(i, api.False, "AwaitingHealth", fmt.Sprintf("attempt %d (%s) is waiting for health to return", r.Attempts, r.Strategy))
	case problem == nil || !resource.Holds(r.Fault, i) || s.policy.Spec.Strategy != r.Strategy || refused != "" || s.tally.braked():
		if !triedPower {
			r.Attempts--
		}
		s.enter(r, api.RemediationUnhealthy)
	case spare.Status == api.False:
		asked := r.Since
		r.Attempts--
		s.enter(r, api.RemediationNoSpare)
		r.Since = asked // a host that came free since then has not been tried
		say(i, api.False, "NoSpareHost", "the instance keeps running, as there is no spare host: "+spare.Message)
	case triedPower && !s.now.Before(deadline):
		s.enter(r, api.RemediationUnhealthy) // the host will not power off: that attempt is spent
	}
}

// clear ends a remediation. Attempts that could repeat on the same host are
// remembered until it has been healthy for a while.
func (s situation) clear(i *api.Instance) (recheck time.Time) {
	r := i.Status.Remediation
	switch {
	case stateOf(i) == "":
		resource.RemoveCondition(i, api.ConditionRemediated)
		return time.Time{}
	case s.policy == nil || i.Status.Host == nil:
		resource.RemoveCondition(i, api.ConditionRemediated)
	case r.State != api.RemediationCleared:
		say(i, api.True, "Recovered", "the policy finds no fault any more")
	}
	if r.State != api.RemediationCleared {
		s.enter(r, api.RemediationCleared)
	}
	recheck = r.Since.Add(s.forgetAfter)
	if r.Attempts == 0 || r.Strategy == api.StrategyNotify || r.Strategy == api.StrategyReplace && resource.AtGoal(i) || !s.now.Before(recheck) {
		*r = api.Remediation{Serial: r.Serial}
	}
	return recheck
}

func (s situation) request(i *api.Instance, r *api.Remediation, problem *fault) events.What {
	what, strategy := events.RemediationRequested, s.policy.Spec.Strategy
	if r.State == api.RemediationNoSpare && strategy == api.StrategyReplace {
		what = events.Progressed // the same request, tried again
	}
	s.enter(r, api.RemediationRequested)
	if r.Strategy != strategy {
		r.Attempts = 0
	}
	r.Policy, r.Strategy, r.Fault = s.policy.Metadata.Name, strategy, problem.rule
	r.Attempts++
	r.Serial++
	switch strategy {
	case api.StrategyNotify:
		r.State = api.RemediationUnhealthy
	case api.StrategyExternal:
		if i.Metadata.Annotations == nil {
			i.Metadata.Annotations = map[string]string{}
		}
		i.Metadata.Annotations[api.AnnotationExternalRemediation] = ""
	default:
		r.Repair = strategy
	}
	i.Status.Remediation = r
	say(i, api.False, "RepairRequested", fmt.Sprintf("%s is %s (%s): policy %s asks for %s", problem.Type, problem.Status, problem.Reason, r.Policy, strategy))
	return what
}
