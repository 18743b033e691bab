package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/flat"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
)

const mebibyte = 1 << 20

func smallBudget(c *config.Config) { c.API.DefaultStorageBytes = mebibyte }

func bulky(n int) string {
	return fmt.Sprintf(`{"metadata": {"annotations": {"a": "%05d%s"}}, "spec": {}}`, n, strings.Repeat("x", 60_000))
}

func (s *site) eventBytes(tenant string) (sum int) {
	for _, event := range s.History(s.t, resource.Key{Tenant: tenant, Kind: "*", Name: "*"}) {
		sum += len(event.Data)
	}
	return sum
}

func (s *site) eventually(holds func() bool) {
	s.t.Helper()
	require.Eventually(s.t, holds, logtest.Patience, 20*time.Millisecond)
}

func TestTenantsOwnOldestHistoryMakesRoomAndItsCursorsSaySo(t *testing.T) {
	s := newSiteWith(t, smallBudget)
	s.addTenant("other")
	s.apply("other.externalip.a", bulky(0))
	s.apply("other.externalip.a", bulky(1))
	s.apply("demo.externalip.gone", bulky(0))
	s.delete("demo.externalip.gone")
	finish[*api.ExternalIP](s, "demo", "gone")
	old, others := s.ask("demo.list.subnet", "").Cursor, s.ask("other.list.subnet", "").Cursor
	for n := range 30 {
		if n == 15 { // what an earlier process stored counts too
			s.stop()
			s.start()
		}
		s.apply("demo.externalip.a", bulky(n))
	}
	s.eventually(func() bool { return s.eventBytes("demo") <= mebibyte })

	assert.Greater(t, s.eventBytes("demo"), mebibyte/2, "no more goes than is needed")
	assert.Empty(t, s.History(t, resource.KeyFor[*api.ExternalIP]("demo", "gone")))
	assert.Len(t, s.History(t, resource.KeyFor[*api.Subnet]("demo", "default")), 1, "a live resource stays, however old")
	assert.Len(t, s.History(t, resource.KeyFor[*api.ExternalIP]("other", "a")), 2)
	assert.Equal(t, events.CodeCursorExpired, s.ask("demo.replay", events.Question{Cursor: old}).Error.Code)
	assert.Equal(t, events.CodeCursorExpired, s.ask("fleet.replay", events.Question{Cursor: old, AllTenants: true}).Error.Code)
	assert.Nil(t, s.ask("other.replay", events.Question{Cursor: others}).Error)
	assert.NotEmpty(t, s.ask("demo.replay", "").Events)
	recent := s.ask("demo.list.subnet", "").Cursor
	assert.Equal(t, events.ResultCreated, s.apply("demo.externalip.gone", `{"spec": {}}`).Result)
	assert.Len(t, s.ask("demo.replay", events.Question{Cursor: recent}).Events, 1)
}

func TestUserDataCountsAndADeletionMakesRoom(t *testing.T) {
	s := newSiteWith(t, smallBudget)
	secret := func(n int) string {
		return fmt.Sprintf(`{"spec": {"data": {"k": "%05d%s"}}}`, n, strings.Repeat("x", 60_000))
	}
	const fit = mebibyte / 61_500
	for n := range fit {
		s.apply(fmt.Sprint("demo.secret.s", n), secret(n))
	}
	for _, id := range []string{"before", "after"} {
		next := s.outcomesOf("demo", events.OutcomeKey(testSource, id, false))
		s.publish(request(id, "demo.secret.more", events.Requested, secret(99)))
		refused := next()
		require.Len(t, refused.Errors, 1, id+" a restart")
		assert.Equal(t, events.CodeQuotaExceeded, refused.Errors[0].Code)
		s.apply("demo.secret.s0", secret(len(id)+100)) // as large as what it replaces
		s.stop()
		s.start()
	}
	s.delete("demo.secret.s1")
	finish[*api.Secret](s, "demo", "s1")
	s.apply("demo.secret.more", secret(99))
	s.apply("fleet.tenant.demo", `{"spec": {"storageBytes": 2097152}}`)
	s.apply("demo.secret.yet-more", secret(98))
}

func TestDefaultQuotasAreSmallAndBindPoolsToo(t *testing.T) {
	s := newSiteWith(t, func(*config.Config) {})
	for kind, c := range map[string]struct {
		room int
		spec string
	}{
		"instance":       {10, `{"hostType": "small", "template": "noop"}`},
		"externalip":     {5, `{}`},
		"virtualnetwork": {3, `{"ipv4CIDR": "10.1.0.0/16"}`},
		"subnet":         {7, `{"virtualNetwork": "netNUMBER", "ipv4CIDR": "10.1.0.0/24"}`},
	} {
		data := func(n int) string { return `{"spec": ` + strings.ReplaceAll(c.spec, "NUMBER", fmt.Sprint(n)) + `}` }
		for n := range c.room {
			s.apply(fmt.Sprintf("demo.%s.r%d", kind, n), data(n))
		}
		refused := s.send(asOperator(request(kind, "demo."+kind+".more", events.Requested, data(99))))
		require.Len(t, refused.Errors, 1, kind)
		assert.Contains(t, refused.Errors[0].Message, "ask the operator to raise the Tenant's spec.quota.")
	}
}

func TestTenantFromBeforeTheLimitsKeepsWhatItHas(t *testing.T) {
	s := newSite(t)
	for n := range 12 {
		s.apply(fmt.Sprint("demo.instance.i", n), noop)
	}
	for n := range 25 {
		s.apply("demo.externalip.a", bulky(n))
	}
	s.stop()
	record := eventlog.NewRecords[map[string]any](s.Log, "budget")
	require.NoError(t, record.Update(t.Context(), "earlier", func(*map[string]any) (*map[string]any, error) { return nil, nil }))
	s.config = config.Default()
	smallBudget(s.config)
	s.start()
	s.eventually(func() bool { return record.Get("earlier") != nil })
	assert.Len(t, s.History(t, resource.KeyFor[*api.ExternalIP]("demo", "a")), 25)

	s.delete("demo.instance.i0")
	finish[*api.Instance](s, "demo", "i0")
	s.stop()
	s.start()
	s.apply("demo.instance.replacement", noop)
	assert.Equal(t, events.CodeQuotaExceeded, s.send(request("1", "demo.instance.more", events.Requested, noop)).Errors[0].Code)
}

func TestOperatorPassesATenantsFullQueue(t *testing.T) {
	s := newSiteWith(t, func(c *config.Config) {
		c.API.RequestBytes, c.API.Requests = 64<<10, config.Rate{PerSecond: 1, Burst: 1}
	})
	for n := 0; ; n++ {
		if _, err := s.JS.PublishMsg(t.Context(), request(fmt.Sprint(n), "demo.externalip.a", events.Requested, `{"spec": {}}`)); err != nil {
			require.ErrorContains(t, err, "maximum bytes")
			break
		}
	}
	next := s.outcomesOf("demo", events.OutcomeKey(testSource, "urgent", true))
	s.publish(asOperator(request("urgent", "demo.instance.a", events.Requested, noop)))
	assert.Equal(t, events.ResultCreated, next().Result)
	assert.Greater(t, s.stored(tenantstreams.RequestStream("demo")), uint64(100))
}

func TestOperatorDoesNotPassARequestThatWasAppliedBeforeACrash(t *testing.T) {
	s := newSite(t)
	s.apply("demo.instance.a", noop)
	s.intercept(func(subject string, write func() error) error {
		if strings.HasPrefix(subject, tenantstreams.OutcomeSubject("demo", "")) {
			return errDown
		}
		return write()
	})
	tenants, operators := s.outcomesOf("demo", events.OutcomeKey(testSource, "1", false)), s.outcomesOf("demo", events.OutcomeKey(testSource, "2", true))
	s.publish(request("1", "demo.instance.a", events.Requested, withUserData("the tenant's")))
	logtest.Await(t, s.Log, "demo", "a", func(i *api.Instance) bool { return i.Metadata.Generation == 2 })
	s.stop()
	s.publish(asOperator(request("2", "demo.instance.a", events.Requested, noop)))
	s.around.Store(nil)
	s.start()
	assert.Equal(t, []int64{2, 3}, []int64{tenants().Generation, operators().Generation})
	assert.Empty(t, s.instance("a").Spec.UserDataDigest)
}

func TestOldestOutcomesMakeRoomAndTheirRepeatsStillHaveNoEffect(t *testing.T) {
	const most = 32 << 10
	s := newSiteWith(t, func(c *config.Config) { c.API.OutcomeBytes = most })
	create, remove := request("create", "demo.instance.a", events.Requested, noop), request("remove", "demo.instance.a", events.DeletionRequested, "")
	s.send(create)
	s.send(remove)
	finish[*api.Instance](s, "demo", "a")
	s.apply("demo.instance.a", noop)
	for n := range 150 { // the marks go round the stream more than once
		s.send(request(fmt.Sprint(n), "demo.instance.b", events.Requested, "{}"))
	}
	stream, err := s.JS.Stream(t.Context(), tenantstreams.OutcomeStream("demo"))
	require.NoError(t, err)
	assert.InDelta(t, most*7/8, stream.CachedInfo().State.Bytes, most/8)
	assert.NotNil(t, s.ask("demo.outcome", events.Question{Key: events.OutcomeKey(testSource, "149", false)}).Event)

	before := s.history("a")
	for _, repeat := range []struct {
		id  string
		msg *nats.Msg
	}{{"remove", remove}, {"create", create}} {
		key := events.OutcomeKey(testSource, repeat.id, false)
		_, err := stream.GetLastMsgForSubject(t.Context(), tenantstreams.OutcomeSubject("demo", key))
		require.ErrorIs(t, err, jetstream.ErrMsgNotFound)
		next := s.outcomesOf("demo", key)
		s.publish(repeat.msg)
		refused := next()
		require.Len(t, refused.Errors, 1, repeat.id)
		assert.Equal(t, events.CodeConflict, refused.Errors[0].Code)
		s.stop() // the next process reads the marks
		s.start()
	}
	assert.Equal(t, before, s.history("a"))
	s.apply("demo.instance.b", noop)
	require.NoError(t, s.Log.Sync(t.Context()))
	assert.False(t, records.InDoubt(s.Log), "a trim is no loss")
}

func TestTenantThatNATSHasNoRoomForSaysWhyAndCanBeDeleted(t *testing.T) {
	s := newSite(t)
	s.stop()
	s.config.API.RequestBytes = 1 << 60
	s.start()
	logtest.Create(t, s.Log, api.Fleet, "late", &api.Tenant{})
	logtest.Await(t, s.Log, api.Fleet, "late", func(t *api.Tenant) bool {
		return strings.Contains(t.Status.Condition(api.ConditionReady).Message, "api.requestBytes")
	})
	s.delete("fleet.tenant.late")
	finish[*api.SecurityGroup](s, "late", "default")
	finish[*api.Subnet](s, "late", "default")
	finish[*api.VirtualNetwork](s, "late", "default")
	finish[*api.Member](s, "late", "admin")
	finish[*api.Member](s, "late", "viewer")
	finish[*api.Tenant](s, api.Fleet, "late")
	_, err := s.JS.Stream(t.Context(), tenantstreams.OperatorStream("late"))
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}

func TestFlatNetworkTakesASecondTenantOnlyWithConsent(t *testing.T) {
	s := newSite(t)
	s.stop()
	s.managers = []fabric.Manager{{Name: "flat", Role: fabric.RoleFabric, Driver: &flat.Driver{}}}
	s.start()
	refused := s.send(request("1", "fleet.tenant.second", events.Requested, `{"spec": {}}`))
	require.Len(t, refused.Errors, 1)
	assert.Contains(t, refused.Errors[0].Message, "flat leaves all hosts on one network")
	s.stop()
	s.config.API.UnisolatedTenants = true
	s.start()
	s.apply("fleet.tenant.second", `{"spec": {}}`)
}

func TestServerWithoutAccountsTakesASecondTenantOnlyWithConsent(t *testing.T) {
	s := newSiteWith(t, func(c *config.Config) { c.NATS.URLs = []string{"nats://127.0.0.1:4222"} })
	s.apply("fleet.tenant.demo", `{"spec": {"quota": {"Instance": 1}}}`)
	refused := s.send(request("1", "fleet.tenant.second", events.Requested, `{"spec": {}}`))
	require.Len(t, refused.Errors, 1)
	assert.Contains(t, refused.Errors[0].Message, "api.unisolatedTenants")
	s.stop()
	s.config.API.UnisolatedTenants = true
	s.start()
	s.apply("fleet.tenant.second", `{"spec": {}}`)
}

func TestLargeAnswersCountAsSeveralQueries(t *testing.T) {
	s := newSiteWith(t, func(c *config.Config) { c.API.Queries = config.Rate{PerSecond: 1, Burst: 100} })
	for n := range 8 {
		s.apply("demo.externalip.a", bulky(n))
	}
	for range 7 { // each is about 15
		require.Len(t, s.ask("demo.replay.externalip", "").Events, 8)
	}
	// Those that cannot have a turn within their timeout are refused at once.
	inbox := s.NATS.NewInbox()
	answers, err := s.NATS.SubscribeSync(inbox)
	require.NoError(t, err)
	for range 90 {
		require.NoError(t, s.NATS.PublishRequest("metalbus.query.demo.capacity", inbox, nil))
	}
	for {
		answer, err := answers.NextMsg(logtest.Patience)
		require.NoError(t, err)
		if strings.Contains(string(answer.Data), "too many") {
			return
		}
	}
}
