// Package lease lets one replica of a service work while the others stand by.
//
// A holder rewrites its key by compare-and-set. A standby takes the key once it
// has seen the same revision for the holder's TTL, which is after the holder's
// own deadline. No clocks need to agree.
package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

// Bucket is the name of the key-value bucket that holds the leases.
const Bucket = "METALBUS_LEASES"

// StuckGrace is how long a lease outlasts the end of Options.Stuck.
const StuckGrace = time.Second

const poll = 200 * time.Millisecond

// ErrLost means that another replica may have taken over.
var ErrLost = errors.New("the service's lease is lost")

// Options configure Open.
type Options struct {
	TTL      time.Duration
	Replicas int
	// Identity may be set by a process that knows its predecessor to be dead.
	// It then takes over a lease of the same identity without waiting.
	Identity string
	Logger   *zap.Logger
	// Stuck, if set, is true while no process can write to a stream, nor will for
	// StuckGrace. No lease can be taken then, so a holder keeps its own.
	Stuck func(stream string) bool
}

// Leases is one process's handle on all leases.
type Leases struct {
	bucket jetstream.KeyValue
	opts   Options
	self   record
	value  []byte
	// failing has the names of the leases that could not be taken though they were free.
	failing sync.Map
}

// record is a held lease's value. A released one is deleted.
type record struct {
	Process  string        `json:"process"`
	Identity string        `json:"identity,omitempty"`
	TTL      time.Duration `json:"ttl"`
}

// Open creates the bucket if need be.
func Open(ctx context.Context, js jetstream.JetStream, opts Options) (*Leases, error) {
	bucket, err := js.KeyValue(ctx, Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: Bucket, Replicas: opts.Replicas})
	}
	if err != nil {
		return nil, fmt.Errorf("open the bucket %s: %w", Bucket, err)
	}
	l := &Leases{bucket: bucket, opts: opts, self: record{Process: rand.Text(), Identity: opts.Identity, TTL: opts.TTL}}
	l.value, err = json.Marshal(l.self)
	return l, err
}

// Work runs under a lease until ctx ends. check fails once the lease may be another's.
type Work func(ctx context.Context, check func() error) error

// Run runs work whenever this process holds the named lease, and stands by in
// between. It returns, with the lease released, when ctx has ended or when work
// returns of its own accord.
func (l *Leases) Run(ctx context.Context, name string, work Work) error {
	logger := l.opts.Logger.With(zap.String("service", name))
	defer l.failing.Delete(name)
	for first := true; ; first = false {
		t := l.acquire(ctx, name, first, logger)
		if t == nil {
			return nil
		}
		lost, err := t.serve(ctx, work)
		if ctx.Err() != nil {
			return nil
		}
		if !lost {
			return err
		}
		logger.Warn("the lease is lost; standing by")
	}
}

// acquire returns nil if ctx ends first. Only a first term goes by identity:
// later, a holder with the same one is this process's successor.
func (l *Leases) acquire(ctx context.Context, name string, first bool, logger *zap.Logger) *term {
	var (
		seen    uint64
		since   time.Time
		standby = !first
	)
	for ctx.Err() == nil {
		holder, revision, err := l.read(ctx, name)
		if err == nil && revision != seen {
			seen, since = revision, time.Now()
		}
		predecessor := first && l.self.Identity != "" && holder.Identity == l.self.Identity
		switch {
		case err != nil: // the connection logs its own outages
		case revision == 0 || holder == l.self || predecessor || time.Since(since) >= holder.TTL:
			t := &term{leases: l, name: name, revision: revision}
			if err := t.write(ctx); err == nil {
				if standby {
					logger.Info("took over the lease")
				}
				return t
			} else if !errors.Is(err, jetstream.ErrKeyExists) {
				l.failing.Store(name, true)
			}
		default:
			if l.failing.Delete(name); !standby {
				standby = true
				logger.Info("another replica holds the lease; standing by")
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(poll):
		}
	}
	return nil
}

// read gives revision 0 for a lease that is free.
func (l *Leases) read(ctx context.Context, name string) (holder record, revision uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, l.patience())
	defer cancel()
	entry, err := l.bucket.Get(ctx, name)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return holder, 0, nil
	}
	if err != nil {
		return holder, 0, err
	}
	return l.decode(entry), entry.Revision(), nil
}

// Err says so if a lease cannot be written, without which its service does nothing.
func (l *Leases) Err() (err error) {
	l.failing.Range(func(name, _ any) bool {
		err = fmt.Errorf("the lease of %s cannot be written", name)
		return false
	})
	return err
}

// Holder is what the bucket says of one lease.
type Holder struct {
	// Stale is true if it has gone without renewal for longer than its TTL.
	Stale bool
}

// Holders has the named leases that are not free. It measures time by the
// latest renewal among them, so that no clocks need to agree.
func (l *Leases) Holders(ctx context.Context, names []string) (map[string]Holder, error) {
	var latest time.Time
	ends := map[string]time.Time{}
	for _, name := range names {
		entry, err := l.bucket.Get(ctx, name)
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read the lease of %s: %w", name, err)
		}
		if ends[name] = entry.Created().Add(l.decode(entry).TTL); entry.Created().After(latest) {
			latest = entry.Created()
		}
	}
	holders := map[string]Holder{}
	for name, end := range ends {
		holders[name] = Holder{Stale: end.Before(latest)}
	}
	return holders, nil
}

func (l *Leases) decode(entry jetstream.KeyValueEntry) (holder record) {
	if json.Unmarshal(entry.Value(), &holder) != nil {
		return record{TTL: l.opts.TTL}
	}
	return holder
}

// patience bounds one call, so that a lost reply leaves time for another try.
func (l *Leases) patience() time.Duration { return l.opts.TTL / 2 }
