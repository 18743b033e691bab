package terminal

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/consolelog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// These bound the open sessions, so that one member cannot use up its tenant's.
	perMember, perTenant = 16, 64
	idleLimit            = 30 * time.Second
	// Each session is in the audit trail, whose budget a viewer must not use up.
	openBurst, openInterval = 1000, time.Minute
	// callTimeout is below the time after which the Go client repeats a call.
	callTimeout = consolelog.LiveWait + 2*time.Second
)

type session struct {
	id       string
	caller   member.Caller
	instance api.Owner
	host     string
	opened   time.Time
	life     context.Context
	end      context.CancelFunc

	// The lock of Terminals guards these. offline is what the last answer said.
	used    time.Time
	offline string
	typed   int

	// keyboard is held while input is under way, and guards sequence.
	keyboard sync.Mutex
	sequence int64
}

func (t *Terminals) open(ctx context.Context, i *api.Instance) (*events.Console, error) {
	s := &session{
		id: rand.Text(), caller: member.CallerOf(ctx), instance: resource.OwnerOf(i),
		host: cmp.Or(i.Status.Host, &api.HostRef{}).Name, opened: time.Now(), used: time.Now(),
	}
	reply, _ := t.ask(ctx, consolelog.Call{Instance: s.instance}, callTimeout)
	if reply.Refusal != "" {
		return nil, refuse("", events.CodeInvalid, "%s", reply.Refusal)
	}
	s.offline, reply.Session = reply.Offline, s.id
	s.life, s.end = context.WithCancel(context.Background())
	if err := t.admit(s); err != nil {
		return nil, err
	}
	// Nobody gets a console that the audit trail does not know of.
	if err := t.record(ctx, s, events.AuditConsoleOpened, ""); err != nil {
		t.remove(s)
		return nil, err
	}
	return &reply.Console, nil
}

// admit counts the operator's sessions as the fleet's, so that a tenant cannot keep the operator out.
func (t *Terminals) admit(s *session) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var ofMember, ofTenant int
	for _, other := range t.sessions {
		if other.caller.Tenant == s.caller.Tenant {
			if ofTenant++; other.caller.UID == s.caller.UID {
				ofMember++
			}
		}
	}
	if ofMember >= perMember || ofTenant >= perTenant {
		return refuse("", events.CodeTooManyRequests, "a member may have %d consoles open, and a tenant %d: close one", perMember, perTenant)
	}
	maps.DeleteFunc(t.paces, func(_ string, pace *rate.Limiter) bool { return pace.Tokens() >= openBurst })
	if t.paces[s.caller.UID] == nil {
		t.paces[s.caller.UID] = rate.NewLimiter(rate.Every(openInterval), openBurst)
	}
	if !t.paces[s.caller.UID].Allow() {
		return refuse("", events.CodeTooManyRequests, "a member may open %d consoles, and then one a minute: wait, and keep a session open for as long as you need it", openBurst)
	}
	t.sessions[s.id] = s
	return nil
}

// use gives nil unless the session is open, and is that caller's on that instance.
func (t *Terminals) use(id string, caller member.Caller, i *api.Instance) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[id]
	if s == nil || s.caller != caller || s.instance.UID != i.Metadata.UID {
		return nil
	}
	s.used = time.Now()
	return s
}

func (t *Terminals) read(ctx context.Context, s *session, offset int64) (*events.Console, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	t.mu.Lock()
	told := s.offline
	t.mu.Unlock()
	reply, answered := t.ask(ctx, consolelog.Call{Instance: s.instance, Offset: offset, Wait: true, Offline: told}, callTimeout)
	if !answered && told == unattended {
		reconcile.Sleep(ctx, time.Second)
	}
	if s.life.Err() != nil || !t.allowed(s) {
		return nil, errEnded
	}
	t.mu.Lock()
	s.offline = reply.Offline
	t.mu.Unlock()
	return &reply.Console, nil
}

func (t *Terminals) typeIn(ctx context.Context, s *session, call events.ConsoleCall) (*events.Console, error) {
	if call.Input == "" || len(call.Input) > events.MaxConsoleInput {
		return nil, refuse("console.input", events.CodeInvalid, "must have 1 to %d bytes", events.MaxConsoleInput)
	}
	s.keyboard.Lock()
	defer s.keyboard.Unlock()
	if call.Sequence != 0 && call.Sequence <= s.sequence {
		return &events.Console{}, nil
	}
	if s.life.Err() != nil {
		return nil, errEnded
	}
	s.sequence = max(s.sequence, call.Sequence)
	t.mu.Lock()
	s.typed += len(call.Input)
	t.mu.Unlock()
	reply, _ := t.ask(ctx, consolelog.Call{Instance: s.instance, Input: call.Input}, callTimeout)
	return &events.Console{Offline: reply.Offline}, nil
}

func (t *Terminals) allowed(s *session) bool {
	return member.Directory{Log: t.env.Log}.Allow(s.caller, s.instance.Tenant, api.RoleViewer) == nil
}

// Run ends the sessions that are idle or whose member is removed, and all when ctx ends.
func (t *Terminals) Run(ctx context.Context) {
	for ctx.Err() == nil {
		reconcile.Sleep(ctx, time.Second)
		t.mu.Lock()
		all := slices.Collect(maps.Values(t.sessions))
		t.mu.Unlock()
		// The entries are worth a short delay of a service that stops.
		recording, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		for _, s := range all {
			t.mu.Lock()
			idle := time.Since(s.used) > idleLimit
			t.mu.Unlock()
			switch {
			case ctx.Err() != nil:
				t.close(recording, s, "the api service stopped")
			case !t.allowed(s):
				t.close(recording, s, "its member was removed")
			case idle:
				t.close(recording, s, "its client went away")
			}
		}
		cancel()
	}
}

func (t *Terminals) remove(s *session) (typed int, wasOpen bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, wasOpen = t.sessions[s.id]
	delete(t.sessions, s.id)
	s.end()
	return s.typed, wasOpen
}

// close records how much was typed, and never what: that includes passwords.
func (t *Terminals) close(ctx context.Context, s *session, why string) {
	if typed, wasOpen := t.remove(s); wasOpen {
		message := fmt.Sprintf("%s after %s, with %d bytes typed", why, time.Since(s.opened).Round(time.Second), typed)
		_ = t.record(ctx, s, events.AuditConsoleClosed, message) // it has ended either way
	}
}

func (t *Terminals) record(ctx context.Context, s *session, entryType, message string) error {
	entry := s.caller.Entry(entryType, s.instance.Tenant, message)
	entry.Kind, entry.Name, entry.Host = api.KindOf(&api.Instance{}).Token(), s.instance.Name, s.host
	return t.env.Audit.Record(ctx, entry)
}
