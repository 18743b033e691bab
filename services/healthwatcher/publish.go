package healthwatcher

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	writesAtOnce = 16
	retryPause   = time.Second
	// Only a wake-up brings the publisher work.
	idlePause = time.Hour
)

// publisher does all the service's writes, in rounds. So an older reading never
// overwrites a newer one, and the end of a round is when a sweep is in the log.
type publisher struct {
	log            *eventlog.Log
	diagnoser      *diagnoser
	wake, sweepNow reconcile.Signal
	latest         atomic.Pointer[reading]
	// hosts and instances have the keys of those to look at in the next round.
	hosts, instances sync.Map

	// applied is the last reading that is wholly in the log.
	applied *reading
	// changed is true if something was written since the last sweep was recorded.
	changed atomic.Bool
}

func newPublisher(ctx context.Context, env service.Env, sweepNow reconcile.Signal) *publisher {
	log := env.Log
	p := &publisher{log: log.Declare(writes), wake: reconcile.NewSignal(), sweepNow: sweepNow}
	// A predecessor may have stopped between a change and its record.
	p.changed.Store(true)
	due := func(backlog *sync.Map, key resource.Key) {
		backlog.Store(key, nil)
		p.wake.Raise()
	}
	p.diagnoser = &diagnoser{read: failingParts(env), answered: func(key resource.Key) { due(&p.hosts, key) }, slots: make(chan struct{}, diagnosesAtOnce)}
	check := func(instance *api.Instance) {
		if instance != nil && p.judgeInstance(instance).event != "" {
			due(&p.instances, resource.KeyOf(instance))
		}
	}
	eventlog.Watch(ctx, log, func(old, now *api.Host) {
		if now != nil && now.Status.ExternalID != "" && now.Status.Condition(api.ConditionHealthy).Status == "" {
			due(&p.hosts, resource.KeyOf(now))
		}
		for _, host := range []*api.Host{old, now} {
			if host != nil && host.Status.Owner != nil {
				instance, _ := eventlog.Get[*api.Instance](log, host.Status.Owner.Tenant, host.Status.Owner.Name)
				check(instance)
			}
		}
	})
	eventlog.Watch(ctx, log, func(_, now *api.Instance) { check(now) })
	return p
}

func (p *publisher) take(r *reading) {
	p.latest.Store(r)
	p.wake.Raise()
}

func (p *publisher) publish(ctx context.Context) (time.Duration, error) {
	if err := p.log.AwaitLive(ctx); err != nil {
		return retryPause, err
	}
	r := p.latest.Load()
	var err error
	if r != nil {
		if r != p.applied {
			hosts := eventlog.List[*api.Host](p.log)
			p.diagnoser.ask(ctx, hosts, r)
			for _, host := range hosts {
				if judgeHost(host, r, nil).event != "" {
					p.hosts.Store(resource.KeyOf(host), nil)
				}
			}
		}
		err = settle(ctx, p, &p.hosts, func(host *api.Host) verdict { return p.judgeHost(host, r) })
	}
	// Each host's write has put its owner in the backlog by now.
	err = errors.Join(err, settle(ctx, p, &p.instances, p.judgeInstance))
	if err == nil && r != p.applied {
		err = p.record(ctx, r)
	}
	if err != nil {
		return retryPause, err
	}
	p.applied = r
	return idlePause, nil
}

// judgeHost asks for a fresh sweep, instead of calling a host unknown that was
// found after the last one began. That one sweep serves all such hosts.
func (p *publisher) judgeHost(host *api.Host, r *reading) verdict {
	now, listed := healthOf(host, r)
	v := judgeHost(host, r, p.diagnoser.answer(host, now.Value))
	if v.event != "" && !listed && r.complete && p.log.Peek(resource.KeyOf(host)).Seq > r.From {
		p.sweepNow.Raise()
		return verdict{}
	}
	return v
}

func (p *publisher) judgeInstance(instance *api.Instance) verdict {
	var host *api.Host
	if ref := instance.Status.Host; ref != nil {
		host, _ = eventlog.Get[*api.Host](p.log, api.Fleet, ref.Name)
	}
	return judgeInstance(instance, host)
}

// record tells remediation that the sweep is in the log. A fleet that is
// healthy and unchanged gives it nothing to act on.
func (p *publisher) record(ctx context.Context, r *reading) error {
	inDoubt := func(host *api.Host) bool {
		return host.Status.ExternalID != "" && !host.Status.IsTrue(api.ConditionHealthy)
	}
	if !r.complete || !p.changed.Load() && !slices.ContainsFunc(eventlog.List[*api.Host](p.log), inDoubt) {
		return nil
	}
	err := records.Sweeps(p.log).Update(ctx, records.SweepKey, func(*records.Sweep) (*records.Sweep, error) { return &r.Sweep, nil })
	p.changed.Store(err != nil)
	return err
}

// settle writes what is due for each resource of the backlog. Those that fail
// go back into it.
func settle[T api.Object](ctx context.Context, p *publisher, backlog *sync.Map, judge func(T) verdict) error {
	var updates errgroup.Group
	updates.SetLimit(writesAtOnce)
	var keys []resource.Key
	for key := range backlog.Range {
		backlog.Delete(key)
		keys = append(keys, key.(resource.Key))
	}
	for _, key := range keys {
		if o, ok := eventlog.Get[T](p.log, key.Tenant, key.Name); !ok || judge(o).event == "" {
			continue
		}
		p.changed.Store(true)
		updates.Go(func() error {
			_, err := eventlog.Update(ctx, p.log, key.Tenant, key.Name, func(o T) (events.What, error) {
				v := judge(o)
				v.applyTo(o)
				return v.event, nil
			})
			if err == nil || errors.Is(err, eventlog.ErrNotFound) {
				return nil
			}
			backlog.Store(key, nil)
			return err
		})
	}
	return updates.Wait()
}
