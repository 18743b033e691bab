package healthwatcher_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/healthwatcher"
)

const often, never = time.Millisecond, 24 * time.Hour

// site is the watcher with the real driver, on the simulated rack.
type site struct {
	*testing.T
	bus    *logtest.Bus
	driver backend.Driver
	rack   *sim.Rack
	logs   *observer.ObservedLogs
	around func(subject string, write func() error) error
	sweeps atomic.Int64
	swept  reconcile.Signal
}

func newSite(t *testing.T, options sim.Options) *site {
	options.Instant = true
	rack, err := sim.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rack.Close()) })
	driver, err := ironic.New(ironic.Settings{URL: rack.URL, Nodes: ironic.Filter{All: true}}, zap.NewNop())
	require.NoError(t, err)
	return &site{T: t, bus: logtest.New(t), driver: driver, rack: rack, swept: reconcile.NewSignal()}
}

// counted counts the sweeps as they begin.
type counted struct {
	backend.Driver
	site *site
}

func (c counted) Health(ctx context.Context) (map[string]backend.Health, error) {
	c.site.sweeps.Add(1)
	c.site.swept.Raise()
	return c.Driver.Health(ctx)
}

func (s *site) watch(interval time.Duration) (stop func()) {
	core, logs := observer.New(zap.DebugLevel)
	s.logs = logs
	env := service.Env{Config: config.Default(), Logger: zap.New(core), Log: s.bus.Open(s.T, eventlog.Options{Around: s.around}), Hosts: counted{s.driver, s}}
	env.Config.Health.Interval = api.Duration(interval)
	return logtest.Run(s.T, func(ctx context.Context) error { return healthwatcher.Run(ctx, env) })
}

// awaitSweeps returns once n sweeps have begun and ended.
func (s *site) awaitSweeps(n int64) {
	for goal := s.sweeps.Load() + n + 1; s.sweeps.Load() < goal; {
		select {
		case <-s.swept:
		case <-time.After(logtest.Patience):
			require.FailNow(s.T, "the sweeps have stopped")
		}
	}
}

func (s *site) discover(names ...string) {
	for _, name := range names {
		logtest.Create(s.T, s.bus.Log, api.Fleet, name, &api.Host{Status: api.HostStatus{ExternalID: s.rack.NodeID(name)}})
	}
}

func (s *site) assign(instance *api.Instance, host string) {
	owner := resource.OwnerOf(instance)
	logtest.Edit(s.T, s.bus.Log, api.Fleet, host, func(h *api.Host) { h.Status.Owner = &owner })
	logtest.Edit(s.T, s.bus.Log, owner.Tenant, owner.Name, func(i *api.Instance) { i.Status.Host = &api.HostRef{Name: host} })
}

func (s *site) set(value string, hosts ...string) {
	require.NoError(s.T, s.rack.SetHealth(value, hosts...))
}

func await[T api.Object](s *site, tenant, name, reason string) T {
	s.Helper()
	return logtest.Await(s.T, s.bus.Log, tenant, name, func(o T) bool { return o.Common().Condition(api.ConditionHealthy).Reason == reason })
}

func (s *site) awaitHost(name, reason string) *api.Host {
	return await[*api.Host](s, api.Fleet, name, reason)
}
func (s *site) awaitWeb(reason string) { await[*api.Instance](s, "acme", "web", reason) }

func (s *site) changes(key resource.Key) (n int) {
	for _, event := range s.bus.History(s.T, key) {
		if strings.HasSuffix(event.Type, string(events.HealthChanged)) {
			n++
		}
	}
	return n
}

// revisions is how many events the hosts have had.
func (s *site) revisions() (n int64) {
	require.NoError(s.T, s.bus.Log.Sync(s.Context()))
	for _, host := range eventlog.List[*api.Host](s.bus.Log) {
		n += host.Metadata.Revision
	}
	return n
}

var anyHost = resource.KeyFor[*api.Host](api.Fleet, "*")

func TestTenSweepsOverAThousandUnchangedHostsWriteNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Options{Hosts: 1000})
	s.discover(s.rack.Hosts()...)
	s.watch(often)
	s.awaitRecord(0)
	require.EqualValues(t, 2000, s.revisions())

	s.awaitSweeps(10)
	require.EqualValues(t, 2000, s.revisions())
	s.set("Critical", "host-1000")
	require.Equal(t, "Critical", s.awaitHost("host-1000", "CriticalError").Status.Health)
	s.awaitSweeps(1)
	require.EqualValues(t, 2001, s.revisions())
	require.Equal(t, 1, s.changes(resource.KeyFor[*api.Host](api.Fleet, "host-1000")))
	require.Empty(t, s.logs.All())

	requests := s.rack.Requests()
	require.Len(t, requests, 1)
	require.LessOrEqual(t, int64(requests[sim.Request{Method: "GET", Path: "/v1/nodes", Version: "1.109"}]), 2*s.sweeps.Load())
}

func TestARestartRepeatsNoChangeAndMissesNone(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Options{Hosts: 2})
	s.discover("host-1", "host-2")
	s.set("Warning", "host-1")
	stop := s.watch(often)
	s.awaitRecord(0)
	stop()
	require.Equal(t, 1, s.changes(anyHost))

	s.set("Critical", "host-2")
	s.watch(often)
	s.awaitHost("host-2", "CriticalError")
	s.awaitSweeps(2)
	require.Equal(t, 2, s.changes(anyHost))
	require.EqualValues(t, 5, s.revisions())
}

func TestAnInstanceFollowsTheHostThatItOwns(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Options{Hosts: 2})
	s.discover("host-1", "host-2")
	s.watch(often)
	web := logtest.Create(t, s.bus.Log, "acme", "web", &api.Instance{})
	s.awaitHost("host-1", "Healthy")
	s.assign(web, "host-1")
	s.awaitWeb("Healthy")
	require.Zero(t, s.changes(resource.KeyOf(web)))

	for _, step := range [][2]string{{hardware.HealthLost, "BMCUnreachable"}, {"Critical", "CriticalError"}} {
		s.set(step[0], "host-1")
		s.awaitWeb(step[1])
	}
	s.assign(web, "host-2")
	s.awaitWeb("Healthy")

	// An instance of the same name, but another uid.
	logtest.Edit(t, s.bus.Log, api.Fleet, "host-2", func(h *api.Host) { h.Status.Owner.UID = "earlier" })
	s.awaitWeb("")
}

func TestNewHostsGetTheirHealthWithoutWaitingForTheInterval(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Options{Hosts: 50})
	s.set("Critical", "host-50")
	s.watch(never)
	s.awaitRecord(0)
	s.discover(s.rack.Hosts()...)
	s.awaitHost("host-50", "CriticalError")
	require.EqualValues(t, 1, s.sweeps.Load(), "the last sweep had them all")

	logtest.Create(t, s.bus.Log, api.Fleet, "late", &api.Host{Status: api.HostStatus{ExternalID: "in-no-sweep"}})
	s.awaitHost("late", "NotReported")
	require.Greater(t, s.sweeps.Load(), int64(1), "a host is not called unknown on an older sweep")
}

func TestAFailedReadKeepsWhatWasKnownAndIsLoggedOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Options{Hosts: 2})
	s.discover("host-1")
	s.watch(often)
	s.awaitHost("host-1", "Healthy")
	s.rack.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	s.awaitSweeps(3)
	s.discover("host-2")
	s.awaitHost("host-2", "NotReported")
	require.Equal(t, 1, s.logs.Len())

	s.rack.Intercept(nil)
	s.awaitHost("host-2", "Healthy")
	s.awaitSweeps(1)
	require.Equal(t, 2, s.logs.Len())
	require.Zero(t, s.changes(anyHost))
}

func TestAnOlderIronicCostsOneLogLineAndOneSweep(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Options{Hosts: 3, MaxVersion: 108})
	stop := s.watch(often)
	for _, name := range s.rack.Hosts() {
		s.discover(name)
		s.awaitHost(name, "NotReported")
	}
	stop()
	require.Equal(t, 1, s.logs.Len())
	require.Contains(t, s.logs.All()[0].Message, "health is not available")
	require.EqualValues(t, 1, s.sweeps.Load())
}

// awaitRecord waits for a recorded sweep that began at position or later.
func (s *site) awaitRecord(position uint64) {
	ctx, cancel := context.WithTimeout(s.Context(), logtest.Patience)
	defer cancel()
	records.Sweeps(s.bus.Log).Watch(ctx, func(_ string, _, now *records.Sweep) {
		if now.From >= position {
			cancel()
		}
	})
	<-ctx.Done()
	require.ErrorIs(s.T, ctx.Err(), context.Canceled, "no sweep was recorded")
}

func TestASweepIsRecordedOnlyOnceEveryInstanceShowsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Options{Hosts: 20})
	s.discover(s.rack.Hosts()...)
	for i, host := range s.rack.Hosts() {
		s.assign(logtest.Create(t, s.bus.Log, "acme", fmt.Sprint("web-", i), &api.Instance{}), host)
	}
	s.set("Critical", s.rack.Hosts()...)
	var refusals, stored atomic.Int64
	s.around = func(subject string, write func() error) error {
		if strings.HasSuffix(subject, ".web-7") && refusals.Add(1) <= 2 {
			return errors.New("the stream is full")
		}
		if strings.Contains(subject, ".sweep.") && stored.Load() < 20 {
			t.Error("a sweep was recorded before its changes")
		}
		err := write()
		if err == nil && strings.Contains(subject, ".instance.") {
			stored.Add(1)
		}
		return err
	}
	s.watch(often)
	s.awaitRecord(0)
	require.Equal(t, 20, s.changes(resource.KeyFor[*api.Instance]("acme", "*")))
	// Remediation needs a sweep that is later than the change.
	s.awaitRecord(s.bus.Log.Position())
}
