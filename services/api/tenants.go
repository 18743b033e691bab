package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
	"github.com/metalbus/metalbus/services/api/internal/requests"
)

// tenants gives each Tenant its streams, its defaults and its first members.
type tenants struct {
	env     service.Env
	catalog *catalog.Catalog
	handler *requests.Handler
	queues  *queues
	members *members
	loop    *reconcile.Loop[*api.Tenant]
}

type step = reconcile.Step[*api.Tenant]

func (ts *tenants) run(ctx context.Context) {
	// The account comes first, so that nobody from an earlier tenant of the name
	// is left in it. The defaults come before the tenant's first request, which
	// could clash with them.
	bringUp := []step{
		{Name: "hold", Done: held, Run: hold},
		{Name: "open account", Run: ts.openAccount},
		{Name: "create members", Condition: member.ConditionCreated, Done: hasMembers, Run: ts.createMembers},
		{Name: "create defaults", Condition: member.ConditionDefaults, Done: hasDefaults, Run: ts.createDefaults},
		{Name: "take requests", Done: ts.takesRequests, Run: ts.takeRequests},
		{Name: "declare ready", Condition: api.ConditionReady, Run: ready},
	}
	// A tenant that is being deleted still sends the requests that empty it.
	tearDown := []step{
		{Name: "open account", Condition: api.ConditionAccountCurrent, Done: ts.isEmpty, Run: ts.openAccount},
		{Name: "take requests", Done: ts.takesRequests, Run: ts.takeRequests},
		{Name: "empty", Run: ts.empty},
		{Name: "remove members", Run: ts.removeMembers},
		{Name: "close account", Condition: api.ConditionAccountCurrent, Run: ts.closeAccount},
		{Name: "remove streams", Run: ts.removeStreams},
	}
	ts.loop = reconcile.New(reconcile.Spec[*api.Tenant]{
		Log: ts.env.Log, Logger: ts.env.Logger, Writes: tenantWrites, Summarises: true,
		Plan: func(t *api.Tenant) []step {
			switch {
			case !resource.Deleting(t):
				return bringUp
			case held(t):
				return tearDown
			}
			return nil
		},
	})
	ts.loop.Run(ctx)
}

func held(t *api.Tenant) bool        { return resource.Held(t, service.API) }
func hasMembers(t *api.Tenant) bool  { return t.Status.IsTrue(member.ConditionCreated) }
func hasDefaults(t *api.Tenant) bool { return t.Status.IsTrue(member.ConditionDefaults) }

func hold(_ context.Context, t *api.Tenant) reconcile.Result {
	resource.Hold(t, service.API)
	return reconcile.Again()
}

// eachDefault changes each of the tenant's defaults, as caused by the last
// request about the tenant.
func (ts *tenants) eachDefault(ctx context.Context, t *api.Tenant, change func(context.Context, *eventlog.Log, string, api.Object) error) error {
	cause := ts.env.Log.Peek(resource.KeyOf(t)).Cause
	ctx = eventlog.WithCause(ctx, cause.Onward())
	for _, o := range tenantDefaults(ts.env.Config.API) {
		if err := change(ctx, ts.env.Log, t.Metadata.Name, o); err != nil {
			return err
		}
	}
	return nil
}

func (ts *tenants) createMembers(ctx context.Context, t *api.Tenant) reconcile.Result {
	// In an upgrade, no request is behind them.
	if !hasDefaults(t) {
		ctx = eventlog.WithCause(ctx, ts.env.Log.Peek(resource.KeyOf(t)).Cause.Onward())
	}
	if err := ts.members.createFirst(ctx, t); err != nil {
		return reconcile.Error(err)
	}
	return reconcile.Done("Created", "the first members were created")
}

// removeMembers comes last, since they send the requests that empty the tenant.
func (ts *tenants) removeMembers(ctx context.Context, t *api.Tenant) reconcile.Result {
	ctx = eventlog.WithCause(ctx, ts.env.Log.Peek(resource.KeyOf(t)).Cause.Onward())
	left := ts.catalog.Names(t.Metadata.Name, member.Kind)
	for _, name := range left {
		if err := beginDeletion(ctx, ts.env.Log, resource.KeyFor[*api.Member](t.Metadata.Name, name)); err != nil {
			return reconcile.Error(err)
		}
	}
	if len(left) > 0 {
		return reconcile.Waiting("RemovingDefaults", "waiting for these to go: %s", describe(map[string][]string{member.Kind.Token(): left}))
	}
	return reconcile.Next()
}

func (ts *tenants) createDefaults(ctx context.Context, t *api.Tenant) reconcile.Result {
	if err := ts.eachDefault(ctx, t, createDefault); err != nil {
		return reconcile.Error(err)
	}
	return reconcile.Done("Created", "the default network, subnet and security group were created")
}

func (ts *tenants) takesRequests(t *api.Tenant) bool { return ts.queues.running(t.Metadata.Name) }

func (ts *tenants) takeRequests(ctx context.Context, t *api.Tenant) reconcile.Result {
	switch err := ts.queues.create(ctx, t.Metadata.Name); {
	case errors.Is(err, tenantstreams.ErrNoRoom) && resource.Deleting(t) && ts.remaining(t.Metadata.Name, true) == "":
		return reconcile.Next() // it needs no request to go
	case err != nil:
		return reconcile.Retry(err, "StreamsUnavailable", "the tenant's streams cannot be created: %v", err)
	}
	ts.queues.start(t.Metadata.Name)
	return reconcile.Next()
}

func (ts *tenants) openAccount(ctx context.Context, t *api.Tenant) reconcile.Result {
	return accountResult(ts.members.setAccounts(ctx, t.Metadata.Name)).After(accountCheck)
}

func (ts *tenants) closeAccount(ctx context.Context, t *api.Tenant) reconcile.Result {
	defer ts.members.lock(t.Metadata.Name)()
	if err := ts.env.CheckLease(); err != nil {
		return reconcile.Error(err)
	}
	return accountResult(ts.env.Accounts.OpenAccounts(ctx, member.Roster{Tenant: t}))
}

func accountResult(err error) reconcile.Result {
	if err != nil {
		return reconcile.Retry(err, "AccountUnavailable", "the tenant's NATS account cannot be set up; the api service's log says why")
	}
	return reconcile.Done("Updated", "the tenant's NATS account takes only the credentials that it should")
}

func ready(context.Context, *api.Tenant) reconcile.Result {
	return reconcile.Done("Admitted", "the tenant can send requests")
}

func (ts *tenants) isEmpty(t *api.Tenant) bool { return ts.remaining(t.Metadata.Name, false) == "" }

// empty waits until only the defaults are left, and then deletes those.
func (ts *tenants) empty(ctx context.Context, t *api.Tenant) reconcile.Result {
	name := t.Metadata.Name
	ts.loop.Reader(t).Await(catalog.RemovalIn(name))
	// A request that was validated before the deletion began may still be writing.
	defer ts.handler.Lock(name)()
	if left := ts.remaining(name, true); left != "" {
		return reconcile.Waiting("NotEmpty", "waiting for these to be deleted: %s", left)
	}
	if err := ts.eachDefault(ctx, t, deleteDefault); err != nil {
		return reconcile.Error(err)
	}
	if left := ts.remaining(name, false); left != "" {
		return reconcile.Waiting("RemovingDefaults", "waiting for these to go: %s", left)
	}
	return reconcile.Next()
}

// remaining describes what the tenant still has beside its members, or gives "".
func (ts *tenants) remaining(tenant string, butDefaults bool) string {
	left := map[string][]string{}
	for _, kind := range api.Kinds() {
		names := ts.catalog.Names(tenant, kind)
		if butDefaults && slices.ContainsFunc(tenantDefaults(ts.env.Config.API), func(o api.Object) bool { return api.KindOf(o) == kind }) {
			names = slices.DeleteFunc(names, func(name string) bool { return name == kinds.Default })
		}
		left[kind.Token()] = names
	}
	delete(left, member.Kind.Token())
	return describe(left)
}

// describe names the first few of each kind.
func describe(byKind map[string][]string) string {
	const named = 3
	var parts []string
	for _, kind := range api.Kinds() {
		names := byKind[kind.Token()]
		if len(names) > named {
			names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
		}
		if len(names) > 0 {
			parts = append(parts, kind.Token()+" "+strings.Join(names, ", "))
		}
	}
	return strings.Join(parts, "; ")
}

func (ts *tenants) removeStreams(ctx context.Context, t *api.Tenant) reconcile.Result {
	ts.queues.close(t.Metadata.Name)
	if err := ts.env.CheckLease(); err != nil {
		return reconcile.Error(err)
	}
	if err := ts.queues.tallyOf(t.Metadata.Name).Forget(ctx); err != nil {
		return reconcile.Error(err)
	}
	if err := tenantstreams.Remove(ctx, ts.queues.js, t.Metadata.Name); err != nil {
		return reconcile.Error(err)
	}
	resource.LetGo(t, service.API)
	return reconcile.Next()
}
