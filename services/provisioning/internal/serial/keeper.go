// Package serial holds a connection to each instance's serial console for as long
// as its host is on the tenant's networks, and keeps what it prints.
package serial

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/consolelog"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// opensAtOnce spares the back end when every console is opened again after a restart.
	opensAtOnce = 16
	// All of one tenant's instances share this many writes to the store in a second.
	writesPerSecond, writeBurst = 20, 200
	reportKey                   = service.Provisioning + ".consoles"
)

// Keeper has the consoles. A nil one has none, and never holds anything up.
type Keeper struct {
	service.Env
	life    context.Context
	store   *consolelog.Store
	wake    func(tenant, name string)
	opening *semaphore.Weighted
	running sync.WaitGroup

	mu       sync.Mutex
	consoles map[string]*console      // by the instance's uid
	paces    map[string]*rate.Limiter // by tenant
}

// Start gives nil unless the operator offers consoles. They end with ctx. wake is
// called for an instance that Awaited has held up.
func Start(ctx context.Context, env service.Env, wake func(tenant, name string)) (*Keeper, error) {
	if !env.Config.Provisioning.SerialConsole {
		return nil, publish(ctx, env.Log, nil)
	}
	js, err := jetstream.New(env.NATS)
	if err != nil {
		return nil, err
	}
	k := &Keeper{Env: env, life: ctx, wake: wake, opening: semaphore.NewWeighted(opensAtOnce), consoles: map[string]*console{}, paces: map[string]*rate.Limiter{}}
	k.store, err = consolelog.Open(ctx, js, env.Config.NATS.Replicas)
	return k, err
}

// Run returns when every connection is closed.
func (k *Keeper) Run(ctx context.Context) {
	if k == nil {
		return
	}
	eventlog.Watch(ctx, k.Log, func(old, now *api.Instance) {
		if now == nil {
			k.drop(old.Metadata.UID)
		} else {
			k.follow(now)
		}
	})
	k.running.Go(func() { k.serve(ctx) })
	reconcile.Periodic{Name: "reporting on serial consoles", Logger: k.Logger, Work: k.report}.Run(ctx)
	k.mu.Lock() // whoever holds it may still be starting a console
	clear(k.consoles)
	k.mu.Unlock()
	k.running.Wait()
}

// gate gives the hand-over in which the host's console is its tenant's, or else why it
// is not. The instance's status changes before its host is booted anywhere else.
func gate(i *api.Instance) (open api.Handover, closed string) {
	status := &i.Status
	switch w := status.Wiring; {
	case resource.Deleting(i) || status.Leaving != "":
		return open, "the instance is giving up its host"
	case status.Host == nil || status.Install == nil:
		return open, "the instance has no host"
	case status.HostUnavailable != "" || resource.InProgress(status.Maintenance):
		return open, "the operator is working on the host, or must look at it"
	case w == nil || w.Host != status.Host.Name || w.Mode != api.WiringAttached && w.Mode != api.WiringKept,
		status.Install.State != api.InstallWritten && !status.Install.Reinstall:
		return open, "the host is not on the tenant's network; its console opens when it is"
	}
	return status.Wiring.Handover, ""
}

// follow starts or ends the instance's connection. It gives nil for one that has never had any.
func (k *Keeper) follow(i *api.Instance) *console {
	k.mu.Lock()
	defer k.mu.Unlock()
	// The caller's copy may be older than the one that the last caller had.
	i, exists := k.current(resource.OwnerOf(i))
	if !exists || k.life.Err() != nil {
		return nil
	}
	handover, closed := gate(i)
	c := k.consoles[i.Metadata.UID]
	if c == nil && closed == "" {
		if k.paces[i.Metadata.Tenant] == nil {
			k.paces[i.Metadata.Tenant] = rate.NewLimiter(writesPerSecond, writeBurst)
		}
		c = k.newConsole(resource.OwnerOf(i), k.paces[i.Metadata.Tenant])
		k.consoles[i.Metadata.UID] = c
	}
	if c != nil {
		c.turnTo(handover, i.Status.Host, closed)
	}
	return c
}

func (k *Keeper) current(owner api.Owner) (*api.Instance, bool) {
	i, ok := eventlog.Get[*api.Instance](k.Log, owner.Tenant, owner.Name)
	return i, ok && i.Metadata.UID == owner.UID
}

func (k *Keeper) drop(uid string) *console {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.consoles[uid]
	if delete(k.consoles, uid); c != nil {
		c.end()
	}
	return c
}

// Awaited is false while a power-on should wait for the console, so that the log has
// the boot from its first line. That ends with the first attempt to connect.
func (k *Keeper) Awaited(i *api.Instance) bool {
	if k == nil {
		return true
	}
	c := k.follow(i)
	return c == nil || c.tried()
}

// Forget drops the output of an instance that is being deleted.
func (k *Keeper) Forget(ctx context.Context, i *api.Instance) error {
	if k == nil {
		return nil
	}
	if c := k.drop(i.Metadata.UID); c != nil {
		<-c.written
	}
	return k.store.Remove(ctx, i.Metadata.UID)
}

func (k *Keeper) report(ctx context.Context) (time.Duration, error) {
	interval := time.Duration(k.Config.Provisioning.InventoryInterval)
	var (
		failing int
		first   string
	)
	k.mu.Lock()
	for _, c := range k.consoles {
		if fault := c.lastingFault(interval); fault != "" {
			if failing++; first == "" || fault < first {
				first = fault
			}
		}
	}
	k.mu.Unlock()
	if failing == 0 {
		return interval, publish(ctx, k.Log, nil)
	}
	return interval, publish(ctx, k.Log, []events.Finding{{
		Subject: "serial consoles", Reason: "ConsoleUnavailable", Severity: events.SeverityWarning,
		Problem: fmt.Sprintf("no output is kept of %s; on %s", english.Plural(failing, "host", ""), first),
		Advice:  "check the node's console interface and IPMI settings, and that provisioning reaches the conductor's console ports",
	}})
}

// publish writes no record where there never was a finding.
func publish(ctx context.Context, log *eventlog.Log, findings []events.Finding) error {
	if len(findings) == 0 && records.Reports(log).Get(reportKey) == nil {
		return nil
	}
	return records.Publish(ctx, log, reportKey, findings)
}
