package accounting

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// world has a clock of its own, in the past, and does the service's rounds by hand.
type world struct {
	*logtest.Bus
	t     *testing.T
	now   atomic.Int64
	trail *audit.Trail
	// earlier writes as the release before the trail did.
	earlier *eventlog.Log
	acme    *api.Tenant
}

func at(text string) time.Time {
	moment, err := audit.ParseTime(text)
	if err != nil {
		panic(err)
	}
	return moment
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{Bus: logtest.New(t), t: t}
	w.earlier = w.Open(t, eventlog.Options{})
	w.set("2020-01-01")
	var err error
	w.trail, err = audit.Open(t.Context(), audit.Options{
		Log: w.Log, JS: w.JS, Logger: zap.NewNop(), TenantBytes: 1 << 16, Now: func() time.Time { return time.UnixMilli(w.now.Load()) },
	})
	require.NoError(t, err)
	w.acme = logtest.Create(t, w.Log, api.Fleet, "acme", &api.Tenant{})
	return w
}

func (w *world) set(moment string) { w.now.Store(at(moment).UnixMilli()) }

// round is the first of a service that has just started.
func (w *world) round() {
	a := &accountant{Env: service.Env{Config: config.Default(), Log: w.Log, Audit: w.trail, CheckLease: func() error { return nil }}}
	a.noted.Store(true)
	require.NoError(w.t, w.Log.Sync(w.t.Context()))
	require.NoError(w.t, a.round(w.t.Context()))
}

func (w *world) run(log *eventlog.Log, name, host string, labels map[string]string) {
	i := &api.Instance{Spec: api.InstanceSpec{HostType: "small"}, Status: api.InstanceStatus{Host: &api.HostRef{Name: host}}}
	i.Metadata.Labels = labels
	i.Status.Conditions = []api.Condition{{Type: api.ConditionHostAssigned, Status: api.True, LastTransitionTime: time.UnixMilli(w.now.Load()).UTC()}}
	logtest.Create(w.t, log, "acme", name, i)
	logtest.Create(w.t, log, api.Fleet, host, &api.Host{Status: api.HostStatus{Owner: new(resource.OwnerOf(i))}})
}

func (w *world) edit(name string, change func(*api.Instance)) {
	logtest.Edit(w.t, w.Log, "acme", name, change)
}

func (w *world) usage(from, to string) events.Usage {
	require.NoError(w.t, w.trail.Append(w.t.Context(), nil))
	usage, err := w.trail.Usage(w.t.Context(), events.UsagePeriod{From: at(from), To: at(to)}, "")
	require.NoError(w.t, err)
	return usage
}

func lines(usage events.Usage) (all []string) {
	for _, l := range usage.Lines {
		all = append(all, strings.TrimSpace(fmt.Sprint(l.Name, " ", l.Host, l.Address, " ", l.Hours, " ", l.Labels["team"])))
	}
	return all
}

func (w *world) find(filter events.AuditFilter) []events.AuditEntry {
	page, err := w.trail.Find(w.t.Context(), audit.Search{AuditFilter: filter, Most: 1000, MostBytes: 1 << 30})
	require.NoError(w.t, err)
	return page.Entries
}

func (w *world) verify() *events.Verification {
	found, err := w.trail.Verify(w.t.Context(), &audit.Chain{})
	require.NoError(w.t, err)
	return found
}

func TestHoursAreExactAcrossMonthsReplacementsAndRestarts(t *testing.T) {
	w := newWorld(t)
	w.round()
	w.set("2020-01-31T22:30:00Z")
	w.run(w.Log, "web", "host-1", map[string]string{"team": "red"})
	logtest.Create(t, w.Log, "acme", "door", &api.ExternalIP{Status: api.ExternalIPStatus{Address: "192.0.2.1"}})
	w.set("2020-02-10")
	w.edit("web", func(i *api.Instance) { i.Metadata.Labels["team"] = "blue" })
	w.round()
	w.set("2020-02-29T12:00:00Z")
	w.edit("web", func(i *api.Instance) { i.Status.Leaving = api.LeavingReplaced })
	w.set("2020-02-29T18:00:00Z")
	w.edit("web", func(i *api.Instance) { i.Status.Leaving, i.Status.Host.Name = "", "host-2" })
	w.set("2020-03-01T00:15:00Z")
	logtest.Delete[*api.Instance](t, w.Log, "acme", "web")
	w.set("2020-04-02") // the service was down since the tenth of February
	w.round()

	assert.Equal(t, []string{"door 192.0.2.1 1.5", "web host-1 1.5 red"}, lines(w.usage("2020-01", "2020-02")))
	assert.Equal(t, []string{"door 192.0.2.1 696", "web host-1 684 blue", "web host-2 6 blue"}, lines(w.usage("2020-02", "2020-03")))
	assert.Equal(t, []string{"door 192.0.2.1 744", "web host-2 0.25 blue"}, lines(w.usage("2020-03", "2020-04")))
	assert.Equal(t, []events.UsageTotal{
		{Tenant: "acme", TenantUID: w.acme.Metadata.UID, Kind: "externalip", Hours: 1.5 + 696 + 744},
		{Tenant: "acme", TenantUID: w.acme.Metadata.UID, Kind: "instance", HostType: "small", Hours: 1.5 + 690 + 0.25},
	}, w.usage("2020-01", "2020-04").Totals)
	for _, e := range w.find(events.AuditFilter{}) {
		assert.False(t, e.Found, "%+v", e)
	}
}

func TestAReservationCountsTheHostsThatItHoldsUntilItExpires(t *testing.T) {
	w := newWorld(t)
	w.round()
	gpus := &api.Reservation{Spec: api.ReservationSpec{Tenant: "acme", HostType: "gpu", Count: 4, ExpiresAt: new(at("2020-01-05"))}}
	gpus.Metadata.Owner = new(resource.RefOf(w.acme))
	logtest.Create(t, w.Log, api.Fleet, "gpus", gpus)
	for _, step := range []struct {
		day         string
		held, inUse int
	}{{"2020-01-02", 3, 0}, {"2020-01-03", 4, 1}} {
		w.set(step.day)
		logtest.Edit(t, w.Log, api.Fleet, "gpus", func(r *api.Reservation) { r.Status.Held, r.Status.InUse = step.held, step.inUse })
	}
	w.set("2020-02")
	w.round()
	assert.Equal(t, []events.UsageTotal{
		{Tenant: "acme", TenantUID: w.acme.Metadata.UID, Kind: "reservation", HostType: "gpu", Hours: 3*24 + 4*48, IdleHours: 3*24 + 3*48},
	}, w.usage("2020-01", "2020-02").Totals)
	assert.Len(t, w.find(events.AuditFilter{Type: "usage"}), 3)
}

func TestWhatRanBeforeAnUpgradeCountsFromItsOwnStart(t *testing.T) {
	w := newWorld(t)
	w.set("2019-12-31")
	w.run(w.earlier, "old", "host-1", nil)
	w.run(w.earlier, "brief", "host-2", nil)
	require.NoError(t, w.Log.Sync(t.Context()))
	w.set("2020-01-02")
	logtest.Delete[*api.Instance](t, w.Log, "acme", "brief")
	_, err := w.trail.Usage(t.Context(), events.UsagePeriod{From: at("2019-12"), To: at("2020-01")}, "")
	require.ErrorIs(t, err, audit.ErrNotBegun)
	w.set("2020-01-03")
	w.round()

	december := w.usage("2019-12", "2020-01")
	assert.Equal(t, []string{"brief host-2 24", "old host-1 24"}, lines(december))
	assert.Equal(t, at("2020-01-01"), december.CompleteFrom)
	assert.Equal(t, []string{"brief host-2 24", "old host-1 48"}, lines(w.usage("2020-01", "2020-01-03")))
	claims := w.find(events.AuditFilter{Host: "host-1", Since: at("2019-12-31"), Until: at("2020-01-01")})
	require.Len(t, claims, 1)
	assert.Equal(t, "old", claims[0].Name)

	// A process of the earlier release may still be at work.
	logtest.Delete[*api.Instance](t, w.earlier, "acme", "old")
	w.set("2020-01-04")
	w.round()
	assert.Equal(t, []string{"old host-1 24"}, lines(w.usage("2020-01-03", "2020-02")))
}

func TestExpiryKeepsTheChainWholeAndWhatIsStillUnderWay(t *testing.T) {
	w := newWorld(t)
	w.run(w.Log, "lasting", "host-1", nil)
	w.run(w.Log, "gone", "host-2", nil)
	w.set("2020-01-02")
	logtest.Delete[*api.Instance](t, w.Log, "acme", "gone")
	for _, day := range []string{"2020-01-02", "2020-01-20", "2021-02-04"} {
		w.set(day)
		w.round()
	}
	require.NotEmpty(t, w.find(events.AuditFilter{Type: "instance.deleting"}), "it is 399 days old")
	used, _ := w.trail.Spent(w.acme)
	require.NotZero(t, used)

	w.set("2021-03-01")
	w.round()
	assert.Empty(t, w.find(events.AuditFilter{Type: "instance"}))
	found := w.verify()
	assert.Empty(t, found.Problems)
	assert.Greater(t, found.First, uint64(5))
	w.round()
	used, _ = w.trail.Spent(w.acme)
	assert.Zero(t, used)
	assert.Equal(t, []string{"lasting host-1 672"}, lines(w.usage("2021-02", "2021-03")))
	january := w.usage("2020-01", "2020-02")
	assert.Equal(t, []string{"lasting host-1 744"}, lines(january))
	assert.Equal(t, at("2020-01-20"), january.CompleteFrom)
	claims := w.find(events.AuditFilter{Host: "host-1", Since: at("2021-02-14"), Until: at("2021-02-15")})
	require.Len(t, claims, 1)
	assert.Equal(t, []any{events.AuditHostClaimed, "lasting", at("2020-01-01")}, []any{claims[0].Type, claims[0].Name, claims[0].Time})
}

func TestACheckpointLargerThanAMessageIsWhole(t *testing.T) {
	w := newWorld(t)
	labels := map[string]string{}
	for n := range 64 {
		labels[fmt.Sprintf("%0253d/%063d", 0, n)] = strings.Repeat("v", 63)
	}
	for n := range 50 {
		w.run(w.earlier, fmt.Sprint("web-", n), fmt.Sprint("host-", n), labels)
	}
	w.round()
	assert.Greater(t, len(w.find(events.AuditFilter{Type: events.AuditCheckpoint})), 1)
	w.set("2020-03-01")
	assert.Equal(t, 50*24.0, w.usage("2020-02-01", "2020-02-02").Totals[0].Hours)
}

func TestDamageIsRecordedOnceAndIsAFinding(t *testing.T) {
	w := newWorld(t)
	w.now.Store(time.Now().UnixMilli())
	w.round()
	require.Nil(t, records.Reports(w.Log).Get(service.Accounting))
	stream, err := w.JS.Stream(t.Context(), audit.Stream)
	require.NoError(t, err)
	require.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	w.round()
	w.round()
	assert.Len(t, w.find(events.AuditFilter{Type: events.AuditDamaged}), 1)
	assert.Contains(t, records.Reports(w.Log).Get(service.Accounting).Findings[0].Problem, "entries 1 to 1 are missing")
}
