package tenants

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// neighbours are the tenants alpha and bravo. Bravo has the only host.
type neighbours struct {
	*site.Site
	alpha, bravo person
	theirs       *api.Instance
}

// Alpha never types these, so it must never read them.
const (
	bravosLabel = "bravos-label"
	bravosData  = "bravos-user-data"
)

func (n neighbours) stream(t *testing.T, name string) jetstream.Stream {
	stream, err := n.Daemon.Bus.JS.Stream(t.Context(), name)
	require.NoError(t, err)
	return stream
}

// footprint changes with any request to bravo or the fleet, and any event of bravo's.
func (n neighbours) footprint(t *testing.T) []any {
	info, err := n.stream(t, eventlog.Stream).Info(t.Context(), jetstream.WithSubjectFilter("metalbus.events.bravo.instance.*"))
	require.NoError(t, err)
	requests := func(tenant string) uint64 {
		return n.stream(t, tenantstreams.RequestStream(tenant)).CachedInfo().State.LastSeq
	}
	return []any{info.State.Subjects, requests("bravo"), requests(api.Fleet)}
}

func TestTenantGetsNothingOfAnotherOrOfTheFleet(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	operator := operatorOf(t, s.Dir)
	n := neighbours{Site: s, alpha: operator.issue("create alpha"), bravo: operator.issue("create bravo")}
	listener := n.alpha.conn()
	overheard := listen(t, listener, ">")
	theirs := site.Instance("db", func(spec *api.InstanceSpec) { spec.UserData = bravosData })
	theirs.Metadata.Labels = map[string]string{"team": bravosLabel}
	n.theirs = n.bravo.user().Up(theirs)

	mine := n.alpha.user()
	mine.Apply(site.Instance("web"))
	site.Await(mine, "web", site.Says[*api.Instance](api.ConditionReady, "NoHostAvailable"))
	mine.Apply(secret("last", "k", "v"))
	assert.NotRegexp(t, "bravo|fleet|demo", heardUntil(t, overheard, "metalbus.status.alpha.secret.last"))
	// With a subscriber to everything, no request would get "no responders".
	require.NoError(t, overheard.Unsubscribe())
	require.NoError(t, listener.FlushTimeout(site.Patience))

	before := n.footprint(t)
	t.Run("aimed replies", n.aimedReplies)
	t.Run("subjects", n.subjects)
	t.Run("streams", n.streamsAPI)
	t.Run("queries", n.queries)
	t.Run("commands", n.commands)
	assert.Equal(t, before, n.footprint(t))
	t.Run("headers", n.headers)
	assert.Equal(t, n.theirs, site.Get[*api.Instance](n.bravo.user(), "db"))
}

func (n neighbours) subjects(t *testing.T) {
	conn := n.alpha.conn()
	for _, subject := range []string{
		"metalbus.requests.bravo.instance.db", "metalbus.requests.fleet.tenant.alpha", "metalbus.requests.*.instance.db",
		"metalbus.operator.alpha.instance.web", "metalbus.operator.bravo.instance.db", "metalbus.query.bravo.list.instance",
		"metalbus.query.fleet.list.host", "metalbus.query.*.replay", "metalbus.events.bravo.instance.db", "metalbus.events.alpha.instance.web",
		"metalbus.status.bravo.instance.db", "metalbus.internal.log.format", "metalbus.secrets.key", "metalbus.outcomes.bravo.x",
		daemon.DoubtSubject, "$SYS.REQ.CLAIMS.LIST", "$SYS.REQ.CLAIMS.UPDATE",
	} {
		_, err := conn.Request(subject, []byte("{}"), site.Patience)
		assert.ErrorIs(t, err, nats.ErrNoResponders, subject)
	}
}

func (n neighbours) streamsAPI(t *testing.T) {
	const log, theirs, ours = eventlog.Stream, `"metalbus.events.bravo.>"`, `"metalbus.events.alpha.>"`
	consumer, err := n.stream(t, log).CreateConsumer(t.Context(), jetstream.ConsumerConfig{Name: "service"})
	require.NoError(t, err)
	create := func(name, settings string) string {
		return fmt.Sprintf(`{"stream_name": %q, "config": {"name": %q, %s}}`, log, name, settings)
	}
	conn := n.alpha.conn()
	for subject, body := range map[string]string{
		"CONSUMER.CREATE." + log + ".foreign":                          create("foreign", `"filter_subject": `+theirs),
		"CONSUMER.CREATE." + log + ".mismatched.metalbus.events.alpha": create("mismatched", `"filter_subject": `+theirs),
		"CONSUMER.CREATE." + log + ".several":                          create("several", `"filter_subjects": [`+ours+`, `+theirs+`]`),
		"CONSUMER.CREATE." + log + ".service":                          create("service", `"filter_subject": `+ours),
		"CONSUMER.CREATE." + log + ".push":                             create("push", `"deliver_subject": "metalbus.status.alpha.x"`),
		"CONSUMER.MSG.NEXT." + log + ".service":                        "1",
		"DIRECT.GET." + log + ".metalbus.events.bravo.instance.db":     "",
		"DIRECT.GET." + log + ".metalbus.events.alpha.instance.web":    "",
		"STREAM.MSG.GET." + log:                                        `{"last_by_subj": "metalbus.events.bravo.instance.db"}`,
		"STREAM.MSG.GET.METALBUS_SECRETS":                              `{"seq": 1}`,
		"STREAM.PURGE." + tenantstreams.RequestStream("bravo"):         "",
		"STREAM.NAMES": "",
	} {
		_, err := conn.Request("$JS.API."+subject, []byte(body), site.Patience)
		assert.ErrorIs(t, err, nats.ErrNoResponders, subject)
	}
	info, err := consumer.Info(t.Context())
	require.NoError(t, err)
	assert.Empty(t, info.Config.FilterSubject)
	assert.Zero(t, info.Delivered.Consumer)
}

// aimedReplies leaves it to the footprint to show that nothing was stored.
func (n neighbours) aimedReplies(t *testing.T) {
	conn := n.alpha.conn()
	for _, aim := range []string{
		"metalbus.events.bravo.instance.db", "metalbus.requests.bravo.instance.db", "metalbus.operator.bravo.instance.db", "metalbus.requests.fleet.tenant.alpha",
	} {
		back := listen(t, conn, aim)
		require.NoError(t, conn.PublishRequest("$JS.API.DIRECT.GET."+eventlog.Stream+".metalbus.events.alpha.instance.web", aim, nil))
		require.NoError(t, conn.PublishRequest("metalbus.requests.alpha.instance.x", aim, nil))
		require.NoError(t, conn.PublishRequest("metalbus.query.alpha.get.instance.web", aim, nil))
		for replies := 0; replies < 2; {
			if msg, err := back.NextMsg(site.Patience); err == nil && len(msg.Data) > 0 {
				replies++
			} else {
				require.NotErrorIs(t, err, nats.ErrTimeout)
			}
		}
		// Left in place, the subscription would pass for a responder.
		require.NoError(t, back.Unsubscribe())
	}
	require.NoError(t, conn.FlushTimeout(site.Patience))
}

func (n neighbours) headers(t *testing.T) {
	open := func(p person) jetstream.JetStream {
		js, err := jetstream.New(p.conn(), jetstream.WithDefaultTimeout(site.Patience))
		require.NoError(t, err)
		return js
	}
	alpha, bravo := open(n.alpha), open(n.bravo)
	const ours, theirs = "metalbus.requests.alpha.instance.x", "metalbus.requests.bravo.instance.x"
	_, err := alpha.Publish(t.Context(), ours, nil, jetstream.WithMsgID("1"))
	require.NoError(t, err)
	ack, err := bravo.Publish(t.Context(), theirs, nil, jetstream.WithMsgID("1"))
	require.NoError(t, err)
	assert.False(t, ack.Duplicate)

	_, err = alpha.Publish(t.Context(), ours, nil, jetstream.WithExpectLastSequenceForSubject(99, theirs))
	assert.ErrorContains(t, err, "wrong last sequence: 0")
	for header, value := range map[string]string{"Nats-Rollup": "all", "Nats-TTL": "1s"} {
		_, err = alpha.PublishMsg(t.Context(), &nats.Msg{Subject: ours, Header: nats.Header{header: {value}}})
		assert.Error(t, err, header)
	}
	// Nor does a request's own id stand in the way of another tenant's.
	for _, u := range []*site.User{n.alpha.user(), n.bravo.user()} {
		outcome, err := u.Client.Apply(u.Ctx(), secret("same", "k", "v"), client.WithID("1"))
		require.NoError(t, err)
		assert.Equal(t, events.ResultCreated, outcome.Result)
	}
}

func (n neighbours) queries(t *testing.T) {
	conn, theirCursor := n.alpha.conn(), n.bravo.user().History(n.theirs)[0].Cursor
	check := func(request string) events.Question {
		return events.Question{Kind: "instance", Name: "x", Request: json.RawMessage(request)}
	}
	for _, c := range []struct {
		query    events.Query
		question events.Question
		want     events.Code
	}{
		{events.QueryGet, events.Question{Kind: "instance", Name: "db"}, events.CodeNotFound},
		{events.QueryList, events.Question{Kind: "host"}, events.CodeForbidden},
		{events.QueryList, events.Question{Kind: "instance", AllTenants: true}, events.CodeForbidden},
		{events.QueryReplay, events.Question{AllTenants: true}, events.CodeForbidden},
		{events.QueryReplay, events.Question{Cursor: theirCursor}, events.CodeInvalid},
		{events.QueryReplay, events.Question{Name: ">"}, events.CodeInvalid},
		{events.QueryCheck, check(`{"metadata": {"tenant": "bravo"}, "spec": {"hostType": "small", "template": "noop"}}`), events.CodeInvalid},
		{events.QueryCheck, check(`{"spec": {"hostType": "small", "template": "noop", "userDataDigest": "` + n.theirs.Spec.UserDataDigest + `"}}`), events.CodeNotFound},
	} {
		body, err := json.Marshal(c.question)
		require.NoError(t, err)
		reply, err := conn.Request(events.QuerySubject("alpha", c.query), body, site.Patience)
		require.NoError(t, err)
		assert.Contains(t, string(reply.Data), `"code":"`+string(c.want), "%s", body)
		assert.NotContains(t, string(reply.Data), "bravo")
	}

	aboutTenant := func(name string) string {
		reply, err := conn.Request(events.QuerySubject("alpha", events.QueryGet), []byte(`{"kind": "tenant", "name": "`+name+`"}`), site.Patience)
		require.NoError(t, err)
		return strings.ReplaceAll(string(reply.Data), name, "NAME")
	}
	assert.Equal(t, aboutTenant("nobody"), aboutTenant("bravo"), "another tenant looks like one that does not exist")
}

func (n neighbours) commands(t *testing.T) {
	const instance = `{apiVersion: metalbus.io/v1, kind: Instance, metadata: {name: db, tenant: bravo}, spec: {hostType: small, template: noop}}`
	const tenant = `{apiVersion: metalbus.io/v1, kind: Tenant, metadata: {name: alpha}, spec: {quota: {Instance: 9}}}`
	alpha := n.alpha
	alpha.t = t
	refused := func(stdin, line string) {
		output, code := alpha.try(stdin, line)
		assert.Contains(t, []int{2, 3}, code, "%s: %s", line, output)
		assert.NotRegexp(t, "unknown (flag|command)|"+bravosLabel+"|"+n.theirs.Metadata.UID, output, line)
	}
	for _, line := range []string{
		"get instances --tenant bravo", "get instance db", "describe instance db", "events instance db --tenant bravo",
		"delete instance db", "delete instance db --tenant bravo", "delete instance web --force", "extend instance db 1h", "scale pool db 0",
		"get hosts", "get tenant bravo", "get networkclasses", "get externalippools", "get healthpolicies", "describe host host-1", "events host",
		"delete tenant bravo", "host cordon host-1", "host uncordon host-1", "host recover host-1", "host resume host-1",
		"tenant create charlie", "tenant credentials bravo", "tenant revoke bravo", "doctor", "sim show host-1",
	} {
		refused("", line)
	}
	refused(instance, "apply -f -")
	refused(tenant, "apply -f -")
	assert.NotRegexp(t, "bravo|demo", alpha.run("get tenants")+alpha.run("events -o json")+alpha.run("get instances -o yaml")+alpha.run("describe instance web"))

	// A context file is only a claim: the credentials decide.
	for _, claimed := range []string{"bravo", api.Fleet} {
		forged := alpha.context()
		forged.Tenant = claimed
		conn := site.Login(t, forged).Client.Conn()
		_, err := conn.Request(events.QuerySubject(claimed, events.QueryReplay), nil, site.Patience)
		assert.ErrorIs(t, err, nats.ErrNoResponders)
	}
}

func TestTenantReadsTheCauseOfAFailureButNoAddressOfTheBackEnd(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailDeploy))
	s.Apply(site.Instance("web"))
	failed := site.Await(s.User, "web", site.In[*api.Instance](api.PhaseFailed))
	assert.Contains(t, failed.Status.Condition(api.ConditionFailed).Message, "the deploy failed")

	seen, err := json.Marshal(s.History(failed))
	require.NoError(t, err)
	assert.NotContains(t, string(seen), s.Rack.URL[len("http://"):])
	detail := site.Get[*api.Host](s.Admin, "host-1").Status.LastError
	require.NotNil(t, detail)
	assert.NotContains(t, string(seen), detail.Message)
}
