package bus_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/identity/member"
)

// installation has the tenants a and b, each with a request stream, and an event log.
type installation struct {
	*bus.Bus
	events, requestsOfA, requestsOfB, operator jetstream.Stream
}

func newInstallation(t *testing.T) installation {
	b, _ := open(t, embeddedConfig(t))
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(named("a"))))
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(named("b"))))
	require.NoError(t, b.OpenAccounts(t.Context(), member.First(member.Fleet())))
	_, err := b.Conn.Subscribe("metalbus.query.>", func(m *nats.Msg) { _ = m.Respond([]byte(m.Subject)) })
	require.NoError(t, err)
	return installation{
		Bus: b,
		events: createStream(t, b, jetstream.StreamConfig{
			Name: "EVENTS", Subjects: []string{"metalbus.events.>"}, AllowDirect: true,
			RePublish: &jetstream.RePublish{Source: "metalbus.events.>", Destination: "metalbus.status.>"},
		}),
		requestsOfA: createStream(t, b, jetstream.StreamConfig{Name: "A", Subjects: []string{"metalbus.requests.a.>"}}),
		requestsOfB: createStream(t, b, jetstream.StreamConfig{Name: "B", Subjects: []string{"metalbus.requests.b.>"}}),
		operator:    createStream(t, b, jetstream.StreamConfig{Name: "OPERATOR", Subjects: []string{"metalbus.operator.>"}}),
	}
}

func (i installation) write(t *testing.T, subjects ...string) {
	for _, subject := range subjects {
		_, err := i.JS.Publish(t.Context(), subject, []byte("event"))
		require.NoError(t, err)
	}
}

func count(t *testing.T, stream jetstream.Stream) int {
	info, err := stream.Info(t.Context())
	require.NoError(t, err)
	return int(info.State.Msgs)
}

func subscribe(t *testing.T, conn *nats.Conn, subject string) (next func() string) {
	sub, err := conn.SubscribeSync(subject)
	require.NoError(t, err)
	require.NoError(t, conn.FlushTimeout(patience))
	return func() string {
		msg, err := sub.NextMsg(patience)
		require.NoError(t, err)
		return msg.Subject
	}
}

func jetStream(t *testing.T, conn *nats.Conn) jetstream.JetStream {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	require.NoError(t, err)
	return js
}

func TestTenantPublishesQueriesAndHearsOnlyItsOwnStatus(t *testing.T) {
	i := newInstallation(t)
	a := login(t, i.Bus, "a")
	next := subscribe(t, a, ">")
	i.write(t, "metalbus.events.b.instance.x", "metalbus.events.fleet.host.x", "metalbus.requests.b.instance.x", "metalbus.events.a.instance.x")
	assert.Equal(t, "metalbus.status.a.instance.x", next())

	require.NoError(t, a.Publish("metalbus.requests.a.instance.x", nil))
	ack, err := jetStream(t, a).Publish(t.Context(), "metalbus.requests.a.instance.y", nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, ack.Sequence)
	answer, err := a.Request("metalbus.query.a.list", nil, patience)
	require.NoError(t, err)
	caller, subject := member.CutStamp(string(answer.Data))
	assert.Equal(t, "metalbus.query.a.list", subject)
	assert.Equal(t, "a/admin", caller.Auth().AuthID)
}

func TestFleetReachesEveryTenantButNotTheLog(t *testing.T) {
	i := newInstallation(t)
	fleet := login(t, i.Bus, "fleet")
	next := subscribe(t, fleet, "metalbus.status.>")
	i.write(t, "metalbus.events.b.instance.x")
	assert.Equal(t, "metalbus.status.b.instance.x", next())
	for _, subject := range []string{"metalbus.requests.a.instance.x", "metalbus.operator.b.instance.x", "metalbus.query.b.list"} {
		_, err := fleet.Request(subject, nil, patience)
		assert.NoError(t, err, subject)
	}
	_, err := fleet.Request("metalbus.events.a.instance.x", nil, patience)
	assert.ErrorIs(t, err, nats.ErrNoResponders)
}

func TestTenantReachesNoOtherSubject(t *testing.T) {
	i := newInstallation(t)
	a := login(t, i.Bus, "a")
	for _, subject := range []string{
		"metalbus.requests.b.instance.x", "metalbus.requests.fleet.tenant.x", "metalbus.requests.*.instance.x",
		"metalbus.operator.a.instance.x", "metalbus.query.b.list", "metalbus.query.fleet.list",
		"metalbus.events.a.instance.x", "$SYS.REQ.CLAIMS.LIST",
	} {
		_, err := a.Request(subject, nil, patience)
		assert.ErrorIs(t, err, nats.ErrNoResponders, subject)
	}
}

func TestTenantCannotForgeAnothersStatus(t *testing.T) {
	i := newInstallation(t)
	a, next := login(t, i.Bus, "a"), subscribe(t, login(t, i.Bus, "fleet"), "metalbus.status.>")
	require.NoError(t, a.Publish("metalbus.status.a.instance.forged", nil))
	require.NoError(t, a.Publish("metalbus.status.b.instance.forged", nil))
	require.NoError(t, a.FlushTimeout(patience))
	i.write(t, "metalbus.events.b.instance.real")
	assert.Equal(t, "metalbus.status.b.instance.real", next())
}

func TestTenantCannotUseTheStreamsAPI(t *testing.T) {
	i := newInstallation(t)
	i.write(t, "metalbus.events.a.instance.x", "metalbus.events.b.instance.x")
	consumer, err := i.events.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "service"})
	require.NoError(t, err)
	a := login(t, i.Bus, "a")
	for subject, body := range map[string]string{
		"$JS.API.DIRECT.GET.EVENTS.metalbus.events.a.instance.x": "",
		"$JS.API.DIRECT.GET.EVENTS":                              `{"seq":2}`,
		"$JS.API.STREAM.MSG.GET.EVENTS":                          `{"seq":2}`,
		"$JS.API.CONSUMER.MSG.NEXT.EVENTS.service":               "1",
		"$JS.API.CONSUMER.CREATE.EVENTS.service":                 `{"stream_name":"EVENTS","config":{"durable_name":"service","ack_policy":"explicit","filter_subject":"metalbus.events.a.>"}}`,
		"$JS.API.CONSUMER.CREATE.EVENTS.push":                    `{"stream_name":"EVENTS","config":{"name":"push","deliver_subject":"metalbus.status.a.x"}}`,
		"$JS.API.STREAM.CREATE.OWN":                              `{"name":"OWN"}`,
		"$JS.API.STREAM.PURGE.EVENTS":                            "",
	} {
		_, err := a.Request(subject, []byte(body), patience)
		assert.ErrorIs(t, err, nats.ErrNoResponders, subject)
	}
	info, err := consumer.Info(t.Context())
	require.NoError(t, err)
	assert.Empty(t, info.Config.FilterSubject)
	assert.Zero(t, info.Delivered.Consumer)
	assert.Equal(t, 2, count(t, i.events))
}

func TestReplyAimedElsewhereStaysInTheTenantsAccount(t *testing.T) {
	i := newInstallation(t)
	a := login(t, i.Bus, "a")
	heardByB := subscribe(t, login(t, i.Bus, "b"), ">")
	for _, aim := range []string{
		"metalbus.events.b.instance.x", "metalbus.events.a.instance.x", "metalbus.requests.b.instance.x",
		"metalbus.operator.b.instance.x", "metalbus.status.b.instance.x",
	} {
		next := subscribe(t, a, aim)
		for _, subject := range []string{"metalbus.requests.a.instance.x", "metalbus.query.a.list"} {
			require.NoError(t, a.PublishRequest(subject, aim, nil))
			require.Equal(t, aim, next())
		}
	}
	i.write(t, "metalbus.events.b.instance.last", "metalbus.requests.b.instance.last", "metalbus.operator.b.instance.last")
	assert.Equal(t, "metalbus.status.b.instance.last", heardByB())
	for _, stream := range []jetstream.Stream{i.events, i.requestsOfB, i.operator} {
		assert.Equal(t, 1, count(t, stream))
	}
}

// An import passes such a reply on unchanged, so it must be refused before that.
func TestReplyCannotAcknowledgeAServicesMessage(t *testing.T) {
	i := newInstallation(t)
	a := login(t, i.Bus, "a")
	require.NoError(t, a.PublishRequest("metalbus.requests.a.instance.x", "$JS.ACK.B.api.1.1.1.1.0", nil))
	ack, err := jetStream(t, a).Publish(t.Context(), "metalbus.requests.a.instance.y", nil)
	require.NoError(t, err)
	assert.EqualValues(t, 1, ack.Sequence)
}

func TestHeadersActOnlyOnTheTenantsOwnStream(t *testing.T) {
	i := newInstallation(t)
	a, b := jetStream(t, login(t, i.Bus, "a")), jetStream(t, login(t, i.Bus, "b"))
	_, err := a.Publish(t.Context(), "metalbus.requests.a.instance.x", nil, jetstream.WithMsgID("1"))
	require.NoError(t, err)
	ack, err := b.Publish(t.Context(), "metalbus.requests.b.instance.x", nil, jetstream.WithMsgID("1"))
	require.NoError(t, err)
	assert.False(t, ack.Duplicate)

	_, err = a.Publish(t.Context(), "metalbus.requests.a.instance.x", nil,
		jetstream.WithExpectLastSequenceForSubject(7, "metalbus.requests.b.instance.x"))
	assert.ErrorContains(t, err, "wrong last sequence: 0")
	for header, value := range map[string]string{"Nats-Rollup": "all", "Nats-TTL": "1s"} {
		_, err = a.PublishMsg(t.Context(), &nats.Msg{Subject: "metalbus.requests.a.instance.x", Header: nats.Header{header: {value}}})
		assert.Error(t, err, header)
	}
	assert.Equal(t, 1, count(t, i.requestsOfA))
	assert.Equal(t, 1, count(t, i.requestsOfB))
}
