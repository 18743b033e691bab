package histories

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/invariants"
	"github.com/metalbus/metalbus/test/site"
)

// check follows a rest. The model does not know each last event, such as a
// count in a status, so the system only has to fall idle in the end.
func (r *run) check() (stored []events.Event) {
	r.stage.disarm()
	for deadline := time.Now().Add(site.Patience); ; r.rest() {
		r.await(1, never)
		var accounts *invariants.Accounts
		e := site.GatherIdle(r.t, r.site.Daemon.Bus.JS, r.site.Config, r.site.Rack.URL, func() { accounts = r.site.Admin.Accounts(); r.await(3, never) })
		e.Accounts = accounts
		patient := time.Now().Before(deadline)
		if len(e.Later) > 0 && patient {
			continue
		}
		err := invariants.Check(e)
		if err != nil && patient {
			e.Idle = false
			require.NoError(r.t, invariants.Check(e))
			r.await(10, never)
			continue
		}
		require.NoError(r.t, err)
		stored = make([]events.Event, len(e.Events))
		for n, raw := range e.Events {
			require.NoError(r.t, json.Unmarshal(raw, &stored[n]))
		}
		require.NoError(r.t, r.compareCounts(r.lastStates(stored), e.Journal))
		return stored
	}
}

func (r *run) lastStates(stored []events.Event) map[string]*api.Instance {
	last := map[string]*api.Instance{}
	for _, event := range stored {
		o, err := event.Object()
		require.NoError(r.t, err)
		if i, ok := o.(*api.Instance); ok {
			last[i.Metadata.UID] = i
		}
	}
	return last
}

// cost is what the rack has done under one instance's stamp.
type cost struct {
	count, last map[hardware.Kind]int
	troubled    bool
}

// compareCounts holds the rack's journal to the requests: each was carried out,
// and nothing twice. Requests in quick succession may be served by one action.
func (m *model) compareCounts(instances map[string]*api.Instance, journal []*hardware.Action) (err error) {
	costs := map[string]*cost{}
	for uid := range instances {
		costs[uid] = &cost{count: map[hardware.Kind]int{}, last: map[hardware.Kind]int{}}
	}
	for _, a := range journal {
		if c := costs[invariants.StampOf(a).UID]; c != nil && !a.Fallthrough {
			c.count[a.Kind]++
			c.last[a.Kind], c.troubled = int(a.Seq), c.troubled || m.troubled[a.Host]
		}
	}
	for uid, i := range instances {
		ofMember := 1 + int(i.Spec.ReinstallTrigger) // only rollouts raise a member's
		c, asked := costs[uid], *cmp.Or(m.asked[uid], &work{deploys: ofMember, boots: ofMember})
		most := map[hardware.Kind]int{hardware.Deploy: asked.deploys, hardware.Boot: asked.boots}
		if resource.Forced(i) {
			most[hardware.Wipe] = 2 // its own may have gone unconfirmed, and then a recovery wipes again
		} else if resource.Deleting(i) {
			most[hardware.Wipe] = 1
		}
		if c.troubled {
			// Each move to another host, and each repair, has a serial of its own.
			installs, repairs := int(i.Status.Attempts.Serial), int(cmp.Or(i.Status.Remediation, &api.Remediation{}).Serial)
			most = map[hardware.Kind]int{hardware.Deploy: installs, hardware.Boot: asked.boots + repairs, hardware.Wipe: c.count[hardware.Wipe]}
		}
		complain := func(format string, args ...any) {
			err = errors.Join(err, fmt.Errorf("%s (%s) %s", resource.KeyOf(i), uid, fmt.Sprintf(format, args...)))
		}
		for _, kind := range []hardware.Kind{hardware.Deploy, hardware.Boot, hardware.Wipe} {
			if c.count[kind] > most[kind] {
				complain("had %d of %s, and %d at most were due", c.count[kind], kind, most[kind])
			}
		}
		if calledOff := i.Status.Condition(api.ConditionReinstalled).Status == api.False; calledOff && (asked.revoked || c.troubled) {
			asked.reinstallAfter = 0
		}
		if resource.AtGoal(i) && c.last[hardware.Deploy] <= asked.reinstallAfter {
			complain("is at its goal without a deploy after action %d", asked.reinstallAfter)
		}
		if after := max(asked.reinstallAfter, asked.restartAfter); i.Status.Phase == api.PhaseReady && c.last[hardware.Boot] <= after {
			complain("is ready without a boot after action %d", after)
		}
	}
	return err
}

// tallyEvents shows how deep the histories went.
func (r *run) tallyEvents(stored []events.Event) {
	r.total.add("events", len(stored))
	for _, i := range r.lastStates(stored) {
		if i.Metadata.Owner != nil {
			r.total.add("members' reinstalls by rollouts", int(i.Spec.ReinstallTrigger))
		}
	}
	for _, event := range stored {
		switch what := event.What(); what {
		case events.HostAssigned, events.Provisioned, events.DeployFailed, events.RemediationRequested, events.Quarantined, events.Released, events.Reserved:
			r.total.add("events: "+string(what), 1)
		}
	}
}
