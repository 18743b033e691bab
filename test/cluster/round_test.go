package cluster

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/invariants"
	"github.com/metalbus/metalbus/test/site"
)

// counts is what happened in some rounds.
type counts struct {
	rounds, requests, events int
	// rebuilt counts views, and silent those among them whose consumer delivered
	// nothing although the log took writes.
	rebuilt, silent int
	leasesLost      int
	longestGap      time.Duration
}

func (sum *counts) add(more counts) {
	sum.rounds, sum.requests, sum.events = sum.rounds+more.rounds, sum.requests+more.requests, sum.events+more.events
	sum.rebuilt, sum.silent, sum.leasesLost = sum.rebuilt+more.rebuilt, sum.silent+more.silent, sum.leasesLost+more.leasesLost
	sum.longestGap = max(sum.longestGap, more.longestGap)
}

// round has one fault under load, lets the load end, and checks all promises.
func (c *cluster) round(name string, fault func(*cluster, *load)) (sum counts) {
	t := c.t
	logs := func(sign int) {
		sum.rebuilt += sign * c.logged("the event log is back")
		sum.silent += sign * c.logged("the consumer delivers nothing")
		sum.leasesLost += sign * c.logged("the lease is lost; standing by")
	}
	logs(-1)
	start := c.gather()
	before := tenantEvents(c, start)
	watch := c.subscribe(before[len(before)-1].Cursor)
	defer watch.stop()

	l := c.startLoad(name)
	l.progress()
	fault(c, l)
	l.progress()
	l.finish()
	c.whole()
	c.awaitViews()

	end := c.gather()
	require.NoError(t, invariants.Check(end))
	require.Equal(t, start.Events[0], end.Events[0], "the oldest event is kept")
	stored := tenantEvents(c, end)[len(before):]
	c.checkEffects(l.outcomes, stored)
	c.checkHardware(l.outcomes, end.Journal[len(start.Journal):])
	c.checkSubscriber(watch, stored)
	require.False(t, t.Failed(), "in round %s", name)

	logs(1)
	sum.rounds, sum.requests, sum.events, sum.longestGap = 1, len(l.outcomes), len(stored), l.gap
	return sum
}

func (c *cluster) gather() invariants.Evidence { return site.Gather(c.t, c.js, c.config, c.rack.URL) }

func tenantEvents(c *cluster, e invariants.Evidence) (all []events.Event) {
	for _, raw := range e.Events {
		var event events.Event
		require.NoError(c.t, json.Unmarshal(raw, &event))
		o, err := event.Object()
		require.NoError(c.t, err)
		if o.Head().Metadata.Tenant == tenant {
			all = append(all, event)
		}
	}
	return all
}

// checkEffects wants one event for each request, and none from no request.
func (c *cluster) checkEffects(outcomes []events.Outcome, stored []events.Event) {
	type effect struct {
		request, uid string
		what         events.What
		generation   int64
	}
	whats := map[events.Result]events.What{
		events.ResultCreated: events.Created, events.ResultUpdated: events.Updated, events.ResultDeleting: events.Deleting,
	}
	var want, have []effect
	for _, o := range outcomes {
		want = append(want, effect{o.ID, o.UID, whats[o.Result], o.Generation})
	}
	for _, event := range stored {
		o, err := event.Object()
		require.NoError(c.t, err)
		if i, ok := o.(*api.Instance); ok && event.Source == "/metalbus/api" {
			have = append(have, effect{event.CorrelationID, i.Metadata.UID, event.What(), i.Metadata.Generation})
		}
	}
	assert.ElementsMatch(c.t, want, have)
}

// checkHardware wants each instance deployed once, started twice and wiped
// once, and none of that for anything else.
func (c *cluster) checkHardware(outcomes []events.Outcome, journal []*hardware.Action) {
	life := []hardware.Kind{hardware.Deploy, hardware.Boot, hardware.Boot, hardware.Wipe}
	want, have := map[string][]hardware.Kind{}, map[string][]hardware.Kind{}
	for _, o := range outcomes {
		want[o.UID] = life
	}
	for _, action := range journal {
		if slices.Contains(life, action.Kind) {
			stamp, _ := action.Extra["metalbus"].(map[string]any)
			uid, _ := stamp["uid"].(string)
			have[uid] = append(have[uid], action.Kind)
		}
	}
	assert.Equal(c.t, want, have)
}

// checkSubscriber wants exactly the log, whose revisions the checker has found whole.
func (c *cluster) checkSubscriber(watch *subscriber, stored []events.Event) {
	var want []string
	for _, event := range stored {
		want = append(want, event.ID)
	}
	c.eventually("the subscriber has the last event", func() bool {
		seen, err := watch.state()
		return err != nil || slices.Contains(seen, want[len(want)-1])
	})
	seen, err := watch.state()
	require.NoError(c.t, err)
	assert.Equal(c.t, want, seen)
}
