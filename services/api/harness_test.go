package api

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/internal/testkit/eventcheck"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	testSource = "test"
	noop       = `{"spec": {"hostType": "small", "template": "noop"}}`
)

func withUserData(text string) string {
	return `{"spec": {"hostType": "small", "image": {"url": "oci://r.example/a"}, "userData": "` + text + `"}}`
}

// site is the service on a real server, with the tenant demo.
type site struct {
	*logtest.Bus
	t           *testing.T
	config      *config.Config
	secretStore *secretstore.Store
	stop        func()
	// around, if set, wraps each of the service's writes but its records, which come at any time.
	around   atomic.Pointer[func(subject string, write func() error) error]
	admitted chan string
	managers []fabric.Manager
}

// accounts is a server without any, which reports each admission.
type accounts struct {
	*bus.Bus
	admitted chan string
}

func (a accounts) OpenAccounts(_ context.Context, roster member.Roster) error {
	if roster.Tenant.Metadata.Name == api.Fleet {
		return nil
	}
	select {
	case a.admitted <- roster.Tenant.Metadata.Name:
	default:
	}
	return nil
}

// newSite has no small quotas.
func newSite(t *testing.T) *site {
	return newSiteWith(t, func(c *config.Config) { c.API.DefaultQuota = new(1000) })
}

func newSiteWith(t *testing.T, configure func(*config.Config)) *site {
	t.Parallel()
	s := &site{Bus: logtest.New(t), t: t, config: config.Default(), admitted: make(chan string, 100)}
	s.config.API.ImagePrefixes = []string{"*"}
	configure(s.config)
	var err error
	s.secretStore, err = secretstore.Open(t.Context(), s.JS, s.Log, 1)
	require.NoError(t, err)
	s.start()
	s.addTenant("demo")
	return s
}

// start runs the service with a view of its own, as a new process would.
func (s *site) start() {
	log := s.Open(s.t, eventlog.Options{Around: func(subject string, write func() error) error {
		if around := s.around.Load(); around != nil && !strings.HasPrefix(subject, "metalbus.internal.") {
			return (*around)(subject, write)
		}
		return write()
	}})
	secrets, err := secretstore.Open(s.t.Context(), s.JS, log, 1)
	require.NoError(s.t, err)
	env := service.Env{
		Config: s.config, Logger: zap.NewNop(), NATS: s.NATS, Log: log.As(service.API), SecretStore: secrets, Managers: s.managers,
		CheckLease: func() error { return nil },
		Accounts:   accounts{Bus: &bus.Bus{}, admitted: s.admitted},
	}
	s.stop = logtest.Run(s.t, func(ctx context.Context) error { return Run(ctx, env) })
}

func (s *site) intercept(around func(subject string, write func() error) error) {
	s.around.Store(&around)
}

// addTenant bypasses the fleet's stream, which may not be there yet.
func (s *site) addTenant(name string) {
	logtest.Create(s.t, s.Log, api.Fleet, name, &api.Tenant{})
	logtest.Await(s.t, s.Log, api.Fleet, name, func(t *api.Tenant) bool { return t.Status.Phase == api.PhaseReady })
	for _, first := range []string{"admin", "viewer"} {
		logtest.Await(s.t, s.Log, name, first, func(m *api.Member) bool { return m.Status.Phase == api.PhaseReady })
	}
}

// finish ends a deletion as the janitor would.
func finish[T api.Object](s *site, tenant, name string) {
	logtest.Await(s.t, s.Log, tenant, name, func(o T) bool { return resource.Deleting(o) && !resource.Held(o, service.API) })
	logtest.Edit(s.t, s.Log, tenant, name, func(o T) { o.Head().Metadata.Deletion.FinishedAt = resource.Now() })
}

// request builds a structured CloudEvent. address is <tenant>.<kind>.<name>.
func request(id, address string, what events.What, data string) *nats.Msg {
	body := `{"specversion": "1.0", "id": "` + id + `", "source": "` + testSource + `", "type": "io.metalbus.` + strings.Split(address, ".")[1] + "." + string(what) + `"`
	if data != "" {
		body += `, "data": ` + data
	}
	return &nats.Msg{Subject: "metalbus.requests." + address, Data: []byte(body + "}")}
}

func asOperator(msg *nats.Msg) *nats.Msg {
	msg.Subject = strings.Replace(msg.Subject, "requests", "operator", 1)
	return msg
}

func (s *site) publish(msg *nats.Msg) {
	ctx, cancel := context.WithTimeout(s.t.Context(), logtest.Patience)
	defer cancel()
	_, err := s.JS.PublishMsg(ctx, msg)
	require.NoError(s.t, err)
}

type outcome struct {
	events.Outcome
	event   events.Event
	subject string
}

// outcomes returns a function that gives the tenant's next outcome.
func (s *site) outcomes(tenant string) (next func() outcome) { return s.outcomesOf(tenant, ">") }

func (s *site) outcomesOf(tenant, key string) (next func() outcome) {
	sub, err := s.NATS.SubscribeSync(events.OutcomeSubject(tenant, key))
	require.NoError(s.t, err)
	return func() outcome {
		s.t.Helper()
		msg, err := sub.NextMsg(logtest.Patience)
		require.NoError(s.t, err)
		require.NoError(s.t, eventcheck.Event(msg.Data))
		o := outcome{subject: msg.Subject}
		require.NoError(s.t, json.Unmarshal(msg.Data, &o.event))
		require.NoError(s.t, json.Unmarshal(o.event.Data, &o.Outcome))
		require.NotNil(s.t, o.Errors, "errors must be a list")
		require.Equal(s.t, len(o.Errors) == 0, o.event.Type == events.TypeAccepted)
		return o
	}
}

func (s *site) send(msg *nats.Msg) outcome {
	s.t.Helper()
	next := s.outcomes(strings.Split(msg.Subject, ".")[2])
	s.publish(msg)
	return next()
}

// accepted listens for this one outcome: after a restart, an earlier one may come again.
func (s *site) accepted(address string, what events.What, data string) outcome {
	s.t.Helper()
	id := uuid.NewString()
	next := s.outcomesOf(strings.Split(address, ".")[0], events.OutcomeKey(testSource, id, false))
	s.publish(request(id, address, what, data))
	o := next()
	require.Empty(s.t, o.Errors)
	return o
}

func (s *site) apply(address, data string) outcome {
	return s.accepted(address, events.Requested, data)
}
func (s *site) delete(address string) { s.accepted(address, events.DeletionRequested, "") }

// ask queries metalbus.query.<address>. body is a string or a Question.
func (s *site) ask(address string, body any) events.Answer {
	s.t.Helper()
	data, err := json.Marshal(body)
	require.NoError(s.t, err)
	if text, ok := body.(string); ok {
		data = []byte(text)
	}
	msg, err := s.NATS.Request("metalbus.query."+address, data, logtest.Patience)
	require.NoError(s.t, err)
	require.NoError(s.t, eventcheck.Against("queries/answer.json", msg.Data))
	var answer events.Answer
	require.NoError(s.t, json.Unmarshal(msg.Data, &answer))
	return answer
}

func (s *site) instance(name string) *api.Instance {
	s.t.Helper()
	instance, err := eventlog.Fetch[*api.Instance](s.t.Context(), s.Log, "demo", name)
	require.NoError(s.t, err)
	return instance
}

func (s *site) history(name string) []events.Event {
	return s.History(s.t, resource.KeyFor[*api.Instance]("demo", name))
}

func (s *site) stored(stream string) uint64 {
	handle, err := s.JS.Stream(s.t.Context(), stream)
	require.NoError(s.t, err)
	return handle.CachedInfo().State.Msgs
}

// secrets counts the secret store's copies, without its key.
func (s *site) secrets() int { return int(s.stored("METALBUS_SECRETS")) - 1 }

var errDown = errors.New("the store is down")
