package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/query"
)

const (
	// A lane runs this many queries at once. More wait, within a bound on the
	// memory that they hold.
	laneWidth     = 16
	laneBytes     = 64 << 20
	queryOverhead = 16 << 10
	// A query counts once more against its tenant's rate for each of these that it moves.
	bytesPerQuery = 32 << 10
	// consoleLaneWidth has room for a read and an input in each of a tenant's sessions.
	consoleLaneWidth = 160
)

// slowQueries read history.
var slowQueries = []events.Query{events.QueryReplay, events.QueryAudit, events.QueryVerify, events.QueryUsage}

// queryServer gives each tenant's slowQueries a lane, and its other queries
// another, so that slow ones hold up only their like. The operator's queries
// about a tenant take the fleet's lanes.
type queryServer struct {
	logger   *zap.Logger
	answerer *query.Answerer
	rate     config.Rate
	members  member.Directory
	audit    *audit.Trail
	// stamped is true if NATS has accounts, which name their members.
	stamped bool
	failing atomic.Bool

	mu      sync.Mutex
	lanes   map[laneKey]*lane
	paces   map[string]*rate.Limiter // by tenant
	running sync.WaitGroup
}

type laneKey struct {
	tenant string
	replay bool
	// console is the lane of the sessions on serial consoles, whose calls mostly wait.
	console bool
}

type lane struct {
	slots *semaphore.Weighted
	bytes int
}

// serveQueries answers until stop is called, which waits for running queries.
func serveQueries(ctx context.Context, env service.Env, answerer *query.Answerer) (stop func(), err error) {
	conn, err := ownConnection(env.NATS, "queries")
	if err != nil {
		return nil, err
	}
	s := &queryServer{
		logger: env.Logger, answerer: answerer, rate: env.Config.API.Queries,
		members: member.Directory{Log: env.Log}, audit: env.Audit, stamped: env.Config.NATS.HasKey(),
		lanes: map[laneKey]*lane{}, paces: map[string]*rate.Limiter{},
	}
	unsubscribe, err := subscribe(conn, events.QuerySubject("*", ">"), func(msg *nats.Msg) { s.accept(ctx, msg) })
	if err != nil {
		conn.Close()
		return nil, err
	}
	return func() {
		unsubscribe()
		s.running.Wait()
		conn.Close()
	}, nil
}

// ownConnection opens a second connection like the first, so that no flood of
// users' calls comes between the services and the log. The first reports outages.
func ownConnection(first *nats.Conn, purpose string) (*nats.Conn, error) {
	opts := first.Opts
	opts.Name += " " + purpose
	opts.DisconnectedErrCB, opts.ReconnectedCB, opts.ClosedCB = nil, nil, nil
	opts.AsyncErrorCB = func(*nats.Conn, *nats.Subscription, error) {} // a dropped query is asked again
	conn, err := opts.Connect()
	if err == nil {
		bus.StayWithMajority(conn)
	}
	return conn, err
}

// accept reads metalbus.query.<tenant>.<query>[.<kind>[.<name>]].
func (s *queryServer) accept(ctx context.Context, msg *nats.Msg) {
	caller, subject := member.CutStamp(msg.Subject)
	tokens := append(strings.SplitN(subject, ".", 6), "", "")
	tenant, verb, kind, name := tokens[2], events.Query(tokens[3]), tokens[4], tokens[5]
	if msg.Reply == "" && verb != member.RefusedRequest {
		return
	}
	if s.stamped && caller == (member.Caller{}) && account.FromAnotherAccount(msg.Header) {
		s.respond(msg, events.Answer{}, errOldAccount)
		return
	}
	if !resource.IsName(tenant) {
		s.respond(msg, events.Answer{}, events.FieldError{Code: events.CodeInvalid, Message: "the subject names no tenant"})
		return
	}
	key, cost := laneKey{tenant: tenant, replay: slices.Contains(slowQueries, verb), console: verb == events.QueryConsole || verb == events.QueryConsoleInput}, len(msg.Data)+queryOverhead
	if caller.Tenant == api.Fleet {
		key.tenant = api.Fleet
	}
	slots, pace := s.enter(key, cost)
	if slots == nil {
		s.respond(msg, events.Answer{}, query.ErrTooMany)
		return
	}
	s.running.Go(func() {
		defer s.leave(key, cost)
		limited, cancel := context.WithTimeout(member.WithCaller(ctx, caller), query.Timeout)
		defer cancel()
		if pace.Wait(limited) != nil {
			s.respond(msg, events.Answer{}, query.ErrTooMany)
			return
		}
		if err := s.members.Allow(caller, tenant, member.QueryRole(verb)); err != nil {
			s.refuse(limited, msg, verb, subject, err)
			return
		}
		role, _ := s.members.Role(caller)
		var answer events.Answer
		question, err := readQuestion(msg.Data, kind, name)
		if err == nil {
			err = slots.Acquire(limited, 1)
		}
		if err == nil {
			defer slots.Release(1)
			answer, err = s.answerer.Answer(limited, tenant, verb, question, !role.Includes(api.RoleEditor))
		}
		if ctx.Err() == nil {
			s.note(err)
		}
		moved := len(msg.Data) + s.respond(msg, answer, err)
		pace.ReserveN(time.Now(), min(moved/bytesPerQuery, pace.Burst()))
	})
}

var errOldAccount = events.FieldError{Code: events.CodeUnavailable, Message: "this NATS account is still as an earlier release left it: ask again"}

// refuse answers what the caller's role does not allow: a request as a stream would.
func (s *queryServer) refuse(ctx context.Context, msg *nats.Msg, verb events.Query, subject string, why error) {
	caller := member.CallerOf(ctx)
	_ = s.audit.Record(ctx, caller.Entry(events.AuditAccessRefused, caller.Tenant, strings.TrimPrefix(subject, "metalbus.query.")+": "+why.Error())) // it is refused either way
	if verb != member.RefusedRequest {
		s.respond(msg, events.Answer{}, why)
		return
	}
	ack, _ := json.Marshal(map[string]nats.APIError{"error": {Code: http.StatusForbidden, Description: why.Error()}}) // it holds only text
	_ = msg.Respond(ack)                                                                                              // the sender may want none
}

// enter gives nil if the lane is full.
func (s *queryServer) enter(key laneKey, cost int) (*semaphore.Weighted, *rate.Limiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lanes[key]
	if l == nil {
		if l = (&lane{slots: semaphore.NewWeighted(laneWidth)}); key.console {
			l.slots = semaphore.NewWeighted(consoleLaneWidth)
		}
		s.lanes[key] = l
	} else if l.bytes+cost > laneBytes {
		return nil, nil
	}
	l.bytes += cost
	if s.paces[key.tenant] == nil {
		s.paces[key.tenant] = newPace(key.tenant, s.rate)
	}
	return l.slots, s.paces[key.tenant]
}

func (s *queryServer) leave(key laneKey, cost int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes[key].bytes -= cost; s.lanes[key].bytes == 0 {
		delete(s.lanes, key)
	}
}

// readQuestion takes the kind and the name from the subject, where it has them.
func readQuestion(body []byte, kind, name string) (events.Question, error) {
	question, err := query.Parse(bytes.TrimSpace(body))
	if err != nil {
		return question, err
	}
	if kind != "" && question.Kind != "" && !strings.EqualFold(kind, question.Kind) || name != "" && question.Name != "" && name != question.Name {
		return question, events.FieldError{Code: events.CodeInvalid, Message: "the body and the subject name different resources"}
	}
	question.Kind, question.Name = cmp.Or(kind, question.Kind), cmp.Or(name, question.Name)
	return question, nil
}

// note logs when a fault of Metalbus's own starts and ends.
func (s *queryServer) note(err error) {
	switch {
	case errors.As(err, new(events.FieldError)):
	case err != nil && !s.failing.Swap(true):
		s.logger.Warn("queries fail", zap.Error(err))
	case err == nil && s.failing.Swap(false):
		s.logger.Info("queries work again")
	}
}

func (s *queryServer) respond(msg *nats.Msg, answer events.Answer, err error) (sent int) {
	if err != nil {
		answer = events.Answer{Error: &events.FieldError{Code: events.CodeUnavailable, Message: "the event log cannot be read just now: ask again"}}
		errors.As(err, answer.Error)
	}
	data, err := json.Marshal(answer)
	if err == nil {
		err = msg.Respond(data)
	}
	if err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
		s.note(err)
	}
	return len(data)
}
