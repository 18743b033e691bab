package api

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/quorumtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/budget"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
	"github.com/metalbus/metalbus/services/api/internal/query"
	"github.com/metalbus/metalbus/services/api/internal/requests"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

func TestServerThatIsBehindNeitherExpiresACursorNorMovesItPastAnEvent(t *testing.T) {
	t.Parallel()
	bus := logtest.New(t)
	cluster := &quorumtest.Cluster{JetStream: bus.JS}
	answerer := &query.Answerer{Log: bus.Log, JetStream: cluster, Catalog: catalog.Follow(t.Context(), bus.Log), Retention: time.Hour, PageBytes: 1 << 20}
	replay := func(cursor string) (events.Answer, error) {
		return answerer.Answer(t.Context(), "demo", events.QueryReplay, events.Question{Cursor: cursor}, false)
	}
	create := func(name string) {
		logtest.Create(t, bus.Log, "demo", name, &api.Instance{})
		require.NoError(t, bus.Log.Sync(t.Context()))
	}
	create("first")
	first, err := replay("")
	require.NoError(t, err)
	create("second")
	cluster.Stall(1)
	_, err = replay(first.Cursor)
	require.NoError(t, err)

	for _, cursor := range []string{first.Cursor, first.Events[0].Cursor} {
		for _, lag := range []struct{ gets, infos int }{{0, 1}, {1, 0}, {100, 0}, {100, 1}} {
			cluster.Lag(1, lag.gets, lag.infos)
			stale, err := replay(cursor)
			cluster.Lag(0, 0, 0)
			if err != nil {
				assert.NotErrorAs(t, err, new(events.FieldError), "%+v: the client asks again", lag)
				continue
			}
			rest, err := replay(stale.Cursor)
			require.NoError(t, err)
			assert.Equal(t, 1, len(stale.Events)+len(rest.Events), "%+v", lag)
		}
	}
}

// Without its outcome, a request would be carried out again.
func TestServerThatIsBehindDoesNotHideAnOutcome(t *testing.T) {
	s := newSite(t)
	answered := s.apply("demo.instance.web", noop)
	cluster := &quorumtest.Cluster{JetStream: s.JS}
	cluster.Lag(0, 1, 0)
	event, err := (&requests.Handler{JetStream: cluster}).Outcome(t.Context(), "demo", events.Question{Key: events.OutcomeKey(testSource, answered.ID, false)})
	require.NoError(t, err)
	assert.NotNil(t, event)
}

// overtaken lets something be stored just before the log is asked where it ends, in a call that is armed.
type overtaken struct {
	jetstream.JetStream
	first atomic.Pointer[func()]
}

type armed struct{}

func (o *overtaken) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	if ctx.Value(armed{}) != nil {
		if first := o.first.Swap(nil); first != nil {
			(*first)()
		}
	}
	return o.JetStream.Stream(ctx, name)
}

func TestWriteThatIsStoredLateIsNotRejectedForTheQuotaThatItTook(t *testing.T) {
	s := newSite(t)
	s.apply("fleet.tenant.demo", `{"spec": {"quota": {"Instance": 0}}}`)
	js := &overtaken{JetStream: s.JS}
	log, err := eventlog.Open(t.Context(), js, eventlog.Options{})
	require.NoError(t, err)
	js.first.Store(new(func() {
		ctx := eventlog.WithCause(t.Context(), eventlog.Cause{Request: events.OutcomeKey(testSource, "1", false) + "-receipt"})
		_, err := s.Log.Save(ctx, s.Log.Peek(resource.KeyFor[*api.Instance]("demo", "web")), &api.Instance{}, events.Created)
		assert.NoError(t, err)
	}))
	resources := catalog.Follow(t.Context(), log)
	limits, err := budget.Open(t.Context(), service.Env{Config: s.config, Log: log, SecretStore: s.secretStore}, resources)
	require.NoError(t, err)
	handler := &requests.Handler{Log: log, SecretStore: s.secretStore, JetStream: s.JS, Rules: &validate.Rules{Catalog: resources, Limits: limits}}
	retry := requests.Submission{Tenant: "demo", Kind: "instance", Name: "web", Receipt: "receipt", Body: request("1", "demo.instance.web", events.Requested, noop).Data}
	next := s.outcomes("demo")
	require.NoError(t, handler.Submit(context.WithValue(t.Context(), armed{}, true), []requests.Submission{retry}, func(string) bool { return false }, func(int, requests.Reply) error { return nil }))
	assert.Nil(t, js.first.Load())
	assert.Empty(t, next().Errors)
}
