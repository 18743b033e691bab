package bus

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
)

// rotatingDir, in an embedded store, holds the copy and the new store. It is there
// from a rotation's first step to its last, and nothing else opens the store meanwhile.
const rotatingDir = "rotating"

func (r Rotation) inStore(names ...string) string {
	return filepath.Join(append([]string{r.Config.StoreDir}, names...)...)
}

// embeddedSteps begin again with the copy for as long as the old key is in place.
func (r Rotation) embeddedSteps() []rotationStep {
	finish := rotationStep{"remove the old store", r.locked(r.removeOldStore)}
	if missing(r.nextKey()) && !missing(r.inStore(rotatingDir)) {
		return []rotationStep{finish}
	}
	return []rotationStep{
		{"make the new key", r.locked(r.beginEmbedded)},
		{"copy the store", r.copyEmbedded},
		{"fill the new store", r.fillEmbedded},
		{"move the new store in", r.locked(r.moveIn)},
		{"replace the key", r.locked(r.replaceKey)},
		finish,
	}
}

// locked runs a step as the store's only user.
func (r Rotation) locked(step func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if missing(r.inStore(server.JetStreamStoreDir)) {
			return fmt.Errorf("nats.storeDir: there is no store in %s", r.Config.StoreDir)
		}
		lock := flock.New(r.inStore(lockFile))
		if held, err := lock.TryLock(); err != nil || !held {
			return errors.Join(fmt.Errorf("%w the store in %s: stop `metalbus serve` first", errStoreInUse, r.Config.StoreDir), err)
		}
		defer lock.Close()
		return step(ctx)
	}
}

func (r Rotation) beginEmbedded(context.Context) error {
	_, err := keysOfStore(r.Config)
	if err == nil {
		err = r.makeKey()
	}
	if err == nil {
		err = os.MkdirAll(r.inStore(rotatingDir), 0o700)
	}
	if err != nil {
		return err
	}
	return syncDirs(r.Config.StoreDir)
}

// privately opens an embedded store, rotating or not, at an address that no client knows.
func privately(ctx context.Context, c config.NATS, why purpose, use func(*Bus) error) (err error) {
	c.Listen = "127.0.0.1:0"
	b := &Bus{}
	defer b.Close()
	if b.embedded, err = startEmbedded(c, zap.NewNop(), why); err != nil {
		return err
	}
	b.Keys, b.URL = b.embedded.keys, LocalURL(b.embedded.config.Listen)
	if err := Patiently(ctx, zap.NewNop(), "NATS", func() error { return b.connect(ctx, c, zap.NewNop()) }); err != nil {
		return err
	}
	return use(b)
}

func (r Rotation) copyEmbedded(ctx context.Context) error {
	if err := r.dropNewStore(); err != nil {
		return err
	}
	return privately(ctx, r.Config, toCopy, func(old *Bus) error { return r.copyOut(ctx, old, r.inStore(rotatingDir, "copy")) })
}

// dropNewStore removes what an earlier try has left, but for the folder itself.
func (r Rotation) dropNewStore() error {
	next, err := account.KeysOf(r.next())
	if err != nil {
		return err
	}
	left, err := os.ReadDir(r.inStore(rotatingDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range left {
		err = errors.Join(err, os.RemoveAll(r.inStore(rotatingDir, entry.Name())))
	}
	return errors.Join(err, os.RemoveAll(r.inStore(server.JetStreamStoreDir, next.ServicesID())))
}

func (r Rotation) fillEmbedded(ctx context.Context) error {
	next := r.next()
	next.StoreDir = r.inStore(rotatingDir, "store")
	return privately(ctx, next, toFill, func(b *Bus) error { return r.copyIn(ctx, b, r.inStore(rotatingDir, "copy")) })
}

// moveIn puts the new account's streams beside the old one's.
func (r Rotation) moveIn(context.Context) error {
	next, err := account.KeysOf(r.next())
	if err != nil {
		return err
	}
	from := r.inStore(rotatingDir, "store", server.JetStreamStoreDir, next.ServicesID())
	// The old store goes next, so this one must be on the disk. Open takes files too.
	if err := filepath.WalkDir(from, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, syncDirs(path)) }); err != nil {
		return err
	}
	if err := os.Rename(from, r.inStore(server.JetStreamStoreDir, next.ServicesID())); err != nil {
		return err
	}
	return syncDirs(r.inStore(server.JetStreamStoreDir))
}

// removeOldStore keeps the streams of the key that is in place, and no others. So it
// also does right if the new key was lost before it replaced the old.
func (r Rotation) removeOldStore(context.Context) error {
	keys, err := account.KeysOf(r.Config)
	if err != nil {
		return err
	}
	if missing(streamsDir(r.Config.StoreDir, keys)) {
		return fmt.Errorf("the store in %s has nothing that %s opens: put that key back", r.Config.StoreDir, r.Config.KeyFile)
	}
	accounts, err := os.ReadDir(r.inStore(server.JetStreamStoreDir))
	for _, entry := range accounts {
		if entry.Name() != keys.ServicesID() {
			err = errors.Join(err, os.RemoveAll(r.inStore(server.JetStreamStoreDir, entry.Name())))
		}
	}
	if err = errors.Join(err, os.RemoveAll(r.inStore("accounts")), os.RemoveAll(r.inStore(inventoryFile)),
		renameio.WriteFile(r.inStore(markerFile), []byte(keys.OperatorID()), 0o600),
		giveLike(r.Config.StoreDir, r.Config.StoreDir), syncDirs(r.Config.StoreDir),
	); err != nil {
		return err
	}
	return os.RemoveAll(r.inStore(rotatingDir))
}

func (r Rotation) abandonEmbedded(ctx context.Context) error {
	return r.locked(func(context.Context) error {
		if err := r.dropNewStore(); err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(r.inStore(rotatingDir)), giveLike(r.Config.StoreDir, r.Config.StoreDir))
	})(ctx)
}
