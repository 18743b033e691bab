package invariants

import (
	"cmp"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// repairs counts for itself what remediation must keep within limits.
type repairs struct {
	limits   config.Remediation
	policies map[string]*policy
	// retryLimits has the highest that each policy ever gave a strategy:
	// remediation may decide just before an edit and write just after it.
	retryLimits map[remedy]int
	patients    map[string]*patient
	running     int
	// clock counts the events that were taken in.
	clock int
}

type remedy struct {
	policy   string
	strategy api.Strategy
}

type policy struct {
	*api.HealthPolicy
	selected, unhealthy int
	// brakedAt is since when more are unhealthy than it allows, or 0.
	brakedAt int
}

type patient struct {
	*api.Instance
	// done counts the repairs that were carried out and may not be forgotten yet.
	done int
	// suspectAt is when its fault last began to wait for a sweep to confirm it.
	suspectAt int
}

func newRepairs(limits config.Remediation) *repairs {
	return &repairs{limits: limits, policies: map[string]*policy{}, retryLimits: map[remedy]int{}, patients: map[string]*patient{}}
}

func (r *repairs) followPolicy(now *api.HealthPolicy) {
	r.clock++
	name := now.Metadata.Name
	key := remedy{name, now.Spec.Strategy}
	r.retryLimits[key] = max(r.retryLimits[key], now.Spec.RetryLimit, 1)
	switch old := r.policies[name]; {
	case resource.Deleting(now):
		delete(r.policies, name)
	case old == nil || old.Metadata.Generation != now.Metadata.Generation:
		p := &policy{HealthPolicy: now}
		for _, patient := range r.patients {
			p.count(patient.Instance, 1)
		}
		p.setBrake(r.clock)
		r.policies[name] = p
	}
}

// count errs on the lenient side: it knows only faults of the hardware.
func (p *policy) count(i *api.Instance, n int) {
	if i == nil || resource.Deleting(i) || i.Status.Host == nil && i.Status.Remediation == nil || !resource.Matches(p.Spec.Selector, i.Metadata.Labels) {
		return
	}
	p.selected += n
	if i.Status.Host != nil && slices.ContainsFunc(p.Spec.UnhealthyConditions, func(rule api.UnhealthyCondition) bool {
		return rule.Type == api.ConditionHealthy && resource.Holds(rule, i)
	}) {
		p.unhealthy += n
	}
}

func (p *policy) setBrake(clock int) {
	switch {
	case p.Spec.MaxUnhealthy == nil || p.unhealthy <= p.Spec.MaxUnhealthy.Of(p.selected):
		p.brakedAt = 0
	case p.brakedAt == 0:
		p.brakedAt = clock
	}
}

func recordOf(i *api.Instance) *api.Remediation {
	return cmp.Or(i.Status.Remediation, &api.Remediation{})
}

// underRepair leaves out a wait for an outside controller, which counts only for a time.
func underRepair(i *api.Instance) int {
	if i == nil || resource.Deleting(i) {
		return 0
	}
	if r := recordOf(i); r.State == api.RemediationAwaitingHealth || r.State == api.RemediationRequested && r.Strategy != api.StrategyExternal {
		return 1
	}
	return 0
}

func (r *repairs) followInstance(before, now *api.Instance, at time.Time, v *violations) {
	r.clock++
	p := cmp.Or(r.patients[now.Metadata.UID], &patient{})
	r.running += underRepair(now) - underRepair(before)
	if before != nil {
		r.checkStep(p, before, now, at, v)
	}
	for _, policy := range r.policies {
		policy.count(before, -1)
		policy.count(now, 1)
		policy.setBrake(r.clock)
	}
	if p.Instance = now; before != nil && awaitsSweep(before, now) {
		p.suspectAt = r.clock
	}
	if r.patients[now.Metadata.UID] = p; resource.Deleted(now) {
		delete(r.patients, now.Metadata.UID)
	}
}

func awaitsSweep(before, now *api.Instance) bool {
	changed := func(condition string) bool {
		return before.Status.Condition(condition).Reason != now.Status.Condition(condition).Reason
	}
	return changed(api.ConditionHealthy) || changed(api.ConditionRemediated) && now.Status.Condition(api.ConditionRemediated).Reason == "Confirming"
}

func (r *repairs) checkStep(p *patient, before, now *api.Instance, at time.Time, v *violations) {
	was, is := recordOf(before), recordOf(now)
	answered := was.Strategy == api.StrategyExternal && was.State == api.RemediationRequested && is.State == api.RemediationAwaitingHealth
	switch {
	case now.Status.RepairDone > before.Status.RepairDone, answered:
		p.done++
	case is.Serial > was.Serial:
		if was.Strategy != "" && was.Strategy != is.Strategy {
			p.done = 0
		}
		r.checkRequest(p, now, v)
	case was.State != "" && is.State == "":
		healthySince := at
		if was.State == api.RemediationCleared {
			healthySince = was.Since
		}
		// A replacement's fault stayed behind on the old host.
		if was.Strategy != api.StrategyReboot && was.Strategy != api.StrategyExternal || at.Sub(healthySince) >= time.Duration(r.limits.ForgetAfter) {
			p.done = 0
		}
	}
	if now.Status.Leaving == api.LeavingReplaced && before.Status.Leaving != api.LeavingReplaced &&
		(!resource.ReplaceAsked(now) && (is.Repair != api.StrategyReplace || !now.Spec.AllowReplace) || resource.IsSet(now.Spec.DeletionProtection)) {
		v.add(8, "%s is replaced without a policy's request and its tenant's consent", resource.KeyOf(now))
	}
}

func (r *repairs) checkRequest(p *patient, i *api.Instance, v *violations) {
	key, asked := resource.KeyOf(i), i.Status.Remediation
	switch limit := r.retryLimits[remedy{asked.Policy, asked.Strategy}]; {
	case limit == 0:
		v.add(8, "%s gets a %s, which policy %s never asked for", key, asked.Strategy, asked.Policy)
	case max(p.done+1, asked.Attempts) > limit:
		v.add(8, "%s is at attempt %d of %d", key, max(p.done+1, asked.Attempts), limit)
	}
	if asked.Strategy == api.StrategyNotify {
		return
	}
	if most := r.limits.MaxRepairs; most > 0 && r.running > most {
		v.add(8, "with that of %s, %d repairs run at once, and %d may", key, r.running, most)
	}
	// Remediation's view may lag, but not by a whole sweep.
	if policy := r.policies[asked.Policy]; policy != nil && policy.brakedAt != 0 && policy.brakedAt <= p.suspectAt {
		v.add(8, "%s gets a %s while %d are unhealthy, which is over the maxUnhealthy of policy %s", key, asked.Strategy, policy.unhealthy, asked.Policy)
	}
	if asked.Strategy == api.StrategyReboot && i.Spec.RunStrategy == api.RunHalted {
		v.add(8, "%s gets a reboot though it is halted", key)
	}
}
