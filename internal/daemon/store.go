package daemon

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/records"
)

const (
	diskInterval   = 250 * time.Millisecond
	censusInterval = 2 * time.Second
	roomInterval   = 10 * time.Second
)

// serveStore does what one process must do for the whole store, until stop is
// called. That is the process which has api's lease.
func (d *Daemon) serveStore(ctx context.Context) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var subs []*nats.Subscription
	for subject, answer := range map[string]func(context.Context, *nats.Msg){DoubtSubject: d.answerDoubts, SignatureSubject: d.answerSignature} {
		sub, err := d.Bus.Conn.QueueSubscribe(subject, service.API, func(msg *nats.Msg) { answer(ctx, msg) })
		if err != nil {
			cancel()
			return nil, err
		}
		subs = append(subs, sub)
	}
	var running sync.WaitGroup
	// Neither says anything new of a failure, which the services meet too.
	for interval, work := range map[time.Duration]func(context.Context) error{censusInterval: d.Log.TakeCensus, roomInterval: d.watchOutsideRoom} {
		running.Go(func() {
			for ; ctx.Err() == nil; reconcile.Sleep(ctx, interval) {
				_ = work(ctx)
			}
		})
	}
	return func() {
		cancel()
		for _, sub := range subs {
			_ = sub.Unsubscribe() // fails only on a connection that is closed
		}
		running.Wait()
	}, nil
}

func (d *Daemon) watchOutsideRoom(ctx context.Context) error {
	if d.Bus.Keys == nil {
		return nil
	}
	servers, _, err := d.Bus.Servers(ctx)
	if err != nil {
		return err
	}
	return d.setFull(ctx, "nats", slices.ContainsFunc(servers, func(s bus.Server) bool { return s.Used > s.Limit/10*9 }))
}

// tendServer keeps the embedded server at work through a full disk.
func (d *Daemon) tendServer(ctx context.Context) {
	for ; ctx.Err() == nil; reconcile.Sleep(ctx, diskInterval) {
		full, err := d.Bus.Tend()
		if err != nil {
			d.fail(fmt.Errorf("keep the embedded NATS server running: %w", err))
			return
		}
		if d.open.Load() && !d.Bus.Stuck("") {
			_ = d.setFull(ctx, "disk", full) // the next round tries again
		}
	}
}

func (d *Daemon) setFull(ctx context.Context, what string, full bool) error {
	if (records.Fulls(d.Log).Get(what) != nil) == full {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := records.Fulls(d.Log).Update(ctx, what, func(*records.Full) (*records.Full, error) {
		if full {
			return &records.Full{Since: resource.Now()}, nil
		}
		return nil, nil
	})
	if err == nil && full {
		d.opts.Logger.Error("the store is full, so tenants can only delete", zap.String("full", what))
	} else if err == nil {
		d.opts.Logger.Info("the store has room again")
	}
	return err
}

// essential are the services without which requests, or reports of usage, wait for ever.
var essential = []string{service.Inventory, service.Provisioning, service.Networking, service.IPDiscovery, service.Janitor, service.Accounting}

// storeFindings gives those who ask at once one answer, which they must not change.
func (d *Daemon) storeFindings(context.Context) []events.Finding {
	all, _, _ := d.examining.Do("", func() (any, error) { return d.examineStore(), nil })
	return all.([]events.Finding)
}

func (d *Daemon) examineStore() []events.Finding {
	ctx, cancel := context.WithTimeout(d.life, 4*time.Second)
	defer cancel()
	all := slices.Concat(d.serviceFindings(ctx), d.examiner.Store(ctx, d.Bus, d.opts.Config), d.examiner.Contents(ctx, d.Bus, d.Log))
	if err := d.mark.Err(); err != nil {
		all = append(all, events.Finding{
			Subject: "nats.markFile", Reason: "MarkNotKept", Severity: events.SeverityWarning,
			Problem: "a store that goes back may not be noticed: " + err.Error(), Advice: "name a file outside the store that this process can write",
		})
	}
	d.lastFindings = records.Dated(all, d.lastFindings)
	return d.lastFindings
}

func (d *Daemon) serviceFindings(ctx context.Context) (all []events.Finding) {
	holders, err := d.leases.Holders(ctx, Services())
	if err != nil {
		return []events.Finding{{Subject: "the services", Reason: "CannotTell", Severity: events.SeverityWarning, Problem: err.Error(), Advice: "check that NATS works"}}
	}
	for _, name := range Services() {
		if holder, held := holders[name]; holder.Stale || !held && slices.Contains(essential, name) {
			all = append(all, events.Finding{
				Subject: "service " + name, Reason: "ServiceDown", Severity: events.SeverityCritical,
				Problem: "no process runs it, so its work waits and what it last reported may be out of date", Advice: "start `metalbus serve " + name + "`, or read its log",
			})
		}
	}
	return all
}
