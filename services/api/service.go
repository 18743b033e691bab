// Package api is the service that turns requests into desired state and answers
// queries. It is the only writer of spec.
package api

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/findings"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/budget"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
	"github.com/metalbus/metalbus/services/api/internal/query"
	"github.com/metalbus/metalbus/services/api/internal/requests"
	"github.com/metalbus/metalbus/services/api/internal/terminal"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// Run is the service's service.Func.
func Run(ctx context.Context, env service.Env) error {
	js, err := jetstream.New(env.NATS)
	if err != nil {
		return err
	}
	// Quotas must count what another replica wrote just before this one took over.
	if err := env.Log.Sync(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	resources := catalog.Follow(ctx, env.Log)
	budgets, err := budget.Open(ctx, env, resources)
	if err != nil {
		return err
	}
	handler := &requests.Handler{
		Log: env.Log.Declare(desiredState), SecretStore: env.SecretStore, JetStream: js, CheckLease: env.CheckLease, Stored: budgets.Stored, Audit: env.Audit,
		Stamped: env.Config.NATS.HasKey(),
		Rules: &validate.Rules{
			Catalog: resources, Managers: env.Managers, Limits: budgets,
			Templates: env.Config.Provisioning.TemplateNames(), ImagePrefixes: env.Config.API.ImagePrefixes,
			Unisolated: whyUnisolated(env), NoRescue: whyNoRescue(env.Config), Audit: env.Audit,
		},
	}
	terminals := terminal.New(env, js)
	stopQueries, err := serveQueries(ctx, env, &query.Answerer{
		Log: env.Log, JetStream: js, Requests: handler, Catalog: resources, Audit: env.Audit, Terminals: terminals,
		Findings:  findings.Source{Log: env.Log, Store: env.StoreFindings, UnisolatedTenants: env.Config.API.UnisolatedTenants},
		Retention: time.Duration(env.Config.Retention), PageBytes: int(min(env.NATS.MaxPayload(), 1<<20) / 2),
	})
	if err != nil {
		return err
	}
	defer stopQueries()
	stopAccess, err := serveAccess(ctx, env)
	if err != nil {
		return err
	}
	defer stopAccess()
	members := newMembers(ctx, env)
	if err := members.createFirstOfFleet(ctx); err != nil {
		return err
	}

	queues := &queues{env: env, js: js, handler: handler, budgets: budgets, life: ctx, open: map[string]*queue{}}
	defer queues.closeAll()
	if err := queues.create(ctx, api.Fleet); err != nil {
		return err
	}
	queues.start(api.Fleet)
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { budgets.Run(ctx) })
	loops.Go(func() { terminals.Run(ctx) })
	loops.Go(func() { queues.wakeAfterOutages(ctx) })
	loops.Go(func() { offerDefaultClass(ctx, env, handler) })
	loops.Go(func() { runCatalogue[*api.CatalogImage](ctx, env) })
	loops.Go(func() { runCatalogue[*api.HostType](ctx, env) })
	loops.Go(func() { runSecrets(ctx, env, handler) })
	loops.Go(func() { members.run(ctx) })
	loops.Go(func() { watchSignIns(ctx, env) })
	(&tenants{env: env, members: members, catalog: resources, handler: handler, queues: queues}).run(ctx)
	return nil
}

// whyUnisolated is empty if tenants are kept apart, or the operator accepts that they are not.
func whyUnisolated(env service.Env) string {
	if env.Config.API.UnisolatedTenants {
		return ""
	}
	if !env.Config.NATS.Embedded() && !env.Config.NATS.HasKey() {
		return "this NATS server has no account for each tenant, so a second tenant could read and change the first one's resources: set nats.keyFile"
	}
	for _, m := range env.Managers {
		if ports, ok := m.Driver.(fabric.Ports); ok && !ports.Traits().Isolates {
			return "the network manager " + m.Name + " leaves all hosts on one network, so a second tenant could reach the first one's, also while they are imaged: use another manager"
		}
	}
	return ""
}
