package remediation

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	noon     = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	critical = api.UnhealthyCondition{Type: api.ConditionHealthy, Status: api.False, Reason: "CriticalError"}
)

func ago(minutes int) time.Time { return noon.Add(-time.Duration(minutes) * time.Minute) }

func set(i *api.Instance, conditionType string, status api.ConditionStatus, reason string, since time.Time) {
	resource.RemoveCondition(i, conditionType)
	i.Status.Conditions = append(i.Status.Conditions, api.Condition{Type: conditionType, Status: status, Reason: reason, LastTransitionTime: since, LastUpdateTime: since})
}

// sick has run for hours, and been Critical for half an hour.
func sick() *api.Instance {
	i := &api.Instance{Spec: api.InstanceSpec{AllowReplace: true}}
	i.Status.Phase, i.Status.Host, i.Status.Install = api.PhaseReady, &api.HostRef{Name: "host-1"}, &api.Install{State: api.InstallWritten}
	set(i, api.ConditionPowerSynced, api.True, "PoweredOn", ago(300))
	set(i, api.ConditionHealthy, api.False, "CriticalError", ago(30))
	return i
}

func policyOf(name string, strategy api.Strategy) *api.HealthPolicy {
	p := &api.HealthPolicy{Spec: api.HealthPolicySpec{
		Strategy: strategy, UnhealthyConditions: []api.UnhealthyCondition{critical}, RetryLimit: 2, Timeout: api.Duration(10 * time.Minute),
	}}
	p.Metadata.Name = name
	return p
}

type change func(*situation, *api.Instance)

func shows(conditionType string, status api.ConditionStatus, reason string) change {
	return func(_ *situation, i *api.Instance) { set(i, conditionType, status, reason, ago(1)) }
}

func switching(fault api.PowerFault) change {
	return func(_ *situation, i *api.Instance) {
		set(i, api.ConditionPowerSynced, api.False, "", ago(1))
		i.Status.PowerFault = fault
	}
}

func in(state api.RemediationState, attempts, minutes int) change {
	return func(s *situation, i *api.Instance) {
		i.Status.Remediation = &api.Remediation{Strategy: s.policy.Spec.Strategy, Fault: critical, Serial: 1, State: state, Since: ago(minutes), Attempts: attempts}
	}
}

func TestAdvance(t *testing.T) {
	const reasonNoSpare = "NoSpareHost"
	const requested, awaiting, unhealthy = api.RemediationRequested, api.RemediationAwaitingHealth, api.RemediationUnhealthy
	var (
		replace = func(s *situation, _ *api.Instance) { s.policy.Spec.Strategy = api.StrategyReplace }
		braked  = func(s *situation, _ *api.Instance) { s.policy.Spec.MaxUnhealthy = &api.CountOrPercent{} }
		done    = func(_ *situation, i *api.Instance) { i.Status.RepairDone = 1 }
		freed   = func(s *situation, _ *api.Instance) { s.freed = ago(1) }
		leaving = func(_ *situation, i *api.Instance) { i.Status.Leaving = api.LeavingReplaced }
		healthy = shows(api.ConditionHealthy, api.True, "Healthy")
		missing = func(_ *situation, i *api.Instance) { i.Status.HostUnavailable = resource.ReasonMissing }
		noSpare = shows(api.ConditionSpareReserved, api.False, "NoHostAvailable")
		saysSo  = shows(api.ConditionRemediated, api.False, reasonNoSpare)
		watched = func(s *situation, _ *api.Instance) { s.watched = noon }
		unready = func(s *situation, i *api.Instance) {
			s.policy.Spec.UnhealthyConditions = []api.UnhealthyCondition{{Type: api.ConditionReady, Status: api.False, Timeout: api.Duration(5 * time.Minute)}}
			set(i, api.ConditionReady, api.False, "AwaitingLease", ago(60))
		}
	)
	type outcome struct {
		state    api.RemediationState
		attempts int
		reason   string
	}
	for name, c := range map[string]struct {
		given []change
		want  outcome
	}{
		"a confirmed fault is repaired":       {nil, outcome{requested, 1, "RepairRequested"}},
		"no policy, no repair":                {[]change{func(s *situation, _ *api.Instance) { s.policy = nil }}, outcome{}},
		"unknown health is no fault":          {[]change{shows(api.ConditionHealthy, api.Unknown, "BMCUnreachable")}, outcome{}},
		"an unknown strategy does nothing":    {[]change{func(s *situation, _ *api.Instance) { s.policy.Spec.Strategy = "delete" }}, outcome{reason: "UnknownStrategy"}},
		"the sweep that found it is no proof": {[]change{func(s *situation, _ *api.Instance) { s.swept = ago(31) }}, outcome{reason: "Confirming"}},
		"nor is a sweep from long ago":        {[]change{func(s *situation, _ *api.Instance) { s.stale = true }}, outcome{reason: "Confirming"}},
		"a fault has to last": {[]change{func(s *situation, _ *api.Instance) {
			s.policy.Spec.UnhealthyConditions[0].Timeout = api.Duration(time.Hour)
		}}, outcome{reason: "Confirming"}},
		"the brake holds":                      {[]change{braked}, outcome{reason: "TooManyUnhealthy"}},
		"its release starts the wait again":    {[]change{watched}, outcome{reason: "Confirming"}},
		"for other conditions too":             {[]change{unready, watched, func(s *situation, _ *api.Instance) { s.settle = time.Second }}, outcome{reason: "Confirming"}},
		"it waits for a slot":                  {[]change{func(s *situation, _ *api.Instance) { s.slotFree = false }}, outcome{reason: "Queued"}},
		"another condition can be a fault":     {[]change{unready}, outcome{requested, 1, "RepairRequested"}},
		"but its like may be about to arrive":  {[]change{unready, func(s *situation, _ *api.Instance) { s.settle = time.Hour }}, outcome{reason: "Confirming"}},
		"the wait for an image does not count": {[]change{unready, shows(api.ConditionProvisioned, api.True, "ImageWritten")}, outcome{reason: "Confirming"}},
		"halted is not unready":                {[]change{replace, unready, func(_ *situation, i *api.Instance) { i.Spec.RunStrategy = api.RunHalted }}, outcome{}},
		"nor is shutting down":                 {[]change{replace, unready, func(_ *situation, i *api.Instance) { i.Status.ShutdownSince = ago(4) }}, outcome{}},
		"nor a node that is missing":           {[]change{replace, unready, missing}, outcome{}},
		"which is never rebooted":              {[]change{missing}, outcome{reason: "HostLost"}},
		"a failing back end is waited for":     {[]change{replace, switching(api.PowerFaultBackend)}, outcome{reason: "BackendError"}},
		"a bad image is not taken elsewhere": {[]change{replace, func(_ *situation, i *api.Instance) {
			i.Status.Install.Outdated, i.Status.Attempts.Failures = true, []api.DeployFailure{{}}
		}}, outcome{reason: "ReinstallFailed"}},

		"a cleared fault withdraws the request": {[]change{in(requested, 1, 1), healthy}, outcome{unhealthy, 0, ""}},
		"so does the brake":                     {[]change{in(requested, 1, 1), braked}, outcome{unhealthy, 0, ""}},
		"a reboot that has begun goes on":       {[]change{in(requested, 1, 1), healthy, switching("")}, outcome{requested, 1, ""}},
		"the timeout starts with the power":     {[]change{in(requested, 1, 20), done, switching("")}, outcome{requested, 1, ""}},
		"failing power spends the attempt":      {[]change{in(requested, 1, 20), switching(api.PowerFaultHost)}, outcome{unhealthy, 1, ""}},
		"a failing back end does not":           {[]change{in(requested, 1, 20), switching(api.PowerFaultBackend)}, outcome{requested, 1, ""}},
		"a repair awaits health":                {[]change{in(requested, 1, 1), done}, outcome{awaiting, 1, "AwaitingHealth"}},
		"until the timeout":                     {[]change{in(awaiting, 1, 9), done}, outcome{awaiting, 1, ""}},
		"after which a new sweep is needed":     {[]change{in(awaiting, 1, 11), done}, outcome{unhealthy, 1, "Confirming"}},
		"for the next attempt":                  {[]change{in(unhealthy, 1, 5), done}, outcome{requested, 2, "RepairRequested"}},
		"up to the limit":                       {[]change{in(unhealthy, 2, 5), done}, outcome{unhealthy, 2, "RetryLimitReached"}},
		"attempts outlast the fault":            {[]change{in(awaiting, 2, 5), done, healthy}, outcome{api.RemediationCleared, 2, "Recovered"}},
		"and count when it returns":             {[]change{in(api.RemediationCleared, 2, 40), done}, outcome{unhealthy, 2, "RetryLimitReached"}},
		"until it has been healthy for long":    {[]change{in(api.RemediationCleared, 2, 61), done, healthy}, outcome{}},

		"no spare costs no attempt":           {[]change{replace, in(requested, 1, 5), noSpare}, outcome{api.RemediationNoSpare, 0, reasonNoSpare}},
		"whatever the lack":                   {[]change{replace, in(requested, 1, 5), shows(api.ConditionSpareReserved, api.False, "NetworkMissing")}, outcome{api.RemediationNoSpare, 0, reasonNoSpare}},
		"it rests until a host is freed":      {[]change{replace, in(api.RemediationNoSpare, 0, 5), saysSo}, outcome{api.RemediationNoSpare, 0, reasonNoSpare}},
		"or something else is in the way":     {[]change{replace, in(api.RemediationNoSpare, 0, 5), saysSo, braked}, outcome{unhealthy, 0, "TooManyUnhealthy"}},
		"and the old refusal is gone":         {[]change{replace, in(api.RemediationNoSpare, 0, 5), saysSo, freed, noSpare}, outcome{api.RemediationNoSpare, 0, reasonNoSpare}},
		"and then asks again":                 {[]change{replace, in(api.RemediationNoSpare, 0, 5), saysSo, freed}, outcome{requested, 1, "RepairRequested"}},
		"a move that has begun is not undone": {[]change{replace, in(requested, 1, 5), leaving, healthy, braked}, outcome{requested, 1, ""}},
		"a good move is forgotten at once":    {[]change{replace, in(awaiting, 1, 5), done, healthy}, outcome{reason: "Recovered"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := situation{policy: policyOf("p", api.StrategyReboot), now: noon, swept: ago(1), slotFree: true, forgetAfter: time.Hour}
			s.tally = tally{policy: s.policy, selected: 1, unhealthy: 1}
			i := sick()
			for _, change := range c.given {
				change(&s, i)
			}
			was := stateOf(i)
			what, _ := s.advance(i)
			r := cmp.Or(i.Status.Remediation, &api.Remediation{})
			assert.Equal(t, c.want, outcome{r.State, r.Attempts, i.Status.Condition(api.ConditionRemediated).Reason})
			assert.Equal(t, r.State == requested && was != requested && was != api.RemediationNoSpare, what == events.RemediationRequested)
		})
	}
}

func TestTheMildestPolicyThatSelectsAnInstanceWins(t *testing.T) {
	others := policyOf("others", api.StrategyNotify)
	others.Spec.Selector = map[string]string{"tier": "db"}
	policies := []*api.HealthPolicy{others}
	assert.Nil(t, mildest(policies, sick()))
	for _, strategy := range []api.Strategy{api.StrategyReplace, api.StrategyReboot, api.StrategyExternal, api.StrategyNotify, "unknown"} {
		policies = append(policies, policyOf(string(strategy), strategy))
		assert.Equal(t, strategy, mildest(policies, sick()).Spec.Strategy)
	}
}

func TestTheBrakeCountsFreshFaultsAndMovesButNotInstancesWithoutAHost(t *testing.T) {
	p := policyOf("p", api.StrategyReplace)
	p.Spec.MaxUnhealthy, p.Spec.UnhealthyConditions[0].Timeout = &api.CountOrPercent{Value: 66, Percent: true}, api.Duration(24*time.Hour)
	healthy, moved := sick(), &api.Instance{}
	set(healthy, api.ConditionHealthy, api.True, "Healthy", noon)
	in(api.RemediationAwaitingHealth, 1, 0)(&situation{policy: p}, moved)
	moved.Status.RepairDone = 1
	r := newRoster([]*api.HealthPolicy{p})
	for _, i := range []*api.Instance{sick(), healthy, moved, {}} {
		r.note(nil, i, func(any) {})
	}
	got := r.tally(p)
	assert.Equal(t, [3]int{3, 2, 1}, [3]int{got.selected, got.unhealthy, got.allowed()})
}

func TestOnlyCasesAndTheBrakeWakeARound(t *testing.T) {
	p := policyOf("p", api.StrategyReboot)
	p.Spec.MaxUnhealthy = &api.CountOrPercent{Value: 50, Percent: true}
	r, fire := newRoster([]*api.HealthPolicy{p}), func(any) {}
	healthy := func(name string) *api.Instance {
		i := sick()
		i.Metadata.Name = name
		set(i, api.ConditionHealthy, api.True, "Healthy", noon)
		return i
	}
	assert.True(t, r.note(nil, sick(), fire))
	assert.True(t, r.tally(p).braked())
	start := resource.Now()
	assert.True(t, r.note(nil, healthy("a"), fire), "the brake comes off")
	assert.False(t, r.tally(p).released.Before(start))
	assert.False(t, r.note(nil, healthy("b"), fire))
	assert.False(t, r.note(healthy("b"), nil, fire))
	assert.Len(t, r.openCases(), 1)
	assert.True(t, r.note(sick(), healthy(""), fire))
	assert.Empty(t, r.openCases())
	assert.Equal(t, [2]int{2, 0}, [2]int{r.tally(p).selected, r.tally(p).unhealthy})
}

func TestPolicyWarnsWhenItsLimitRoundsToZero(t *testing.T) {
	p := policyOf("p", api.StrategyReboot)
	p.Spec.MaxUnhealthy = &api.CountOrPercent{Value: 40, Percent: true}
	for want, counted := range map[string]tally{
		"LimitRoundsToZero": {selected: 2}, "WithinLimit": {selected: 6, unhealthy: 2}, "TooManyUnhealthy": {selected: 6, unhealthy: 3},
	} {
		counted.policy = p
		counted.reportOn(p)
		assert.Equal(t, want, p.Status.Condition(api.ConditionRemediationAllowed).Reason)
	}
}
