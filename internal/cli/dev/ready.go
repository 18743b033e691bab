package dev

import (
	"context"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const (
	defaultName = "default"
	// A wait that lasts this long is explained.
	slowStart = 15 * time.Second
)

var (
	tenantKey = resource.KeyFor[*api.Tenant](api.Fleet, Tenant)
	classKey  = resource.KeyFor[*api.NetworkClass](api.Fleet, defaultName)
	// networkKeys are made ready by the networking service.
	networkKeys = []resource.Key{
		classKey,
		resource.KeyFor[*api.ExternalIPPool](api.Fleet, defaultName),
		resource.KeyFor[*api.VirtualNetwork](Tenant, defaultName),
		resource.KeyFor[*api.Subnet](Tenant, defaultName),
		resource.KeyFor[*api.SecurityGroup](Tenant, defaultName),
	}
)

// createResources returns once api has done its part.
func (d *Dev) createResources(ctx context.Context) error {
	err := d.await(ctx, classKey, func(o api.Object) bool { return o != nil })
	if err == nil {
		err = d.create(ctx, defaultName, &api.ExternalIPPool{Spec: api.ExternalIPPoolSpec{CIDRs: d.externalRanges()}})
	}
	if err == nil {
		err = d.createCatalogue(ctx)
	}
	if err == nil {
		err = d.create(ctx, Tenant, &api.Tenant{})
	}
	if err == nil {
		err = d.await(ctx, tenantKey, isReady)
	}
	return err
}

// externalRanges has IPv6 if the manager is the rack's own. Another manager may refuse such a pool.
func (d *Dev) externalRanges() []string {
	if managers := d.Config.NetworkManagers; len(managers) == 1 && managers[0].Driver.Driver == d.Rack.Manager.Driver.Driver {
		return []string{d.Rack.ExternalCIDR, cabling.ExternalCIDR6}
	}
	return []string{d.Rack.ExternalCIDR}
}

// create asks for one of the operator's resources, unless it exists.
func (d *Dev) create(ctx context.Context, name string, o api.Object) error {
	kind := api.KindOf(o)
	operator := client.New(d.Daemon.Bus.Conn, api.Fleet).For(api.Fleet)
	if _, err := operator.Get(ctx, kind, name); !client.HasCode(err, events.CodeNotFound) {
		return err
	}
	*o.Head() = api.Header{APIVersion: api.Version, Kind: kind.Name, Metadata: api.Metadata{Name: name}}
	_, err := operator.Apply(ctx, o, client.WithSource("/metalbus/setup"))
	return err
}

// awaitReady waits for nothing that a left-out service would do. A later start
// does not wait for resources either, which are by then the user's to change.
func (d *Dev) awaitReady(ctx context.Context) error {
	d.awaitLeases(ctx)
	// In a doubt the services wait for the operator, who needs the context files.
	trusted, doubted := context.WithCancel(ctx)
	defer doubted()
	records.Doubts(d.Daemon.Log).Watch(trusted, func(string, *records.Doubt, *records.Doubt) { doubted() })
	if err := d.awaitWork(trusted); err != nil && (trusted.Err() == nil || ctx.Err() != nil) {
		return err
	}
	if !d.runs(service.API) {
		return nil
	}
	_, _, err := client.New(d.Daemon.Bus.Conn, api.Fleet).List(ctx, api.KindOf(&api.Tenant{}), client.ListOptions{})
	return err
}

func (d *Dev) awaitWork(ctx context.Context) error {
	if d.runs(service.Networking) {
		err := records.Once(ctx, d.Daemon.Log, "dev-networks", func() error { return d.awaitEach(ctx, networkKeys, isReady) })
		if err != nil {
			return err
		}
	}
	if d.runs(service.Provisioning) {
		if !records.AwaitReview(ctx, d.Daemon.Log) {
			return ctx.Err()
		}
		var hosts []resource.Key
		for _, name := range d.Rack.Hosts() {
			hosts = append(hosts, resource.KeyFor[*api.Host](api.Fleet, name))
		}
		if err := d.awaitEach(ctx, hosts, d.isKnown); err != nil {
			return err
		}
	}
	return nil
}

// awaitLeases outlasts a lease that a killed `serve` left. One that is still
// held after that has a live holder, which does the work.
func (d *Dev) awaitLeases(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*d.Config.NATS.Lease())
	defer cancel()
	for _, name := range d.ownServices() {
		select {
		case <-d.Daemon.Started(name):
		case <-ctx.Done():
		}
	}
}

// isKnown includes a host's hardware and first health, which would otherwise come as a
// change after all was said to be ready.
func (d *Dev) isKnown(host api.Object) bool {
	if host == nil {
		return false
	}
	if h := host.(*api.Host); d.runs(service.Inventory) && h.Status.Phase == api.PhaseAvailable && !h.Status.InspectedAt.IsZero() {
		hardware, read := eventlog.Get[*api.Hardware](d.Daemon.Log, api.Fleet, h.Metadata.Name)
		if !read || !showsHardware(h, hardware) {
			return false
		}
	}
	return !d.runs(service.HealthWatcher) || resource.Deleted(host) || host.Common().Condition(api.ConditionHealthy).Status != ""
}

// showsHardware is true once the host has the labels that follow from its parts, which may be none.
func showsHardware(h *api.Host, hardware *api.Hardware) bool {
	labels := map[string]string{}
	maps.Copy(labels, h.Metadata.Labels)
	resource.AddHardwareLabels(labels, &hardware.Status.Parts)
	return maps.Equal(labels, h.Metadata.Labels)
}

func isReady(o api.Object) bool {
	return o != nil && (o.Common().IsTrue(api.ConditionReady) || resource.Deleting(o))
}

func (d *Dev) awaitEach(ctx context.Context, keys []resource.Key, holds func(api.Object) bool) error {
	for _, key := range keys {
		if err := d.await(ctx, key, holds); err != nil {
			return err
		}
	}
	return nil
}

// await gives holds the resource, its tombstone, or nil.
func (d *Dev) await(ctx context.Context, key resource.Key, holds func(api.Object) bool) error {
	log := d.Daemon.Log
	if holds(log.Peek(key).Object) {
		return nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changed := reconcile.NewSignal()
	kind, _ := api.LookupKind(key.Kind)
	// A host's Hardware has its name, and may be the last thing that it waits for.
	for _, kind := range []api.Kind{kind, api.KindOf(&api.Hardware{})} {
		log.WatchEntries(ctx, kind, func(_, now *eventlog.Entry) {
			if now.Key.Name == key.Name {
				changed.Raise()
			}
		})
	}
	for slow := time.After(slowStart); ; {
		o := log.Peek(key).Object
		if holds(o) {
			return nil
		}
		why := "it does not exist yet"
		if o != nil {
			why = o.Common().Condition(api.ConditionReady).Message
			if o.Common().IsTrue(api.ConditionFailed) {
				return fmt.Errorf("%s failed: %s", key, why)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", key, ctx.Err())
		case <-slow:
			d.opts.Logger.Warn("still waiting", zap.Stringer("resource", key), zap.String("reason", why))
		case <-changed:
		}
	}
}
