package client_test

import (
	"context"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func replay(ctx context.Context, t *testing.T, c *client.Client, filter client.Filter) (history []events.Event) {
	for event, err := range c.Replay(ctx, filter) {
		require.NoError(t, err)
		history = append(history, event)
	}
	return history
}

func TestWatchGivesEveryRevisionOnceThroughOutages(t *testing.T) {
	ctx, server, _ := setup(t)
	c, wire := connectByCable(t, server)
	logtest.Create(t, server.Log, "demo", "web-1", instance(""))
	written, seen := int64(1), int64(0)
	write := func() {
		for range 5 {
			written++
			server.Report(t, "demo", "web-1", events.Progressed, api.Condition{Type: "Step", Status: api.True, Reason: fmt.Sprint("R", written)})
		}
	}
	next, stop := iter.Pull2(c.Watch(ctx, client.Filter{Kind: instances}))
	defer stop()
	for _, disturb := range []func(){
		write, write,
		func() { wire.without(write) },
		func() { server.Stop(); write(); server.Start(t) },
	} {
		for disturb(); seen < written; seen++ {
			event, err, _ := next()
			require.NoError(t, err)
			o, err := event.Object()
			require.NoError(t, err)
			require.Equal(t, seen+1, o.Head().Metadata.Revision)
		}
	}
}

func TestWatchEndsOnAnExpiredCursor(t *testing.T) {
	ctx, _, c := setup(t)
	var last error
	for _, last = range c.Watch(ctx, client.Filter{Cursor: eventlog.Cursor{Log: "another", Time: time.Now()}.String()}) {
	}
	assert.True(t, client.HasCode(last, events.CodeCursorExpired), last)
}

func TestWaitFollowsAnInstanceFromCreationToItsEnd(t *testing.T) {
	ctx, server, c := setup(t)
	waitDuring := func(outcome events.Outcome, change func()) error {
		asked, err := server.NATS.SubscribeSync(events.QuerySubject("demo", events.QueryGet))
		require.NoError(t, err)
		result := make(chan error)
		go func() {
			_, err := c.Wait(ctx, client.GoalOf(outcome))
			result <- err
		}()
		_, err = asked.NextMsgWithContext(ctx)
		require.NoError(t, err)
		change()
		return <-result
	}
	created, err := c.Apply(ctx, instance("web-1"))
	require.NoError(t, err)
	assert.NoError(t, waitDuring(created, func() {
		server.Report(t, "demo", "web-1", events.Ready, api.Condition{Type: api.ConditionReady, Status: api.True})
	}))
	deleting, err := c.Delete(ctx, instances, "web-1", events.DeletionRequest{})
	require.NoError(t, err)
	assert.NoError(t, waitDuring(deleting, func() { server.Bury(t, "demo", "web-1") }))
	_, err = c.Wait(ctx, client.GoalOf(created))
	assert.ErrorAs(t, err, new(*client.FailedError))
}

func TestGoalIsJudgedByUIDAndGeneration(t *testing.T) {
	state := func(uid string, observed int64, phase api.Phase) *api.Instance {
		o := instance("a")
		o.Metadata.UID, o.Metadata.Generation, o.Status.ObservedGeneration, o.Status.Phase = uid, 2, observed, phase
		o.Status.Conditions = []api.Condition{{Type: api.ConditionFailed, Reason: "DeployFailed", Message: "bad image"}}
		if phase == api.PhaseDeleting {
			o.Metadata.Deletion = &api.Deletion{}
		}
		return o
	}
	host := &api.Host{Header: state("u", 0, "").Header}
	for name, c := range map[string]struct {
		o           api.Object
		ready, gone bool
		failure     string
	}{
		"ready":              {o: state("u", 2, api.PhaseReady), ready: true},
		"stopped":            {o: state("u", 2, api.PhaseStopped), ready: true},
		"on its way":         {o: state("u", 2, api.PhaseProvisioning)},
		"ready for the old":  {o: state("u", 1, api.PhaseReady)},
		"failed for the old": {o: state("u", 1, api.PhaseFailed)},
		"failed":             {o: state("u", 2, api.PhaseFailed), failure: "instance a failed: bad image (DeployFailed)"},
		"deleting":           {o: state("u", 2, api.PhaseDeleting), failure: "being deleted"},
		"deleted":            {o: state("u", 2, api.PhaseDeleted), gone: true, failure: "does not exist"},
		"a namesake":         {o: state("v", 2, api.PhaseReady), gone: true, failure: "does not exist"},
		"absent":             {gone: true, failure: "does not exist"},
		"a host":             {o: host, ready: true},
	} {
		goal := client.Goal{Kind: instances, Name: "a", UID: "u", Generation: 2}
		ready, err := goal.Reached(c.o)
		assert.Equal(t, c.ready, ready, name)
		if c.failure == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.failure, name)
		}
		goal.Deleted = true
		gone, err := goal.Reached(c.o)
		assert.NoError(t, err, name)
		assert.Equal(t, c.gone, gone, name)
	}
}
