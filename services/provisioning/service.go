// Package provisioning keeps the inventory of hosts, and takes each instance
// from a free host to a running system and back.
package provisioning

import (
	"cmp"
	"context"
	"sync"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

type provisioner struct {
	service.Env
	instances *reconcile.Loop[*api.Instance]
	hosts     *reconcile.Loop[*api.Host]

	// byHost has instances under the names of their host and next host, and
	// under waitingTerm while they need one.
	byHost *eventlog.Index[*api.Instance]
	// madeAddresses and madeAttachments have what was made for an instance,
	// under its uid.
	madeAddresses   *eventlog.Index[*api.ExternalIP]
	madeAttachments *eventlog.Index[*api.ExternalIPAttachment]

	scheduler *scheduler
	deploys   *deploySlots
	watcher   *watcher
	surveyor  *surveyor
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	p := &provisioner{
		Env:             env,
		byHost:          eventlog.NewIndex(ctx, env.Log, hostTerms),
		madeAddresses:   eventlog.NewIndex(ctx, env.Log, resource.OwnerUID[*api.ExternalIP]),
		madeAttachments: eventlog.NewIndex(ctx, env.Log, resource.OwnerUID[*api.ExternalIPAttachment]),
	}
	p.instances = reconcile.New(reconcile.Spec[*api.Instance]{Log: env.Log, Logger: env.Logger, Plan: p.lifeCycle(), Summarises: true})
	p.hosts = reconcile.New(reconcile.Spec[*api.Host]{Log: env.Log, Logger: env.Logger, Plan: p.hostCare()})
	p.scheduler = newScheduler(ctx, p)
	p.deploys = newDeploySlots(ctx, p)
	p.watcher = newWatcher(p)
	p.surveyor = &surveyor{provisioner: p, tried: make(chan struct{})}
	p.CheckLease = p.surveyor.mayAct(env.CheckLease)

	eventlog.Watch(ctx, env.Log, func(old, now *api.Host) {
		p.instances.WakeAll(p.byHost.Get(cmp.Or(now, old).Metadata.Name))
	})
	p.followSecrets(ctx)
	wakeOwnerOf[*api.ExternalIP](ctx, p)
	wakeOwnerOf[*api.ExternalIPAttachment](ctx, p)

	if p.reviewRestore(ctx); ctx.Err() != nil {
		return nil
	}
	var running sync.WaitGroup
	running.Go(func() { p.surveyor.run(ctx) })
	<-p.surveyor.tried
	for _, run := range []func(context.Context){p.instances.Run, p.hosts.Run, p.scheduler.run, p.watcher.run} {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
	return nil
}

// wakeOwnerOf wakes an instance when a T that was made for it has gone.
func wakeOwnerOf[T api.Object](ctx context.Context, p *provisioner) {
	var none T
	p.Log.WatchEntries(ctx, api.KindOf(none), func(old, now *eventlog.Entry) {
		if old.Exists() && !now.Exists() && old.Object.Head().Metadata.Owner != nil {
			p.instances.Wake(old.Key.Tenant, old.Object.Head().Metadata.Owner.Name)
		}
	})
}
