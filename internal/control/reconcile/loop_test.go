package reconcile_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

type step = reconcile.Step[*api.Subnet]

type rig struct {
	*logtest.Bus
	t    *testing.T
	loop *reconcile.Loop[*api.Subnet]
	logs *observer.ObservedLogs
	stop func()
}

// start runs the steps, and a last one that declares a subnet ready.
func start(t *testing.T, steps ...step) *rig {
	core, logs := observer.New(zap.DebugLevel)
	r := &rig{Bus: logtest.New(t), t: t, logs: logs}
	steps = append(steps, step{Name: "ready", Condition: api.ConditionReady, Run: func(context.Context, *api.Subnet) reconcile.Result {
		return reconcile.Done("Built", "built")
	}})
	writes := eventlog.Writes{Fields: []string{"status.gateway"}, Conditions: []string{"Found", "Extra"}}
	r.loop = reconcile.New(reconcile.Spec[*api.Subnet]{Log: r.Log, Logger: zap.New(core), Writes: writes, Summarises: true, Plan: func(*api.Subnet) []step { return steps }})
	r.stop = logtest.Run(t, func(ctx context.Context) error { r.loop.Run(ctx); return nil })
	return r
}

func (r *rig) create(name string) { logtest.Create(r.t, r.Log, "acme", name, &api.Subnet{}) }

func (r *rig) await(name, reason string) *api.Subnet {
	return logtest.Await(r.t, r.Log, "acme", name, func(s *api.Subnet) bool { return s.Status.Condition(api.ConditionReady).Reason == reason })
}

func (r *rig) whats(name string) (all []events.What) {
	for _, event := range r.History(r.t, resource.KeyFor[*api.Subnet]("acme", name)) {
		all = append(all, event.What())
	}
	return all
}

func TestWaitingStepShowsInBothConditionsUntilWoken(t *testing.T) {
	var there atomic.Bool
	r := start(t, step{Name: "find", Condition: "Found", Run: func(context.Context, *api.Subnet) reconcile.Result {
		if !there.Load() {
			return reconcile.Waiting("Absent", "no %s yet", "network")
		}
		return reconcile.Done("Found", "found")
	}})
	r.create("a")
	waiting := r.await("a", "Absent")
	assert.Equal(t, "no network yet", waiting.Status.Condition("Found").Message)
	assert.Equal(t, api.PhasePending, waiting.Status.Phase)
	assert.EqualValues(t, 1, waiting.Status.ObservedGeneration)

	there.Store(true)
	r.loop.Wake("acme", "a")
	assert.True(t, r.await("a", "Built").Status.IsTrue("Found"))
	assert.Equal(t, []events.What{events.Created, events.Progressed, events.Progressed, events.Ready}, r.whats("a"))
}

func TestRetriedFaultIsOneEventAndTwoLogLinesAndHidesItsError(t *testing.T) {
	var calls atomic.Int32
	r := start(t, step{Name: "build", Run: func(context.Context, *api.Subnet) reconcile.Result {
		if calls.Add(1) < 4 {
			return reconcile.Retry(errors.New("switch 10.9.9.9 is down"), "SwitchDown", "the switch is down")
		}
		return reconcile.Next()
	}})
	r.create("a")
	r.await("a", "Built")
	assert.Equal(t, []events.What{events.Created, events.Progressed, events.Ready}, r.whats("a"))
	for _, event := range r.History(t, resource.KeyFor[*api.Subnet]("acme", "a")) {
		assert.NotContains(t, string(event.Data), "10.9.9.9")
	}
	require.Eventually(t, func() bool { return r.logs.Len() >= 2 }, logtest.Patience, 1e6)
	r.stop()
	assert.Equal(t, 2, r.logs.Len())
	assert.EqualValues(t, 4, calls.Load(), "the loop's own writes must not wake it")
}

func TestStalledFailsTheResourceUntilItChanges(t *testing.T) {
	r := start(t, step{
		Name: "check", Done: func(s *api.Subnet) bool { return s.Spec.IPv4CIDR != "" },
		Run: func(context.Context, *api.Subnet) reconcile.Result { return reconcile.Stalled("NoRange", "no range") },
	})
	r.create("a")
	assert.Equal(t, api.PhaseFailed, r.await("a", "NoRange").Status.Phase)
	logtest.Edit(t, r.Log, "acme", "a", func(s *api.Subnet) { s.Spec.IPv4CIDR = "10.0.0.0/24" })
	assert.Equal(t, api.PhaseReady, r.await("a", "Built").Status.Phase)
	assert.Equal(t, []events.What{events.Created, events.Failed, events.Updated, events.Ready}, r.whats("a"))
}

func TestStepThatWasOvertakenDecidesAgain(t *testing.T) {
	var r *rig
	r = start(t, step{Name: "copy", Run: func(_ context.Context, s *api.Subnet) reconcile.Result {
		if s.Spec.IPv4CIDR == "" {
			logtest.Edit(t, r.Log, "acme", "a", func(s *api.Subnet) { s.Spec.IPv4CIDR = "new" })
		}
		s.Status.Gateway = "of " + s.Spec.IPv4CIDR
		return reconcile.Next()
	}})
	r.create("a")
	assert.Equal(t, "of new", r.await("a", "Built").Status.Gateway)
	assert.Len(t, r.whats("a"), 4)
}

func TestSlowStepHoldsUpNoOtherResource(t *testing.T) {
	entered := make(chan struct{})
	r := start(t, step{Name: "call", Run: func(ctx context.Context, s *api.Subnet) reconcile.Result {
		if s.Metadata.Name == "slow" {
			close(entered) // a second worker on it would panic here
			<-ctx.Done()
		}
		return reconcile.Next()
	}})
	r.create("slow")
	<-entered
	r.loop.Wake("acme", "slow")
	r.create("quick")
	r.await("quick", "Built")
	r.stop()
	assert.Equal(t, []events.What{events.Created}, r.whats("slow"))
}

func TestStepAsideWaitsWithoutHoldingUpTheRest(t *testing.T) {
	r := start(t, step{Name: "extra", Condition: "Extra", Aside: true, Run: func(context.Context, *api.Subnet) reconcile.Result {
		return reconcile.Waiting("Later", "later")
	}})
	r.create("a")
	assert.Equal(t, "Later", r.await("a", "Built").Status.Condition("Extra").Reason)
}

func TestBriefWaitIsReportedOnceItLasts(t *testing.T) {
	r := start(t, step{Name: "find", Run: func(context.Context, *api.Subnet) reconcile.Result {
		return reconcile.Waiting("Absent", "not yet").Brief()
	}})
	r.create("a")
	r.await("a", "Absent")
}

func TestStepThatWritesAnotherServicesFieldSavesNothing(t *testing.T) {
	r := start(t, step{Name: "planted", Run: func(_ context.Context, s *api.Subnet) reconcile.Result {
		s.Spec.IPv4CIDR = "10.1.0.0/24"
		return reconcile.Next()
	}})
	r.create("a")
	require.Eventually(t, func() bool { return r.logs.FilterField(zap.String("step", "planted")).Len() > 0 }, logtest.Patience, time.Millisecond)
	assert.Contains(t, r.logs.All()[0].ContextMap()["error"], "has not declared that it writes spec")
	assert.Equal(t, []events.What{events.Created}, r.whats("a"))
}
