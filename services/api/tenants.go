package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
	"github.com/metalbus/metalbus/services/api/internal/desk"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// conditionDefaults remembers that a tenant got its defaults, so that those it
// deletes stay deleted.
const conditionDefaults = "DefaultsCreated"

// accountCheck is the pause between looks at an account. NATS does not sync
// accounts to disk, so a power cut can lose one, or a revocation.
const accountCheck = time.Minute

// tenants gives each Tenant its streams, its defaults and its account.
type tenants struct {
	env     service.Env
	js      jetstream.JetStream
	catalog *catalog.Catalog
	desk    *desk.Desk
	queues  *queues
}

type step = reconcile.Step[*api.Tenant]

func (ts *tenants) run(ctx context.Context) {
	// The account comes first, so that nobody from an earlier tenant of the name
	// is left in it. The defaults come before the tenant's first request, which
	// could clash with them.
	bringUp := []step{
		{Name: "hold", Done: held, Run: hold},
		{Name: "admit", Run: ts.admit},
		{Name: "create defaults", Condition: conditionDefaults, Done: hasDefaults, Run: ts.createDefaults},
		{Name: "take requests", Done: ts.takesRequests, Run: ts.takeRequests},
		{Name: "declare ready", Condition: api.ConditionReady, Run: admitted},
	}
	// A tenant that is being deleted still sends the requests that empty it.
	tearDown := []step{
		{Name: "take requests", Done: ts.takesRequests, Run: ts.takeRequests},
		{Name: "admit", Done: ts.isEmpty, Run: ts.admit},
		{Name: "empty", Run: ts.empty},
		{Name: "expel", Run: ts.expel},
		{Name: "remove streams", Run: ts.removeStreams},
	}
	loop := reconcile.New(reconcile.Spec[*api.Tenant]{
		Log: ts.env.Log, Logger: ts.env.Logger, Summarises: true,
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
	// A watcher of the log could wake a step before the catalog has changed.
	ts.catalog.OnRemoval(func(key resource.Key) {
		if t, ok := eventlog.Get[*api.Tenant](ts.env.Log, api.Fleet, key.Tenant); ok && resource.Deleting(t) {
			loop.Wake(api.Fleet, key.Tenant)
		}
	})
	loop.Run(ctx)
}

func held(t *api.Tenant) bool        { return resource.Held(t, service.API) }
func hasDefaults(t *api.Tenant) bool { return t.Status.IsTrue(conditionDefaults) }

func hold(_ context.Context, t *api.Tenant) reconcile.Result {
	resource.Hold(t, service.API)
	return reconcile.Again()
}

func defaults(settings config.API) []api.Object {
	network := settings.DefaultNetwork.String()
	return []api.Object{
		&api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: network}},
		&api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: validate.Default, IPv4CIDR: settings.DefaultSubnet.String(), DHCP: new(true)}},
		&api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: validate.Default, Ingress: []api.Rule{{Protocol: "all", CIDR: network}}}},
	}
}

// eachDefault commits a change to each of the tenant's defaults, as caused by
// the last request about the tenant.
func (ts *tenants) eachDefault(ctx context.Context, t *api.Tenant, change func(fresh api.Object, prev *eventlog.Entry) (api.Object, events.What)) error {
	cause := ts.env.Log.Peek(resource.KeyOf(t)).Cause
	ctx = eventlog.WithCause(ctx, eventlog.Cause{CorrelationID: cause.CorrelationID, TraceParent: cause.TraceParent})
	for _, fresh := range defaults(ts.env.Config.API) {
		key := resource.Key{Tenant: t.Metadata.Name, Kind: api.KindOf(fresh).Token(), Name: validate.Default}
		if _, err := ts.env.Log.Commit(ctx, key, func(prev *eventlog.Entry) (api.Object, events.What, error) {
			next, what := change(fresh, prev)
			return next, what, nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (ts *tenants) createDefaults(ctx context.Context, t *api.Tenant) reconcile.Result {
	err := ts.eachDefault(ctx, t, func(fresh api.Object, prev *eventlog.Entry) (api.Object, events.What) {
		if prev.Exists() {
			return nil, ""
		}
		fresh.Head().Metadata = api.Metadata{UID: uuid.NewString(), Generation: 1, CreatedAt: resource.Now()}
		return fresh, events.Created
	})
	if err != nil {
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

func (ts *tenants) admit(ctx context.Context, t *api.Tenant) reconcile.Result {
	return ts.changeAccount(ctx, t, ts.env.Accounts.OpenAccounts).After(accountCheck)
}

func (ts *tenants) expel(ctx context.Context, t *api.Tenant) reconcile.Result {
	return ts.changeAccount(ctx, t, ts.env.Accounts.CloseAccounts)
}

func (ts *tenants) changeAccount(ctx context.Context, t *api.Tenant, change func(context.Context, *api.Tenant) error) reconcile.Result {
	// A replica that has been replaced could undo a revocation.
	if err := ts.env.CheckLease(); err != nil {
		return reconcile.Error(err)
	}
	if err := change(ctx, t); err != nil {
		return reconcile.Retry(err, "AccountUnavailable", "the tenant's NATS account cannot be set up; the api service's log says why")
	}
	return reconcile.Next()
}

func admitted(context.Context, *api.Tenant) reconcile.Result {
	return reconcile.Done("Admitted", "the tenant can send requests")
}

func (ts *tenants) isEmpty(t *api.Tenant) bool { return ts.remaining(t.Metadata.Name, false) == "" }

// empty waits until only the defaults are left, and then deletes those.
func (ts *tenants) empty(ctx context.Context, t *api.Tenant) reconcile.Result {
	name := t.Metadata.Name
	// A request that was judged before the deletion began may still be writing.
	defer ts.desk.Turn(name)()
	if left := ts.remaining(name, true); left != "" {
		return reconcile.Waiting("NotEmpty", "waiting for these to be deleted: %s", left)
	}
	err := ts.eachDefault(ctx, t, func(_ api.Object, prev *eventlog.Entry) (api.Object, events.What) {
		if !prev.Exists() || resource.Deleting(prev.Object) {
			return nil, ""
		}
		next := prev.Copy()
		next.Head().Metadata.Generation++
		next.Head().Metadata.Deletion = &api.Deletion{RequestedAt: resource.Now()}
		return next, events.Deleting
	})
	if err != nil {
		return reconcile.Error(err)
	}
	if left := ts.remaining(name, false); left != "" {
		return reconcile.Waiting("RemovingDefaults", "waiting for these to go: %s", left)
	}
	return reconcile.Next()
}

// remaining describes what the tenant still has, or gives "".
func (ts *tenants) remaining(tenant string, butDefaults bool) string {
	left := map[string][]string{}
	for _, kind := range api.Kinds() {
		names := ts.catalog.Names(tenant, kind)
		if butDefaults && slices.ContainsFunc(defaults(ts.env.Config.API), func(o api.Object) bool { return api.KindOf(o) == kind }) {
			names = slices.DeleteFunc(names, func(name string) bool { return name == validate.Default })
		}
		left[kind.Token()] = names
	}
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
	if err := tenantstreams.Remove(ctx, ts.js, t.Metadata.Name); err != nil {
		return reconcile.Error(err)
	}
	resource.LetGo(t, service.API)
	return reconcile.Next()
}
