// Package logtest gives tests an event log on a real, embedded NATS server.
package logtest

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Patience bounds a test's wait. It is no speed target.
const Patience = 60 * time.Second

// Bus is a server with one account, and a log on it.
type Bus struct {
	Server *server.Server
	NATS   *nats.Conn
	JS     jetstream.JetStream
	Log    *eventlog.Log
}

// New starts a server that lives as long as the test.
func New(t testing.TB) *Bus {
	t.Helper()
	srv, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	require.NoError(t, err)
	srv.Start()
	t.Cleanup(func() { srv.Shutdown(); srv.WaitForShutdown() })
	require.True(t, srv.ReadyForConnections(Patience))
	b := &Bus{Server: srv}
	b.NATS, err = nats.Connect(srv.ClientURL())
	require.NoError(t, err)
	t.Cleanup(b.NATS.Close)
	b.JS, err = jetstream.New(b.NATS)
	require.NoError(t, err)
	b.Log = b.Open(t, eventlog.Options{})
	return b
}

// Open opens the log again, with a view of its own, as another process would.
func (b *Bus) Open(t testing.TB, opts eventlog.Options) *eventlog.Log {
	t.Helper()
	log, err := eventlog.Open(t.Context(), b.JS, opts)
	require.NoError(t, err)
	return log
}

// Run runs a service until the test ends or stop is called.
func Run(t testing.TB, service func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := service(ctx); err != nil && !errors.Is(err, context.Canceled) {
			t.Errorf("the service ended: %v", err)
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

// Create stores o as the api service would, without validation or defaults.
func Create[T api.Object](t testing.TB, log *eventlog.Log, tenant, name string, o T) T {
	t.Helper()
	meta := &o.Head().Metadata
	meta.UID, meta.Generation, meta.CreatedAt = uuid.NewString(), 1, resource.Now()
	entry, err := log.Commit(t.Context(), resource.KeyFor[T](tenant, name), func(prev *eventlog.Entry) (api.Object, events.What, error) {
		if prev.Exists() {
			return nil, "", errors.New("it exists")
		}
		return o, events.Created, nil
	})
	require.NoError(t, err)
	return entry.Object.(T)
}

// Edit changes a resource. Raise its generation where the change is to the spec.
func Edit[T api.Object](t testing.TB, log *eventlog.Log, tenant, name string, change func(T)) T {
	t.Helper()
	o, err := eventlog.Update(t.Context(), log, tenant, name, func(o T) (events.What, error) {
		change(o)
		return events.Updated, nil
	})
	require.NoError(t, err)
	return o
}

// Delete requests a deletion as the api service would.
func Delete[T api.Object](t testing.TB, log *eventlog.Log, tenant, name string) {
	t.Helper()
	_, err := eventlog.Update(t.Context(), log, tenant, name, func(o T) (events.What, error) {
		o.Head().Metadata.Generation++
		o.Head().Metadata.Deletion = &api.Deletion{RequestedAt: resource.Now()}
		return events.Deleting, nil
	})
	require.NoError(t, err)
}

// Await returns the resource, which may be a tombstone, once it satisfies holds.
func Await[T api.Object](t testing.TB, log *eventlog.Log, tenant, name string, holds func(T) bool) T {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	key := resource.KeyFor[T](tenant, name)
	kind, _ := api.LookupKind(key.Kind)
	found := make(chan T, 1)
	log.WatchEntries(ctx, kind, func(_, now *eventlog.Entry) {
		if o, ok := now.Object.(T); ok && now.Key == key && len(found) == 0 && holds(o) {
			found <- o
		}
	})
	var o T
	select {
	case o = <-found:
	case <-ctx.Done():
		require.FailNow(t, "waited in vain", "%s is %s", key, log.Peek(key).JSON)
	}
	return o
}

// History returns the stored events of key, whose parts may be "*", oldest first.
func (b *Bus) History(t testing.TB, key resource.Key) []events.Event {
	t.Helper()
	stream, err := b.JS.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	var history []events.Event
	for seq := uint64(1); ; {
		msg, err := stream.GetMsg(t.Context(), seq, jetstream.WithGetMsgSubject(eventlog.Subject(key)))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return history
		}
		require.NoError(t, err)
		var event events.Event
		require.NoError(t, json.Unmarshal(msg.Data, &event))
		history, seq = append(history, event), msg.Sequence+1
	}
}
