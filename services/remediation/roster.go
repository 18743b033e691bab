package remediation

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// tally is a policy's count of its instances.
type tally struct {
	policy              *api.HealthPolicy
	selected, unhealthy int
	// released is when the brake last came off.
	released time.Time
}

// tallyOf is the topic that fires when the tally of the policy with that name changes.
type tallyOf string

func (t tally) allowed() int {
	return cmp.Or(t.policy.Spec.MaxUnhealthy, &api.CountOrPercent{Value: 100, Percent: true}).Of(t.selected)
}

func (t tally) braked() bool { return t.unhealthy > t.allowed() }

// weight is what an instance adds to a policy's tally. It counts as unhealthy
// whether it has timed out or not, and while it is moved. One that waits for its
// first host cannot be unhealthy, and so does not raise a percentage either.
func weight(p *api.HealthPolicy, i *api.Instance) (selected, unhealthy int) {
	switch {
	case i == nil || resource.Deleting(i) || !resource.Matches(p.Spec.Selector, i.Metadata.Labels) || i.Status.Host == nil && !moving(i):
		return 0, 0
	case faultOf(p, i) != nil || moving(i):
		return 1, 1
	}
	return 1, 0
}

// roster is what one set of policies makes of the instances. It follows them
// change by change, so that no decision needs a look at the whole fleet.
type roster struct {
	policies []*api.HealthPolicy

	mu      sync.Mutex
	tallies map[string]tally // by the policy's name
	// cases are the instances that need a decision, and since when.
	cases map[resource.Key]time.Time
}

func newRoster(policies []*api.HealthPolicy) *roster {
	r := &roster{policies: policies, tallies: map[string]tally{}, cases: map[resource.Key]time.Time{}}
	for _, p := range policies {
		r.tallies[p.Metadata.Name] = tally{policy: p}
	}
	return r
}

// note takes an instance's change, and reports whether a decision may depend on it.
func (r *roster) note(old, now *api.Instance, fire func(topic any)) (matters bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, t := range r.tallies {
		wasSelected, wasUnhealthy := weight(t.policy, old)
		selected, unhealthy := weight(t.policy, now)
		if selected == wasSelected && unhealthy == wasUnhealthy {
			continue
		}
		braked := t.braked()
		t.selected, t.unhealthy = t.selected+selected-wasSelected, t.unhealthy+unhealthy-wasUnhealthy
		if braked && !t.braked() {
			t.released = resource.Now()
		}
		r.tallies[name], matters = t, matters || braked != t.braked()
		fire(tallyOf(name))
	}
	key := resource.KeyOf(cmp.Or(now, old))
	_, was := r.cases[key]
	is := r.isCase(now)
	if !is {
		delete(r.cases, key)
	} else if !was {
		r.cases[key] = resource.Now()
	}
	return matters || was || is
}

func (r *roster) isCase(i *api.Instance) bool {
	if i == nil || resource.Deleting(i) {
		return false
	}
	policy := mildest(r.policies, i)
	return stateOf(i) != "" || i.Status.Condition(api.ConditionRemediated).Status == api.False || policy != nil && faultOf(policy, i) != nil
}

// tally is empty if p is nil, or is not as the roster knows it.
func (r *roster) tally(p *api.HealthPolicy) tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p == nil || !sameRules(r.tallies[p.Metadata.Name].policy, p) {
		return tally{}
	}
	return r.tallies[p.Metadata.Name]
}

func (r *roster) openCases() map[resource.Key]time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.cases)
}

func sameRules(a, b *api.HealthPolicy) bool {
	return a != nil && a.Metadata.UID == b.Metadata.UID && a.Metadata.Generation == b.Metadata.Generation
}
