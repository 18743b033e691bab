package api

import (
	"encoding/base64"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
)

const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestEveryContentModeCreatesAnInstanceThatNamesItsRequest(t *testing.T) {
	s := newSite(t)
	head := `{"specversion":"1.0","source":"test","type":"io.metalbus.instance.requested","traceparent":"` + trace + `",`
	for name, msg := range map[string]*nats.Msg{
		"structured": {Data: []byte("\ufeff" + head + `"id":"structured","data":` + noop + "}\r\n")},
		"base64":     {Data: []byte(head + `"id":"base64","data_base64":"` + base64.StdEncoding.EncodeToString([]byte(noop)) + `"}`)},
		"binary": {Data: []byte(noop), Header: nats.Header{
			"ce-specversion": {"1.0"}, "Ce-Id": {"binary"}, "CE-SOURCE": {"test"}, "ce-type": {"io.metalbus.instance.requested"},
			"ce-traceparent": {trace}, "Content-Type": {"application/json; charset=utf-8"},
		}},
	} {
		msg.Subject = events.RequestSubject("demo", "instance", name)
		o := s.send(msg)
		assert.Equal(t, events.Outcome{
			ID: name, Source: "test", Kind: "instance", Name: name, Errors: []events.FieldError{},
			Result: events.ResultCreated, UID: s.instance(name).Metadata.UID, Generation: 1,
		}, o.Outcome)
		assert.Equal(t, events.OutcomeSubject("demo", events.OutcomeKey("test", name, false)), o.subject)
		for _, event := range append(s.history(name), o.event) {
			assert.Equal(t, name, event.CorrelationID)
			assert.Equal(t, trace, event.TraceParent)
		}
	}
}

func TestEveryRequestGetsAnOutcome(t *testing.T) {
	s := newSite(t)
	at := func(subject string, msg *nats.Msg) *nats.Msg {
		msg.Subject = "metalbus.requests.demo." + subject
		return msg
	}
	raw := func(body string) *nats.Msg { return at("instance.a", &nats.Msg{Data: []byte(body)}) }
	good := func(id, data string) *nats.Msg { return request(id, "demo.instance.a", events.Requested, data) }
	for i, c := range []struct {
		msg       *nats.Msg
		id, field string
		code      events.Code
	}{
		{raw(""), "", "", events.CodeMalformed},
		{raw("\xff\x00 junk"), "", "", events.CodeMalformed},
		{raw("[]"), "", "", events.CodeMalformed},
		{raw("{}"), "", "specversion", events.CodeRequired},
		{raw(`{"id": "cut", "source": "test", "data": {"spec`), "cut", "", events.CodeMalformed},
		{raw(`{"specversion": "0.3", "id": "old", "source": "test", "type": "io.metalbus.instance.requested"}`), "old", "specversion", events.CodeInvalid},
		{good(`a\nfile`, noop), "", "id", events.CodeMalformed},
		{raw(`{"specversion": "1.0", "id": "bare", "source": "test", "type": "io.metalbus.instance.requested", "spec": {}}`), "bare", "spec", events.CodeInvalid},
		{good("empty", ""), "empty", "data", events.CodeRequired},
		{good("text", `"text"`), "text", "data", events.CodeMalformed},
		{good("big", withUserData(strings.Repeat("x", 600<<10))), "big", "", events.CodeTooLarge},
		{good("deep", strings.Repeat("[", 50000)+strings.Repeat("]", 50000)), "deep", "data", events.CodeTooLarge},
		{at("instance.*", good("star", noop)), "star", "metadata.name", events.CodeInvalid},
		{at("instance.>", good("rest", noop)), "rest", "metadata.name", events.CodeInvalid},
		{at("instance.a.b", good("long", noop)), "long", "metadata.name", events.CodeInvalid},
		{at("instance", good("short", noop)), "short", "metadata.name", events.CodeRequired},
		{at("instanse.a", good("typo", noop)), "typo", "kind", events.CodeInvalid},
		{at("Instance.a", good("case", noop)), "case", "kind", events.CodeInvalid},
		{at("subnet.a", good("type", noop)), "type", "type", events.CodeInvalid},
		{request("fleet", "demo.tenant.demo", events.Requested, `{"spec": {}}`), "fleet", "kind", events.CodeForbidden},
		{request("tenant", "fleet.instance.a", events.Requested, noop), "tenant", "kind", events.CodeForbidden},
	} {
		o := s.send(c.msg)
		require.NotEmpty(t, o.Errors, "case %d", i)
		assert.Equal(t, []any{c.id, c.field, c.code}, []any{o.ID, o.Errors[0].Field, o.Errors[0].Code}, "case %d: %v", i, o.Errors)
	}
	assert.Empty(t, s.history("*"))
}

func TestUnreadableHeaderDoesNotStopTheQueue(t *testing.T) {
	s := newSite(t)
	next := s.outcomes("demo")
	require.NoError(t, s.NATS.Flush())
	conn, err := net.Dial("tcp", s.Server.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	const header = "not a header\r\n\r\n"
	_, err = fmt.Fprintf(conn, "CONNECT {\"headers\": true}\r\nHPUB metalbus.requests.demo.instance.a %d %d\r\n%s%s\r\n", len(header), len(header+noop), header, noop)
	require.NoError(t, err)
	assert.Equal(t, events.TypeRejected, next().event.Type)
	s.apply("demo.instance.a", noop)
}

func TestRepeatGetsTheFirstOutcomeAndHasNoEffect(t *testing.T) {
	s := newSite(t)
	first := s.send(request("1", "demo.instance.a", events.Requested, noop))
	s.delete("demo.instance.a")
	finish[*api.Instance](s, "demo", "a")
	before := s.history("*")

	for _, other := range []*nats.Msg{
		request("1", "demo.instance.a", events.Requested, withUserData("x")),
		request("1", "demo.instance.b", events.Requested, noop),
		request("1", "demo.instance.a", events.DeletionRequested, noop),
	} {
		o := s.send(other)
		require.Len(t, o.Errors, 1)
		assert.Equal(t, events.CodeConflict, o.Errors[0].Code)
	}
	assert.Equal(t, first, s.send(request("1", "demo.instance.a", events.Requested, `{"spec":{"template":"noop","hostType":"small"}}`)))
	assert.Equal(t, &first.event, s.ask("demo.outcome", events.Question{Key: events.OutcomeKey(testSource, "1", false)}).Event)
	assert.Equal(t, before, s.history("*"))

	s.addTenant("other")
	assert.Equal(t, events.ResultCreated, s.send(request("1", "other.instance.b", events.Requested, noop)).Result, "ids are per tenant")
	assert.Equal(t, events.ResultCreated, s.send(asOperator(request("1", "demo.instance.c", events.Requested, noop))).Result, "a tenant cannot use up the operator's")
}

func TestIDIsNewOnceItsOutcomeHasExpired(t *testing.T) {
	s := newSiteWith(t, func(c *config.Config) { c.Retention = api.Duration(time.Nanosecond) })
	expire := func() {
		s.eventually(func() bool { return s.stored(tenantstreams.OutcomeStream("demo")) == 0 })
	}
	first := s.send(request("1", "demo.instance.a", events.Requested, noop))
	expire()
	assert.Equal(t, events.ResultUpdated, s.send(request("1", "demo.instance.a", events.Requested, withUserData("x"))).Result)
	s.delete("demo.instance.a")
	finish[*api.Instance](s, "demo", "a")
	expire()
	again := s.send(request("1", "demo.instance.a", events.Requested, noop))
	assert.Equal(t, events.ResultCreated, again.Result)
	assert.NotEqual(t, first.UID, again.UID)
}

func TestRequestsWaitInOrderWhileTheServiceIsDown(t *testing.T) {
	s := newSite(t)
	s.stop()
	next := s.outcomes("demo")
	const count = 20
	for i := range count {
		s.publish(request(fmt.Sprint(i), "demo.instance.a", events.Requested, withUserData(fmt.Sprint("secret ", i))))
	}
	s.start()
	for i := range count {
		o := next()
		require.Equal(t, []any{fmt.Sprint(i), int64(i + 1)}, []any{o.ID, o.Generation})
	}
	s.apply("demo.externalip.last", `{"spec": {}}`)
	assert.LessOrEqual(t, s.stored(tenantstreams.RequestStream("demo")), uint64(1), "answered requests are removed")
	assert.Equal(t, 1, s.secrets(), "superseded data is removed")
}

// Each case stops the service at one write of a create, an update and a deletion.
func TestCrashAtAnyWriteEndsInTheSameOutcomeAndOneEffect(t *testing.T) {
	const writes = 3 + 3 + 2
	for n := range int32(2 * writes) {
		t.Run(fmt.Sprintf("write %d stored %t", n/2+1, n%2 == 1), func(t *testing.T) {
			s := newSite(t)
			var count atomic.Int32
			crashed := make(chan struct{})
			s.intercept(func(_ string, write func() error) error {
				switch at := count.Add(1) - 1; {
				case at < n/2:
					return write()
				case at == n/2:
					if n%2 == 1 {
						assert.NoError(t, write())
					}
					close(crashed)
				}
				return errDown
			})
			next := s.outcomes("demo")
			s.publish(request("1", "demo.instance.a", events.Requested, withUserData("one")))
			s.publish(request("2", "demo.instance.a", events.Requested, `{"metadata": {"generation": 1}, `+withUserData("two")[1:]))
			s.publish(request("3", "demo.instance.a", events.DeletionRequested, `{"metadata": {"generation": 2}}`))
			select {
			case <-crashed:
			case <-time.After(logtest.Patience):
				require.FailNow(t, "the requests made fewer writes")
			}
			s.stop()
			s.around.Store(nil)
			s.start()

			seen := map[string]outcome{}
			for len(seen) < 3 {
				o := next()
				if first, twice := seen[o.ID]; twice {
					require.Equal(t, first, o)
				}
				seen[o.ID] = o
			}
			for i, result := range []events.Result{events.ResultCreated, events.ResultUpdated, events.ResultDeleting} {
				o := seen[fmt.Sprint(i+1)]
				assert.Equal(t, []any{result, int64(i + 1), s.instance("a").Metadata.UID}, []any{o.Result, o.Generation, o.UID}, o.Errors)
			}
			assert.Len(t, s.history("a"), 3)
			assert.Equal(t, 1, s.secrets())
		})
	}
}

func TestFailingLogIsRetriedAndDelaysNoOtherTenant(t *testing.T) {
	s := newSite(t)
	s.addTenant("other")
	failed := make(chan struct{})
	once := sync.OnceFunc(func() { close(failed) })
	s.intercept(func(subject string, write func() error) error {
		if strings.HasPrefix(subject, "metalbus.events.demo.") {
			once()
			return errDown
		}
		return write()
	})
	next := s.outcomes("demo")
	s.publish(request("1", "demo.instance.a", events.Requested, noop))
	<-failed
	s.apply("other.instance.a", noop)
	s.around.Store(nil)
	assert.Equal(t, events.ResultCreated, next().Result)
}

func TestFullRequestStreamRefusesOnlyItsTenant(t *testing.T) {
	s := newSite(t)
	s.stop()
	s.config.API.RequestBytes = 4096
	for _, tenant := range []string{"demo", "other"} {
		require.NoError(t, tenantstreams.Create(t.Context(), s.JS, s.config, tenant))
	}
	data := withUserData(strings.Repeat("x", 3000))
	s.publish(request("1", "demo.instance.a", events.Requested, data))
	_, err := s.JS.PublishMsg(t.Context(), request("2", "demo.instance.b", events.Requested, data))
	require.ErrorContains(t, err, "maximum bytes")
	s.publish(request("1", "other.instance.a", events.Requested, data))

	rollup := request("3", "demo.instance.c", events.Requested, noop)
	rollup.Header = nats.Header{"Nats-Rollup": {"all"}}
	_, err = s.JS.PublishMsg(t.Context(), rollup)
	require.ErrorContains(t, err, "rollup")
}

func TestUserDataStaysOutOfTheLogAndIsCopiedByDigest(t *testing.T) {
	s := newSite(t)
	s.addTenant("other")
	s.apply("demo.instance.a", withUserData(`#cloud-config\r\npassword: hunter2 é`))
	assert.NotContains(t, string(s.history("a")[0].Data), "hunter2")
	digest := s.instance("a").Spec.UserDataDigest
	byDigest := `{"spec": {"hostType": "small", "image": {"url": "oci://r.example/a"}, "userDataDigest": "` + digest + `"}}`
	assert.Equal(t, events.ResultUnchanged, s.apply("demo.instance.a", byDigest).Result)

	foreign := s.send(request("1", "other.instance.b", events.Requested, byDigest))
	require.Len(t, foreign.Errors, 1)
	assert.Equal(t, events.CodeNotFound, foreign.Errors[0].Code)

	s.apply("demo.instance.b", byDigest)
	s.apply("demo.instance.a", noop)
	data, err := s.secretStore.Get(t.Context(), "demo", digest)
	require.NoError(t, err)
	assert.Equal(t, "#cloud-config\r\npassword: hunter2 é", string(data))
	s.apply("demo.instance.b", noop)
	_, err = s.secretStore.Get(t.Context(), "demo", digest)
	assert.ErrorIs(t, err, secretstore.ErrNotFound)
}

func TestQuotaHoldsUnderABurstAndFreesOnDeletion(t *testing.T) {
	s := newSite(t)
	s.apply("fleet.tenant.demo", `{"spec": {"quota": {"Instance": 3}}}`)
	next := s.outcomes("demo")
	for i := range 10 {
		require.NoError(t, s.NATS.PublishMsg(request(fmt.Sprint(i), fmt.Sprint("demo.instance.i", i), events.Requested, noop)))
	}
	for i := range 10 {
		if o := next(); i < 3 {
			assert.Empty(t, o.Errors)
		} else if assert.Len(t, o.Errors, 1) {
			assert.Equal(t, events.CodeQuotaExceeded, o.Errors[0].Code)
		}
	}
	s.delete("demo.instance.i0")
	finish[*api.Instance](s, "demo", "i0")
	s.apply("demo.instance.i9", noop)
}
