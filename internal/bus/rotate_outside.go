package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
)

// rotatingStream is empty. It is in the old store of outside servers from a
// rotation's first step on, and in the new one until its last.
const rotatingStream = "ROTATING"

func (r Rotation) copyFile() string { return r.Config.KeyFile + ".copy" }

// ServerFile is the outside servers' configuration, as `metalbus init` left it beside the key.
func (r Rotation) ServerFile() string {
	return filepath.Join(filepath.Dir(r.Config.KeyFile), account.ServerFile)
}

// AwaitServers is the step in which the operator restarts the outside servers.
const AwaitServers = "wait for NATS to run with the new key"

// outsideSteps go on from the copy once there is one: the old servers may be gone by then.
func (r Rotation) outsideSteps() []rotationStep {
	steps := []rotationStep{
		{"make the new key", joined(r.Config, r.beginOutside)},
		{"copy the store", joined(r.Config, func(ctx context.Context, old *Bus) error { return r.copyOut(ctx, old, r.copyFile()) })},
		{"write the servers' configuration", func(context.Context) error { return r.writeServerFile(r.next()) }},
		{AwaitServers, r.awaitServers},
		{"fill the new store", joined(r.next(), r.fillOutside)},
		{"replace the key", r.replaceKey},
		{"let the services in", joined(r.Config, r.reopen)},
	}
	switch {
	case missing(r.copyFile()):
		return steps
	case missing(r.nextKey()):
		return steps[len(steps)-1:]
	}
	return steps[2:]
}

func joined(c config.NATS, step func(context.Context, *Bus) error) func(context.Context) error {
	return func(ctx context.Context) error {
		b, err := Join(ctx, c)
		if err != nil {
			return err
		}
		defer b.Close()
		return step(ctx, b)
	}
}

// beginOutside leaves the old store with no writer, so that the copy has every
// request that was acknowledged.
func (r Rotation) beginOutside(ctx context.Context, old *Bus) error {
	// The second look finds a service that started before it could be kept out.
	for _, step := range []func(context.Context) error{old.checkAlone, func(context.Context) error { return r.makeKey() }, old.keepServicesOut(r.Config), old.checkAlone} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	ids, err := old.accountIDs(ctx)
	for _, id := range ids {
		if a, closable := old.Keys.Closed(id); closable && err == nil {
			_, err = old.push(ctx, a, change{replace: true})
		}
	}
	return err
}

func (b *Bus) keepServicesOut(c config.NATS) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := b.JS.CreateStream(ctx, jetstream.StreamConfig{Name: rotatingStream, Replicas: max(c.Replicas, 1)})
		return err
	}
}

// checkAlone fails if another process is logged in to the services' account.
func (b *Bus) checkAlone(ctx context.Context) error {
	_, size, err := b.Servers(ctx)
	if err != nil {
		return err
	}
	open := 0
	err = ask(ctx, b, "CONNZ", fmt.Appendf(nil, `{"acc": %q, "limit": 1}`, b.Keys.ServicesID()), func(answer server.ServerAPIConnzResponse) (enough bool) {
		if answer.Data != nil {
			open += answer.Data.Total
		}
		size--
		return size <= 0
	})
	switch {
	case err == nil && size > 0:
		return errors.New("a server of the cluster does not answer, and would go on taking requests: start it")
	case err == nil && open > 1:
		return errors.New("services are still connected to NATS: stop every `metalbus serve` first")
	}
	return err
}

func (b *Bus) accountIDs(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := b.system.RequestWithContext(ctx, "$SYS.REQ.CLAIMS.LIST", nil)
	if err != nil {
		return nil, err
	}
	var list struct{ Data []string }
	if err := json.Unmarshal(reply.Data, &list); err != nil || len(list.Data) == 0 {
		return nil, errors.Join(errors.New("NATS does not list its accounts"), err)
	}
	return list.Data, nil
}

// writeServerFile changes only the lines that come from the key.
func (r Rotation) writeServerFile(c config.NATS) error {
	keys, err := account.KeysOf(c)
	if err != nil {
		return err
	}
	was, err := os.ReadFile(r.ServerFile())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: put a copy of the servers' configuration there", err)
	} else if err != nil {
		return err
	}
	text, err := keys.Rekey(string(was))
	if err != nil {
		return fmt.Errorf("%s: %w", r.ServerFile(), err)
	}
	pending := r.ServerFile() + ".next"
	if err := renameio.WriteFile(pending, []byte(text), 0o600); err != nil {
		return err
	}
	if err := giveLike(r.ServerFile(), pending); err != nil {
		return err
	}
	return os.Rename(pending, r.ServerFile())
}

func (r Rotation) awaitServers(ctx context.Context) error {
	for {
		b, err := Open(ctx, r.next(), zap.NewNop())
		if err == nil {
			b.Close()
		}
		if !errors.Is(err, nats.ErrAuthorization) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(reconnectWait):
		}
	}
}

func (r Rotation) fillOutside(ctx context.Context, next *Bus) error {
	begun := next.CheckNotRotating(ctx)
	left, err := next.streams(ctx)
	switch {
	case err != nil || begun != nil && !errors.Is(begun, ErrRotating):
		return errors.Join(err, begun)
	case begun == nil && len(left) > 0:
		return fmt.Errorf("something has already made the stream %s with the new key: stop it, and remove what it has made", left[0])
	}
	if err := next.keepServicesOut(r.Config)(ctx); err != nil {
		return err
	}
	for _, name := range left {
		if err := next.JS.DeleteStream(ctx, name); err != nil {
			return err
		}
	}
	return r.copyIn(ctx, next, r.copyFile())
}

// reopen lets services use the store. They open the members' accounts.
func (r Rotation) reopen(ctx context.Context, b *Bus) error {
	if err := b.JS.DeleteStream(ctx, rotatingStream); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return os.RemoveAll(r.copyFile())
}

func (r Rotation) abandonOutside(ctx context.Context) error {
	if !missing(r.copyFile()) {
		if err := r.writeServerFile(r.Config); err != nil {
			return err
		}
	}
	// The copy goes first: once services have run, it is out of date.
	err := joined(r.Config, func(ctx context.Context, old *Bus) error {
		if err := os.RemoveAll(r.copyFile()); err != nil {
			return err
		}
		return r.reopen(ctx, old)
	})(ctx)
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%s has the old key again: restart NATS with it, and run this once more", r.ServerFile())
	}
	return err
}
