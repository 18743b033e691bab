package eventlog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/pkg/api"
)

const trimFamily = "trim"

// trim records how much of a tenant's history has made room for newer events.
type trim struct {
	// Log is the log whose sequences these are. A restored copy has others.
	Log string `json:"log"`
	// Through is written before events up to it are purged, and Done after.
	Through uint64 `json:"through"`
	Done    uint64 `json:"done"`
}

// TrimmedThrough is the last sequence at which one of the tenant's events may
// have been trimmed. The tenant may be "*".
func (l *Log) TrimmedThrough(tenant string) (seq uint64) {
	records := NewRecords[trim](l, trimFamily)
	all := map[string]*trim{tenant: records.Get(tenant)}
	if tenant == "*" {
		all = records.List()
	}
	for _, t := range all {
		if t != nil && t.Log == l.ID() {
			seq = max(seq, t.Through)
		}
	}
	return seq
}

// Trim purges the tenant's oldest history, deleted resources included, until at
// most keep bytes of it are left. It leaves each live resource's last event.
// Call it after Load, and one call at a time.
func (u *Usage) Trim(ctx context.Context, tenant string, keep int64) error {
	doomed, through := u.oldest(tenant, keep)
	if len(doomed) == 0 {
		return nil
	}
	// None of them may still be on its way into this view.
	if err := u.log.Sync(ctx); err != nil {
		return err
	}
	if err := u.note(ctx, tenant, through, 0); err != nil {
		return err
	}
	for key, seq := range doomed {
		if err := u.log.purge(ctx, Subject(key), seq); err != nil {
			return err
		}
		u.log.view.forget(key, seq)
		u.mu.Lock()
		u.tenant(tenant).drop(key, seq)
		u.mu.Unlock()
	}
	if err := u.note(ctx, tenant, through, through); err != nil {
		return err
	}
	u.compact(ctx, tenant, through)
	return nil
}

// oldest gives the last sequence to purge of each resource, and the last of all.
func (u *Usage) oldest(tenant string, keep int64) (doomed map[resource.Key]uint64, through uint64) {
	type candidate struct {
		key resource.Key
		storedEvent
	}
	var (
		history []candidate
		left    int64
	)
	u.mu.Lock()
	for key, stored := range u.tenant(tenant).events {
		current := u.log.Peek(key)
		for _, e := range stored {
			if e.seq < current.Seq || e.seq == current.Seq && !current.Exists() {
				history, left = append(history, candidate{key, e}), left+e.bytes
			}
		}
	}
	u.mu.Unlock()
	slices.SortFunc(history, func(a, b candidate) int { return cmp.Compare(a.seq, b.seq) })
	doomed = map[resource.Key]uint64{}
	for _, e := range history {
		if left <= keep {
			break
		}
		doomed[e.key], through, left = e.seq, e.seq, left-e.bytes
	}
	return doomed, through
}

func (u *Usage) note(ctx context.Context, tenant string, through, done uint64) error {
	return NewRecords[trim](u.log, trimFamily).Update(ctx, tenant, func(last *trim) (*trim, error) {
		if last == nil || last.Log != u.log.ID() {
			last = &trim{Log: u.log.ID()}
		}
		last.Through, last.Done = max(last.Through, through), max(last.Done, done)
		return last, nil
	})
}

// compact gives the disk back early. NATS shrinks a file of purged messages only
// every two minutes, or when a single message is deleted from it. An old trim
// record lies among the purged events, and serves as that message once two
// later ones show that the rest of its file is purged too.
func (u *Usage) compact(ctx context.Context, tenant string, through uint64) {
	u.mu.Lock()
	t := u.tenant(tenant)
	t.trims = append(t.trims, u.log.view.record(trimFamily, tenant).seq)
	var spent []uint64
	for ; len(t.trims) > 2 && t.trims[2] <= through; t.trims = t.trims[1:] {
		spent = append(spent, t.trims[0])
	}
	u.mu.Unlock()
	for _, seq := range spent {
		_ = u.log.stream.DeleteMsg(ctx, seq) // else the file waits its two minutes
	}
}

// followTrims drops from the view what another process has trimmed. That is not
// only to save memory: a view that lagged may never get a purged tombstone.
func (v *view) followTrims(ctx context.Context) {
	var (
		mu   sync.Mutex
		due  = map[string]uint64{}
		wake = make(chan struct{}, 1)
	)
	v.watch(ctx, &watcher{family: trimFamily, onRecord: func(tenant string, _, now message) {
		mu.Lock()
		defer mu.Unlock()
		if t, _ := decodeRecord[trim](now); t != nil && t.Log == v.store.ID() {
			due[tenant] = t.Through
			select {
			case wake <- struct{}{}:
			default:
			}
		}
	}})
	todo := map[string]uint64{}
	for {
		var retry <-chan time.Time
		if len(todo) > 0 {
			retry = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-retry:
		}
		mu.Lock()
		maps.Copy(todo, due)
		clear(due)
		mu.Unlock()
		maps.DeleteFunc(todo, func(tenant string, through uint64) bool { return v.forgetPurged(ctx, tenant, through) == nil })
	}
}

// forgetPurged drops the tenant's entries up to a sequence whose subject is empty.
func (v *view) forgetPurged(ctx context.Context, tenant string, through uint64) error {
	filter := Subject(resource.Key{Tenant: tenant, Kind: "*", Name: "*"})
	info, err := quorum.Info(ctx, v.store.js, Stream, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return fmt.Errorf("list the resources of tenant %s: %w", tenant, err)
	}
	for _, kind := range api.Kinds() {
		for _, e := range v.entries(kind.Token()) {
			if e.Key.Tenant != tenant || e.Seq > through || info.State.Subjects[Subject(e.Key)] > 0 {
				continue
			}
			// A long list comes in pages, between which it may shift.
			if !e.Exists() {
				v.forget(e.Key, e.Seq)
			} else if _, err := v.store.Read(ctx, e.Key); err != nil {
				return err
			}
		}
	}
	return nil
}
