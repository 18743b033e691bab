// Package terminal answers the queries about serial consoles. It keeps the users'
// sessions, and passes what they read and type on to provisioning.
package terminal

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/consolelog"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Terminals is safe for concurrent use. Whoever calls it has checked the caller's role.
type Terminals struct {
	env service.Env
	js  jetstream.JetStream

	mu       sync.Mutex
	sessions map[string]*session
	paces    map[string]*rate.Limiter // by a member's uid
}

// New returns Terminals whose sessions end only while Run runs.
func New(env service.Env, js jetstream.JetStream) *Terminals {
	return &Terminals{env: env, js: js, sessions: map[string]*session{}, paces: map[string]*rate.Limiter{}}
}

func refuse(field string, code events.Code, format string, args ...any) error {
	return problem.Of(field, code, format, args...)[0]
}

// Answer answers one of the console's three queries.
func (t *Terminals) Answer(ctx context.Context, tenant string, query events.Query, q events.Question) (*events.Console, error) {
	var problems problem.List
	if kinds.Name("name", q.Name, &problems); len(problems) > 0 {
		return nil, problems[0]
	}
	i, exists := eventlog.Get[*api.Instance](t.env.Log, tenant, q.Name)
	call := *cmp.Or(q.Console, &events.ConsoleCall{})
	switch {
	case !t.env.Config.Provisioning.SerialConsole:
		return nil, refuse("", events.CodeInvalid, "this installation has no serial consoles: they take the back end ironic, and the operator's provisioning.serialConsole")
	case !exists:
		return nil, refuse("name", events.CodeNotFound, "instance %s does not exist in tenant %s", q.Name, tenant)
	case query != events.QueryConsoleInput && call.Input != "":
		return nil, refuse("console.input", events.CodeInvalid, "goes only with %s", events.QueryConsoleInput)
	case query == events.QueryConsoleLog:
		return t.log(ctx, i)
	case query == events.QueryConsole && call.Session == "":
		return t.open(ctx, i)
	}
	s := t.use(call.Session, member.CallerOf(ctx), i)
	switch {
	case s == nil:
		return nil, errEnded
	case query == events.QueryConsoleInput:
		return t.typeIn(ctx, s, call)
	case call.Close:
		t.close(ctx, s, "it was closed")
		return &events.Console{}, nil
	}
	return t.read(ctx, s, call.Offset)
}

var errEnded = refuse("console.session", events.CodeConflict, "this session has ended: open another")

func (t *Terminals) log(ctx context.Context, i *api.Instance) (*events.Console, error) {
	store, err := consolelog.Open(ctx, t.js, t.env.Config.NATS.Replicas)
	if err != nil {
		return nil, err
	}
	output, err := store.Read(ctx, i.Metadata.UID)
	if err != nil {
		return nil, err
	}
	// The log can be read while provisioning is down, too.
	state, _ := t.ask(ctx, consolelog.Call{Instance: resource.OwnerOf(i)}, time.Second)
	if state.Refusal != "" && len(output) == 0 {
		return nil, refuse("", events.CodeInvalid, "%s", state.Refusal)
	}
	return &events.Console{Output: output, Offline: state.Offline}, nil
}

const unattended = "the service provisioning is not at work"

// ask gives a console that is offline, and false, if provisioning does not answer.
func (t *Terminals) ask(ctx context.Context, call consolelog.Call, patience time.Duration) (reply consolelog.Reply, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	body, _ := json.Marshal(call) // it holds only text and numbers
	msg, err := t.env.NATS.RequestWithContext(ctx, consolelog.LiveSubject, body)
	if err != nil || json.Unmarshal(msg.Data, &reply) != nil {
		return consolelog.Reply{Console: events.Console{Offset: call.Offset, Offline: unattended}}, false
	}
	return reply, true
}
