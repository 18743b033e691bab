package api

import (
	"context"
	"sync"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// accountCheck is the pause between looks at a tenant's accounts. NATS does not
// sync accounts to disk, so a power cut can lose one, or a revocation.
const accountCheck = time.Minute

// members keeps a NATS account open for each Member, and for nobody else.
type members struct {
	member.Directory
	env      service.Env
	byTenant *eventlog.Index[*api.Member]
	locks    sync.Map // tenant to *sync.Mutex
}

func newMembers(ctx context.Context, env service.Env) *members {
	return &members{
		Directory: member.Directory{Log: env.Log}, env: env,
		byTenant: eventlog.NewIndex(ctx, env.Log, func(m *api.Member) []string { return []string{m.Metadata.Tenant} }),
	}
}

func (ms *members) run(ctx context.Context) {
	var fleet sync.WaitGroup
	defer fleet.Wait()
	// A Tenant's loop does this for the others.
	fleet.Go(func() {
		reconcile.Periodic{Name: "checking the operator's NATS accounts", Logger: ms.env.Logger, Work: func(ctx context.Context) (time.Duration, error) {
			if err := ms.setAccounts(ctx, api.Fleet); err != nil {
				return time.Second, err
			}
			return accountCheck, nil
		}}.Run(ctx)
	})
	admit := []reconcile.Step[*api.Member]{{Name: "open account", Condition: api.ConditionReady, Done: admitted, Run: ms.follow}}
	dismiss := []reconcile.Step[*api.Member]{{Name: "close account", Run: ms.follow}}
	reconcile.New(reconcile.Spec[*api.Member]{
		Log: ms.Log, Logger: ms.env.Logger, Summarises: true,
		Plan: func(m *api.Member) []reconcile.Step[*api.Member] {
			switch {
			case !resource.Deleting(m):
				return admit
			case resource.Held(m, service.API):
				return dismiss
			}
			return nil
		},
	}).Run(ctx)
}

func admitted(m *api.Member) bool {
	return m.Status.IsTrue(api.ConditionReady) && m.Status.ObservedGeneration == m.Metadata.Generation
}

func (ms *members) follow(ctx context.Context, m *api.Member) reconcile.Result {
	if err := ms.setAccounts(ctx, m.Metadata.Tenant); err != nil {
		return reconcile.Retry(err, "AccountUnavailable", "the member's NATS account cannot be set up; the api service's log says why")
	}
	if resource.Deleting(m) {
		resource.LetGo(m, service.API)
		return reconcile.Next()
	}
	return reconcile.Done("Admitted", "the member can log in")
}

// setAccounts reads the view only once it is alone, so that no older state
// follows a newer one to the server.
func (ms *members) setAccounts(ctx context.Context, name string) error {
	defer ms.lock(name)()
	tenant := ms.Tenant(name)
	if tenant == nil {
		return nil // its accounts were closed before it went
	}
	// A replica that has been replaced could undo a revocation.
	if err := ms.env.CheckLease(); err != nil {
		return err
	}
	return ms.env.Accounts.OpenAccounts(ctx, ms.Roster(tenant, ms.byTenant.Get(name)))
}

func (ms *members) lock(tenant string) (unlock func()) {
	stored, _ := ms.locks.LoadOrStore(tenant, &sync.Mutex{})
	lock := stored.(*sync.Mutex)
	lock.Lock()
	return lock.Unlock
}

// createFirst stores the members that the tenant begins with. That must come
// before its first request, which could take one of their names.
func (ms *members) createFirst(ctx context.Context, tenant *api.Tenant) error {
	for _, m := range ms.Unstored(tenant) {
		m.Metadata.CreatedAt, m.Status.HeldBy = resource.Now(), []string{service.API}
		if _, err := ms.Log.Declare(desiredState).Commit(ctx, resource.KeyOf(m), func(prev *eventlog.Entry) (api.Object, events.What, error) {
			if prev.Exists() {
				return nil, "", nil
			}
			return m, events.Created, nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (ms *members) createFirstOfFleet(ctx context.Context) error {
	return records.Once(ctx, ms.Log, member.FleetCreated, func() error { return ms.createFirst(ctx, member.Fleet()) })
}
