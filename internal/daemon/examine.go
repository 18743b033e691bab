package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/internal/store/storemark"
)

// ErrStoreGone means that the store is empty where an installation has been.
var ErrStoreGone = errors.New("the store holds no event log, but an installation has been here: put the store back, or move what is left of it aside " +
	"and run `metalbus restore`, or `metalbus store start-empty` to begin anew")

// examination opens the log, and raises a doubt if the store has lost anything.
type examination struct {
	*Daemon
	options eventlog.Options

	check *storemark.Check
	log   *eventlog.Log
	lost  bool
}

// run goes on from where an earlier try stopped, whose own writes could hide a loss.
func (e *examination) run(ctx context.Context) (err error) {
	if e.check == nil {
		if err := e.refuseEmpty(ctx); err != nil {
			return err
		}
		check, err := e.mark.Check(ctx, e.Bus.JS)
		if err != nil {
			return err
		}
		e.check = check
	}
	if e.log == nil {
		if e.log, err = eventlog.Open(ctx, e.Bus.JS, e.options); err != nil {
			return err
		}
	}
	reason, problem, err := e.findLoss(ctx)
	if err != nil {
		return err
	}
	if problem != "" {
		if err := e.raise(ctx, reason, problem); err != nil {
			return err
		}
	}
	e.check.Settle(e.log)
	return nil
}

func (e *examination) refuseEmpty(ctx context.Context) error {
	// The secret store is made after the log, so it is looked for first.
	_, err := e.Bus.JS.Stream(ctx, secretstore.Stream)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	if err != nil && !e.mark.Known() || e.Bus.HasBlocksOf(eventlog.Stream) {
		return nil
	}
	switch err := eventlog.CheckStore(ctx, e.Bus.JS); {
	case errors.Is(err, eventlog.ErrEmpty):
		return ErrStoreGone
	case bus.Transient(err):
		return err
	}
	return nil // opening the log tells of any other fault
}

func (e *examination) findLoss(ctx context.Context) (reason, problem string, err error) {
	damage, kept, err := e.Bus.Damage()
	if err != nil {
		return "", "", err
	}
	if len(damage) > 0 {
		return records.ReasonDamaged, summarise(damage) + "; all that can be read is in use, and the files as they were are in " + kept, nil
	}
	if losses := e.check.Losses(e.log); len(losses) > 0 {
		return records.ReasonWentBack, "the store has lost its latest writes, or is an older copy: " + summarise(losses), nil
	}
	if incomplete, err := e.log.Incomplete(ctx); err != nil || !incomplete {
		return "", "", err
	}
	return records.ReasonDamaged, "the event log has lost messages that held current state", nil
}

func summarise(problems []string) string {
	const shown = 5
	if more := len(problems) - shown; more > 0 {
		problems = append(problems[:shown:shown], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(problems, "; ")
}

// raise puts the loss on record, and only then removes the signs of it.
func (e *examination) raise(ctx context.Context, reason, problem string) error {
	e.lost = true
	e.opts.Logger.Error("the store has lost data, so nothing is erased, expired, powered or rewired, and revoked credentials may work again: see `metalbus doctor`",
		zap.String("reason", reason), zap.String("problem", problem))
	err := records.RaiseDoubt(ctx, e.log, reason, problem)
	if err == nil {
		err = e.log.Recount(ctx)
	}
	if err != nil {
		return fmt.Errorf("record the loss: %w", err)
	}
	return e.Bus.ForgetDamage()
}

// watchStore looks at the store again when it may have changed under the view:
// a single server has restarted, or the view has seen it go back. The process
// ends if it has, since its view would no longer be the log's.
func (d *Daemon) watchStore(ctx context.Context) {
	for server := d.Bus.Conn.ConnectedServerId(); ctx.Err() == nil; {
		d.examinedServer.Store(new(server))
		wait, cancel := context.WithTimeout(ctx, time.Second)
		replaced := d.Log.AwaitReplaced(wait) != nil
		cancel()
		now := d.Bus.Conn.ConnectedServerId()
		if !replaced && (now == "" || now == server || d.Bus.Conn.ConnectedClusterName() != "") {
			continue
		}
		if err := d.reexamine(ctx); err != nil && ctx.Err() == nil {
			d.fail(err)
			return
		}
		server = now
	}
}

// serverUnexamined is true from a single outside server's restart until watchStore
// has looked. Its store may be another by now, or in the middle of a restore.
func (d *Daemon) serverUnexamined() bool {
	examined, now := d.examinedServer.Load(), d.Bus.Conn.ConnectedServerId()
	return examined != nil && now != "" && now != *examined && !d.opts.Config.NATS.Embedded() && d.Bus.Conn.ConnectedClusterName() == ""
}

// write wraps each write of this process.
func (d *Daemon) write(subject string, write func() error) error {
	switch {
	case d.serverUnexamined():
		return fmt.Errorf("NATS has restarted, and its store is being checked: %w", jetstream.ErrNoStreamResponse)
	case d.opts.Around != nil:
		return d.opts.Around(subject, write)
	}
	return write()
}

func (d *Daemon) reexamine(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	look := &examination{Daemon: d, options: eventlog.Options{Stuck: d.Bus.Stuck}}
	err := bus.Patiently(ctx, zap.NewNop(), "JetStream", func() error {
		if err := look.run(ctx); err != nil {
			return err
		}
		if look.lost || d.Log.Replaced() || look.log.ID() != d.Log.ID() {
			return eventlog.ErrReplaced
		}
		exceeds, err := d.Log.Exceeds(ctx, look.log)
		if exceeds {
			return eventlog.ErrReplaced
		}
		return err
	})
	if err != nil && !errors.Is(err, eventlog.ErrReplaced) {
		return fmt.Errorf("%w (%w)", eventlog.ErrReplaced, err)
	}
	return err
}

func (d *Daemon) keepMark(context.Context) (time.Duration, error) { return time.Second, d.mark.Keep() }
