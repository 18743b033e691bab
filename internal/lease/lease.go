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
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

const (
	bucketName = "METALBUS_LEASES"
	poll       = 200 * time.Millisecond
)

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
}

// Leases is one process's handle on all leases.
type Leases struct {
	bucket jetstream.KeyValue
	opts   Options
	self   record
	value  []byte
}

// record is a held lease's value. A released one is deleted.
type record struct {
	Process  string        `json:"process"`
	Identity string        `json:"identity,omitempty"`
	TTL      time.Duration `json:"ttl"`
}

// Open creates the bucket if need be.
func Open(ctx context.Context, js jetstream.JetStream, opts Options) (*Leases, error) {
	bucket, err := js.KeyValue(ctx, bucketName)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucketName, Replicas: opts.Replicas})
	}
	if err != nil {
		return nil, fmt.Errorf("open the bucket %s: %w", bucketName, err)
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
			if t := (&term{leases: l, name: name, revision: revision}); t.write(ctx) == nil {
				if standby {
					logger.Info("took over the lease")
				}
				return t
			}
		case !standby:
			standby = true
			logger.Info("another replica holds the lease; standing by")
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
	if json.Unmarshal(entry.Value(), &holder) != nil {
		holder = record{TTL: l.opts.TTL}
	}
	return holder, entry.Revision(), nil
}

// patience bounds one call, so that a lost reply leaves time for another try.
func (l *Leases) patience() time.Duration { return l.opts.TTL / 2 }
