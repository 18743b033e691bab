// Package provisioning keeps the inventory of hosts, and takes each instance
// from a free host to a running system and back.
package provisioning

import (
	"context"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/provisioning/internal/serial"
)

type provisioner struct {
	service.Env
	instances *reconcile.Loop[*api.Instance]
	hosts     *reconcile.Loop[*api.Host]
	// marks and reservations write down what the scheduler has decided.
	marks        *reconcile.Loop[*api.Host]
	reservations *reconcile.Loop[*api.Reservation]
	// asOwner is the log through which an instance changes its host.
	asOwner *eventlog.Log

	// classes has them all, under the empty term.
	classes *eventlog.Index[*api.NetworkClass]
	// madeAddresses and madeAttachments have what was made for an instance,
	// under its uid.
	madeAddresses   *eventlog.Index[*api.ExternalIP]
	madeAttachments *eventlog.Index[*api.ExternalIPAttachment]
	// ownedHosts has them under their owner's tenant.
	ownedHosts *eventlog.Index[*api.Host]

	scheduler *scheduler
	wipes     *wipeBudget
	deploys   *deploySlots
	watcher   *watcher
	surveyor  *surveyor
	consoles  *serial.Keeper
	// quarantining is held from a look at the brake until the quarantine is saved.
	quarantining sync.Mutex
	// joining is held from a look at who is on a shared network until the claim is saved.
	joining sync.Mutex
}

func newProvisioner(ctx context.Context, env service.Env) *provisioner {
	p := &provisioner{
		Env:             env,
		asOwner:         env.Log.Declare(ownerWrites),
		classes:         eventlog.NewIndex(ctx, env.Log, func(*api.NetworkClass) []string { return []string{""} }),
		madeAddresses:   eventlog.NewIndex(ctx, env.Log, resource.OwnerUID[*api.ExternalIP]),
		madeAttachments: eventlog.NewIndex(ctx, env.Log, resource.OwnerUID[*api.ExternalIPAttachment]),
		ownedHosts:      eventlog.NewIndex(ctx, env.Log, ownerTenant),
	}
	p.instances = reconcile.New(reconcile.Spec[*api.Instance]{Log: env.Log, Logger: env.Logger, Plan: p.lifeCycle(), Writes: instanceWrites, Summarises: true})
	p.hosts = reconcile.New(reconcile.Spec[*api.Host]{Log: env.Log, Logger: env.Logger, Plan: p.hostCare(), Writes: hostWrites})
	p.wipes = &wipeBudget{provisioner: p, wipes: map[string][]time.Time{}}
	p.deploys = newDeploySlots(env.Config.Provisioning.MaxDeploys, env.Config.Provisioning.MaxDeploysPerTenant, p.instances.Wake)
	p.watcher = newWatcher(p)
	p.surveyor = &surveyor{provisioner: p, tried: make(chan struct{})}
	p.CheckLease = p.surveyor.mayAct(env.CheckLease)

	eventlog.Watch(ctx, env.Log, p.wipes.follow)
	eventlog.Watch(ctx, env.Log, p.deploys.follow)
	p.newScheduling(ctx)
	return p
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	p := newProvisioner(ctx, env)
	if p.reviewRestore(ctx); ctx.Err() != nil {
		return nil
	}
	var err error
	if p.consoles, err = serial.Start(ctx, p.Env, p.instances.Wake); err != nil {
		return err
	}
	var running sync.WaitGroup
	running.Go(func() { p.surveyor.run(ctx) })
	<-p.surveyor.tried
	p.scheduler.start()
	for _, run := range []func(context.Context){p.instances.Run, p.hosts.Run, p.marks.Run, p.reservations.Run, p.watcher.run, p.consoles.Run, p.runMaintenance, p.runEraser} {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
	return nil
}
