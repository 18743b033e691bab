// Package query answers every events.Query, whichever transport asks.
package query

import (
	"context"
	"regexp"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/findings"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
	"github.com/metalbus/metalbus/services/api/internal/requests"
	"github.com/metalbus/metalbus/services/api/internal/terminal"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// maxPage is the most items or events in one answer.
const maxPage = 500

// Answerer is safe for concurrent use.
type Answerer struct {
	Log       *eventlog.Log
	JetStream jetstream.JetStream
	Requests  *requests.Handler
	Catalog   *catalog.Catalog
	Findings  findings.Source
	Audit     *audit.Trail
	Terminals *terminal.Terminals
	Retention time.Duration
	// PageBytes bounds the items or events of an answer that has more than one.
	PageBytes int

	creations sync.Map // a Tenant's uid to what creation gave
	readers   readers
	reports   reports
}

// Answer answers a tenant. An error of type events.FieldError is the asker's,
// and may be shown; any other is a fault of Metalbus. Only a dry run heeds readOnly.
func (a *Answerer) Answer(ctx context.Context, tenant string, query events.Query, q events.Question, readOnly bool) (events.Answer, error) {
	switch {
	case q.AllTenants && tenant != api.Fleet:
		return refuse("allTenants", events.CodeForbidden, "only the operator can ask about all tenants")
	case q.Limit < 0:
		return refuse("limit", events.CodeInvalid, "must not be negative")
	case q.Limit == 0 || q.Limit > maxPage:
		q.Limit = maxPage
	}
	if query == events.QueryFindings {
		return a.findings(ctx, tenant, q)
	}
	// An answer has every write that was acknowledged before the question. That
	// takes a majority, so a server that is cut off gives none.
	if err := a.Log.Sync(ctx); err != nil {
		return events.Answer{}, err
	}
	switch query {
	case events.QueryGet:
		return a.get(tenant, q)
	case events.QueryList:
		return a.list(tenant, q)
	case events.QueryConsole, events.QueryConsoleInput, events.QueryConsoleLog:
		console, err := a.Terminals.Answer(ctx, tenant, query, q)
		return events.Answer{Console: console}, err
	case events.QueryReplay:
		return a.replay(ctx, tenant, q)
	case events.QueryOutcome:
		return a.outcome(ctx, tenant, q)
	case events.QueryCheck:
		return a.Requests.Check(ctx, tenant, q.Kind, q.Name, q.Request, readOnly)
	case events.QueryAudit:
		return a.audit(ctx, tenant, q)
	case events.QueryVerify:
		return a.verify(ctx, tenant, q)
	case events.QueryUsage:
		return a.usage(ctx, tenant, q)
	case events.QueryLogins:
		return a.logins(ctx, tenant, q)
	case events.QueryCapacity:
		return a.capacity(tenant), nil
	case events.QueryQuota:
		return a.quota(tenant)
	}
	return refuse("", events.CodeInvalid, "%s is not a query; there are: get, list, replay, outcome, check, console, console-input, console-log, audit, verify, usage, findings, capacity, quota, logins", problem.Shown(string(query)))
}

func refuse(field string, code events.Code, format string, args ...any) (events.Answer, error) {
	return events.Answer{}, problem.Of(field, code, format, args...)[0]
}

func (a *Answerer) get(tenant string, q events.Question) (events.Answer, error) {
	var problems problem.List
	target := validate.Target{Tenant: tenant, Kind: validate.Kind(tenant, q.Kind, &problems), Name: q.Name}
	if kinds.Name("name", q.Name, &problems); len(problems) > 0 {
		return events.Answer{}, problems[0]
	}
	cursor := a.here()
	entry, err := a.read(target.Key())
	if err != nil {
		return events.Answer{}, err
	}
	if !entry.Exists() {
		return refuse("name", events.CodeNotFound, "%s does not exist in tenant %s", target, tenant)
	}
	cursor.Seq = max(cursor.Seq, entry.Seq)
	return events.Answer{Object: entry.JSON, Cursor: cursor.String()}, nil
}

// here is the place up to which the view is complete. Taken before a read, a
// replay from it may repeat an event, but misses none.
func (a *Answerer) here() eventlog.Cursor {
	return eventlog.Cursor{Log: a.Log.ID(), Time: resource.Now(), Seq: a.Log.Position()}
}

var outcomeKey = regexp.MustCompile(`^[0-9a-f]{32}$`)

func (a *Answerer) outcome(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	if !outcomeKey.MatchString(q.Key) {
		return refuse("key", events.CodeInvalid, "must be an outcome key: 32 hex digits")
	}
	event, err := a.Requests.Outcome(ctx, tenant, q)
	if err == nil && event == nil {
		return refuse("key", events.CodeNotFound, "the request has no outcome: it is still waiting, was never stored, or is too old")
	}
	return events.Answer{Event: event}, err
}
