package eventlog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/pkg/api"
)

// StoredBytes is about what NATS stores for a message, with its headers.
func StoredBytes(subject string, body int) int64 { return int64(len(subject) + body + 128) }

// Usage knows the size of each of the tenants' stored events, since NATS tells
// only that of a whole stream. The fleet's are left out.
type Usage struct {
	log *Log

	mu      sync.Mutex
	tenants map[string]*tenantUsage
}

type tenantUsage struct {
	// events are those of each resource, oldest first.
	events map[resource.Key][]storedEvent
	// all counts them, and live the last event of each resource that exists.
	all, live int64
	// trims are the sequences of the tenant's last trim records.
	trims []uint64
}

type storedEvent struct {
	seq   uint64
	bytes int64
}

// FollowUsage counts until ctx ends, and tells written of each new event.
// written must not block. What was stored before is known only after Load.
func FollowUsage(ctx context.Context, l *Log, written func(tenant string, bytes int64)) *Usage {
	u := &Usage{log: l, tenants: map[string]*tenantUsage{}}
	l.view.watch(ctx, &watcher{onMessage: func(msg message) {
		bytes := StoredBytes(msg.subject, len(msg.data)+msg.noted)
		if tenant, added := u.add(msg.subject, msg.seq, bytes); added {
			written(tenant, bytes)
		}
	}})
	for _, kind := range api.Kinds() {
		if !kind.Fleet {
			l.WatchEntries(ctx, kind, u.entryChanged)
		}
	}
	return u
}

// Load reads the size of every stored event. It is safe to repeat.
func (u *Usage) Load(ctx context.Context) error {
	return Sizes(ctx, u.log.js, Stream, eventPrefix+">", func(subject string, seq uint64, bytes int64) { u.add(subject, seq, bytes) })
}

// Of gives the bytes of the tenant's resources as they are now, and those of all
// its other events.
func (u *Usage) Of(tenant string) (live, history int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	t := u.tenant(tenant)
	return t.live, max(t.all-t.live, 0)
}

func (u *Usage) tenant(name string) *tenantUsage {
	if u.tenants[name] == nil {
		u.tenants[name] = &tenantUsage{events: map[resource.Key][]storedEvent{}}
	}
	return u.tenants[name]
}

func (u *Usage) add(subject string, seq uint64, bytes int64) (tenant string, added bool) {
	rest, isEvent := strings.CutPrefix(subject, eventPrefix)
	tenant, rest, _ = strings.Cut(rest, ".")
	kind, name, _ := strings.Cut(rest, ".")
	if _, known := api.LookupKind(kind); !isEvent || !known || tenant == api.Fleet || seq == 0 {
		return "", false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	t, key := u.tenant(tenant), resource.Key{Tenant: tenant, Kind: kind, Name: name}
	at, known := slices.BinarySearchFunc(t.events[key], seq, func(e storedEvent, seq uint64) int { return cmp.Compare(e.seq, seq) })
	if known {
		return tenant, false
	}
	t.events[key], t.all = slices.Insert(t.events[key], at, storedEvent{seq, bytes}), t.all+bytes
	if len(t.events[key]) > historyDepth {
		t.drop(key, t.events[key][0].seq)
	}
	return tenant, true
}

func (u *Usage) entryChanged(old, now *Entry) {
	u.mu.Lock()
	defer u.mu.Unlock()
	t := u.tenant(now.Key.Tenant)
	if old.Exists() {
		t.live -= old.bytes
	}
	if now.Exists() {
		t.live += now.bytes
	}
	if now.Seq == 0 {
		t.drop(now.Key, old.Seq)
	}
}

// drop stops counting a resource's events up to a sequence.
func (t *tenantUsage) drop(key resource.Key, through uint64) {
	left := t.events[key]
	for ; len(left) > 0 && left[0].seq <= through; left = left[1:] {
		t.all -= left[0].bytes
	}
	if t.events[key] = left; len(left) == 0 {
		delete(t.events, key)
	}
}

// Sizes visits each message that a stream now holds under filter, without its body.
func Sizes(ctx context.Context, js jetstream.JetStream, stream, filter string, visit func(subject string, seq uint64, bytes int64)) error {
	info, err := quorum.Info(ctx, js, stream)
	for after := uint64(0); err == nil && after < info.State.LastSeq; {
		before := after
		// A busy server is given up on in the middle of a batch, so a new consumer goes on from there.
		if after, err = sizesAfter(ctx, js, stream, filter, after, info.State.LastSeq, visit); err == nil && after == before {
			err = nats.ErrTimeout
		}
	}
	if err != nil {
		return fmt.Errorf("measure the stream %s: %w", stream, err)
	}
	return nil
}

// sizesAfter stops at end or at the first message that is lost on its way, and says how far it came.
func sizesAfter(ctx context.Context, js jetstream.JetStream, stream, filter string, after, end uint64, visit func(string, uint64, int64)) (uint64, error) {
	const batch = 2000
	consumer, err := js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
		FilterSubject: filter, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
		HeadersOnly: true, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return after, err
	}
	defer js.DeleteConsumer(ctx, stream, consumer.CachedInfo().Name) //nolint:errcheck // else it goes by itself
	for state, seen := consumer.CachedInfo(), uint64(0); state.NumPending > 0 && after < end; {
		messages, err := consumer.FetchNoWait(batch)
		if err != nil {
			return after, err
		}
		for msg := range messages.Messages() {
			if meta, err := msg.Metadata(); err == nil && meta.Sequence.Consumer == seen+1 {
				body, _ := strconv.Atoi(msg.Headers().Get(nats.MsgSize)) // the server wrote it
				after, seen = meta.Sequence.Stream, seen+1
				visit(msg.Subject(), after, StoredBytes(msg.Subject(), body+len(msg.Headers().Get(NoteHeader))))
			}
		}
		if state, err = consumer.Info(ctx); err != nil || state.Delivered.Consumer != seen {
			return after, nil //nolint:nilerr // the consumer may have gone with its server
		}
	}
	return end, nil
}
