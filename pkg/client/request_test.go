package client_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/internal/testkit/eventcheck"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func TestRequestCarriesItsAttributesAndARepeatHasNoEffect(t *testing.T) {
	ctx, server, c := setup(t)
	wire, err := server.NATS.SubscribeSync("metalbus.*.demo.*.*")
	require.NoError(t, err)
	const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	options := []client.Option{client.WithSource("test"), client.WithID("42"), client.WithTraceParent(trace)}
	first, err := c.Apply(ctx, instance("web-1"), options...)
	require.NoError(t, err)
	assert.Equal(t, []any{"test", "42", events.ResultCreated}, []any{first.Source, first.ID, first.Result})
	again, err := c.Apply(ctx, instance("web-1"), options...)
	require.NoError(t, err)
	assert.Equal(t, first, again)

	history := replay(ctx, t, c, client.Filter{Kind: instances, Name: "web-1"})
	require.Len(t, history, 1)
	assert.Equal(t, []string{"42", trace}, []string{history[0].CorrelationID, history[0].TraceParent})
	request, err := wire.NextMsgWithContext(ctx)
	require.NoError(t, err)
	assert.Equal(t, "metalbus.requests.demo.instance.web-1", request.Subject)
	assert.NoError(t, eventcheck.Event(request.Data))
}

func TestRejectionHoldsEveryFieldError(t *testing.T) {
	ctx, _, c := setup(t)
	data := json.RawMessage(`{"spec": {"hostTyp": "small", "template": "noop", "runStrategy": "Sometimes"}}`)
	_, checkErr := c.Check(ctx, instances, "web-1", data)
	_, err := c.ApplyJSON(ctx, instances, "web-1", data)
	assert.Equal(t, err, checkErr)
	var rejected *client.RejectedError
	require.ErrorAs(t, err, &rejected)
	assert.True(t, client.HasCode(err, events.CodeUnknownField))
	assert.ErrorContains(t, err, "instance web-1: spec.hostTyp: ")
	assert.ErrorContains(t, err, "instance web-1: spec.runStrategy: ")
}

func TestCheckChangesNothing(t *testing.T) {
	ctx, _, c := setup(t)
	outcome, err := c.Check(ctx, instances, "web-1", json.RawMessage(`{"spec": {"hostType": "small", "template": "noop"}}`))
	require.NoError(t, err)
	assert.Equal(t, events.ResultCreated, outcome.Result)
	_, err = c.Get(ctx, instances, "web-1")
	assert.True(t, client.HasCode(err, events.CodeNotFound), err)
}

func TestNamesNeverBecomePartsOfASubject(t *testing.T) {
	c := client.New(nil, "demo") // any use of the connection would fail otherwise
	for _, name := range []string{"", "a.b", "*", ">", "a b", "a\r\nPUB x 0", "Web"} {
		_, applyErr := c.Apply(t.Context(), instance(name))
		_, tenantErr := c.For(name).Apply(t.Context(), instance("a"))
		_, _, listErr := c.For(name).List(t.Context(), instances, client.ListOptions{})
		_, waitErr := c.Wait(t.Context(), client.Goal{Kind: instances, Name: name})
		for _, err := range []error{applyErr, tenantErr, listErr, waitErr} {
			assert.True(t, client.HasCode(err, events.CodeInvalid), "%q: %v", name, err)
		}
	}
}

func TestDeleteHonoursPreconditionsAndOnlyTheOperatorForces(t *testing.T) {
	ctx, server, c := setup(t)
	created, err := c.Apply(ctx, instance("web-1"))
	require.NoError(t, err)
	_, err = c.Delete(ctx, instances, "web-1", events.DeletionRequest{Metadata: events.Preconditions{UID: "another"}})
	assert.True(t, client.HasCode(err, events.CodeConflict), err)
	force := events.DeletionRequest{Metadata: events.Preconditions{UID: created.UID}, Force: true}
	_, err = c.Delete(ctx, instances, "web-1", force)
	assert.True(t, client.HasCode(err, events.CodeForbidden), err)
	outcome, err := client.New(server.NATS, api.Fleet).For("demo").Delete(ctx, instances, "web-1", force)
	require.NoError(t, err)
	assert.True(t, client.GoalOf(outcome).Deleted)
}

func TestRemoveAnnotationLeavesTheRest(t *testing.T) {
	ctx, _, c := setup(t)
	o := instance("web-1")
	o.Metadata.Labels, o.Metadata.Annotations = map[string]string{"l": "1"}, map[string]string{"a": "1", "b": "2"}
	_, err := c.Apply(ctx, o)
	require.NoError(t, err)
	before, err := c.Get(ctx, instances, "web-1")
	require.NoError(t, err)
	_, err = c.RemoveAnnotation(ctx, before.Object, "a")
	require.NoError(t, err)
	after, err := c.Get(ctx, instances, "web-1")
	require.NoError(t, err)
	want := before.Object.(*api.Instance)
	want.Metadata.Annotations, want.Metadata.Revision = map[string]string{"b": "2"}, 2
	assert.Equal(t, want, after.Object)
}

func TestStoredRequestWithoutOutcomeSaysSoAndTakesEffectLater(t *testing.T) {
	ctx, server, c := setup(t)
	server.Stop()
	// The first query for the outcome shows that the client has its acknowledgement.
	waiting, giveUp := context.WithCancel(ctx)
	sub, err := server.NATS.Subscribe(events.QuerySubject("demo", events.QueryOutcome), func(*nats.Msg) { giveUp() })
	require.NoError(t, err)
	_, err = c.Apply(waiting, instance("web-1"), client.WithID("7"))
	require.NoError(t, sub.Unsubscribe())
	assert.ErrorIs(t, err, client.ErrNoOutcome)
	assert.NotErrorIs(t, err, client.ErrUnreachable)
	assert.ErrorContains(t, err, "id 7")

	server.Start(t)
	outcome, err := c.Apply(ctx, instance("web-1"), client.WithID("7"))
	require.NoError(t, err)
	assert.Equal(t, events.ResultCreated, outcome.Result)
}

func TestRequestNeverGetsTheOutcomeOfAnotherWithItsID(t *testing.T) {
	ctx, server, c := setup(t)
	server.Stop()
	arrivals, err := server.NATS.SubscribeSync(tenantstreams.ArrivalSubjects("demo"))
	require.NoError(t, err)
	var results []chan error
	for _, name := range []string{"first", "second"} {
		result := make(chan error, 1)
		go func() {
			_, err := c.Apply(ctx, instance(name), client.WithID("7"))
			result <- err
		}()
		_, err = arrivals.NextMsgWithContext(ctx)
		require.NoError(t, err)
		results = append(results, result)
	}
	server.Start(t)
	assert.NoError(t, <-results[0])
	assert.True(t, client.HasCode(<-results[1], events.CodeConflict))
}

func TestRequestThatNoStreamTakesIsUnreachable(t *testing.T) {
	ctx, _, c := setup(t)
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	_, err := c.For("nobody").Apply(ctx, instance("web-1"))
	assert.ErrorIs(t, err, client.ErrUnreachable)
	assert.NotErrorIs(t, err, client.ErrNoOutcome)
}

func TestOutcomeMissedWhileDisconnectedIsAskedFor(t *testing.T) {
	ctx, server, _ := setup(t)
	c, wire := connectByCable(t, server)
	server.Stop()
	polls, err := server.NATS.SubscribeSync(events.QuerySubject("demo", events.QueryOutcome))
	require.NoError(t, err)
	outcomes, err := server.NATS.SubscribeSync(events.OutcomeSubject("demo", "*"))
	require.NoError(t, err)
	result := make(chan error)
	go func() {
		_, err := c.Apply(ctx, instance("web-1"))
		result <- err
	}()
	_, err = polls.NextMsgWithContext(ctx)
	require.NoError(t, err)
	wire.without(func() {
		server.Start(t)
		_, err = outcomes.NextMsgWithContext(ctx)
		require.NoError(t, err)
	})
	assert.NoError(t, <-result)
}

func TestRetriesSendTheSameRequest(t *testing.T) {
	ctx, server, c := setup(t)
	bodies := make(chan string, 2)
	sub, err := server.NATS.Subscribe(events.OperatorSubject("acme", "*", "*"), func(msg *nats.Msg) {
		bodies <- string(msg.Data)
		_ = msg.Respond([]byte(`{"error": {"code": 503, "err_code": 10008, "description": "JetStream system temporarily unavailable"}}`))
		if len(bodies) == 2 {
			logtest.Create(t, server.Log, api.Fleet, "acme", &api.Tenant{})
		}
	})
	require.NoError(t, err)
	require.NoError(t, sub.AutoUnsubscribe(2))
	outcome, err := c.For("acme").Apply(ctx, instance("web-1"))
	require.NoError(t, err)
	first := <-bodies
	assert.Equal(t, first, <-bodies)
	assert.Contains(t, first, outcome.ID)
}

func TestCreateOnlyNeverUpdates(t *testing.T) {
	ctx, _, c := setup(t)
	_, err := c.Apply(ctx, instance("web-1"), client.CreateOnly())
	require.NoError(t, err)
	_, err = c.Apply(ctx, instance("web-1"), client.CreateOnly())
	assert.True(t, client.HasCode(err, events.CodeConflict), err)
}
