package bus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/snapshot"
)

// ErrRotating keeps the services from a store that is being copied, or is not whole yet.
var ErrRotating = errors.New("a rotation of the installation's key has not finished: run `metalbus key rotate` again")

// Rotation replaces the installation's key while no service runs. Every account
// and the store's encryption follow from the key, so it copies the streams into a
// new store. The server's own change of key is not used: it rewrites each block in
// place, where a crash would lose it, and leaves the accounts to the old key.
//
// The new key waits beside the old until the copy is whole. Its renaming is the one
// moment at which the installation changes over.
type Rotation struct {
	Config config.NATS
	// Before is told of each step. An error ends the rotation there.
	Before func(step string) error
}

type rotationStep struct {
	name string
	run  func(context.Context) error
}

// Run rotates the key, or goes on with a rotation that was interrupted.
func (r Rotation) Run(ctx context.Context) error {
	if r.Config.KeyFile == "" {
		return errors.New("nats.keyFile: a rotation needs the key in a file that it can replace")
	}
	if _, err := account.KeysOf(r.Config); err != nil {
		return err
	}
	steps := r.outsideSteps()
	if r.Config.Embedded() {
		steps = r.embeddedSteps()
	}
	for _, step := range steps {
		if err := r.Before(step.name); err != nil {
			return err
		}
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

// Abandon goes back to the old key, unless that has been replaced.
func (r Rotation) Abandon(ctx context.Context) error {
	if r.Config.KeyFile == "" || missing(r.nextKey()) {
		return errors.New("no rotation is under way, or it has already replaced the key and can only be finished")
	}
	abandon := r.abandonOutside
	if r.Config.Embedded() {
		abandon = r.abandonEmbedded
	}
	if err := abandon(ctx); err != nil {
		return err
	}
	return os.Remove(r.nextKey())
}

func (r Rotation) nextKey() string { return r.Config.KeyFile + ".next" }

// next is the configuration with the new key.
func (r Rotation) next() config.NATS {
	c := r.Config
	c.KeyFile = r.nextKey()
	return c
}

// OldKeys matches the files in which rotations have kept the keys that they replaced.
func (r Rotation) OldKeys() string { return r.Config.KeyFile + ".old-*" }

func (r Rotation) makeKey() error {
	if !missing(r.nextKey()) {
		return nil
	}
	if _, err := account.CreateKeys(r.nextKey()); err != nil {
		return err
	}
	return syncDirs(filepath.Dir(r.nextKey()))
}

// replaceKey keeps the old key, which the backups that were made with it need.
func (r Rotation) replaceKey(context.Context) error {
	old, err := account.KeysOf(r.Config)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(r.Config.KeyFile)
	if err == nil {
		err = renameio.WriteFile(r.Config.KeyFile+".old-"+old.ShortID(), text, 0o600)
	}
	if err == nil {
		err = giveLike(r.Config.KeyFile, r.nextKey())
	}
	if err == nil {
		err = os.Rename(r.nextKey(), r.Config.KeyFile)
	}
	return errors.Join(err, syncDirs(filepath.Dir(r.Config.KeyFile)))
}

// copyOut writes all streams but the leases to a file that the new key opens.
func (r Rotation) copyOut(ctx context.Context, from *Bus, path string) error {
	next, err := account.KeysOf(r.next())
	if err != nil {
		return err
	}
	streams, err := from.streams(ctx)
	if err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // at worst an encrypted part stays behind
	if err := snapshot.Write(ctx, from.JS, streams, file, next.BackupPassphrase()); err != nil {
		return err
	}
	return errors.Join(file.CloseAtomicallyReplace(), syncDirs(filepath.Dir(path)))
}

func (r Rotation) copyIn(ctx context.Context, to *Bus, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := snapshot.Restore(ctx, to.JS, file, to.Keys.BackupPassphrase()); err != nil {
		return err
	}
	old, err := account.KeysOf(r.Config)
	if err != nil {
		return err
	}
	if _, err := to.JS.Stream(ctx, eventlog.Stream); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	return Patiently(ctx, zap.NewNop(), "JetStream", func() error { return token.NoteKey(ctx, to.JS, old.ShortID()) })
}

// streams names those that hold data.
func (b *Bus) streams(ctx context.Context) (names []string, _ error) {
	list := b.JS.StreamNames(ctx)
	for name := range list.Name() {
		if name != rotatingStream && name != "KV_"+lease.Bucket {
			names = append(names, name)
		}
	}
	return names, list.Err()
}

// CheckNotRotating gives ErrRotating for an outside store that a rotation has
// begun on. An embedded one does not open at all.
func (b *Bus) CheckNotRotating(ctx context.Context) error {
	switch _, err := b.JS.Stream(ctx, rotatingStream); {
	case err == nil:
		return ErrRotating
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil
	default:
		return err
	}
}

// syncDirs makes the changes to the folders' entries outlast a power cut.
func syncDirs(paths ...string) error {
	for _, path := range paths {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
			return err
		}
	}
	return nil
}
