package eventlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

// Records is one family of things that are stored but are no resource, such
// as address claims. Tenants never see them. A key is one or more subject
// tokens, and never holds a user's unchecked text.
type Records[T any] struct {
	log    *Log
	family string
}

// NewRecords returns the records on metalbus.internal.<family>.>.
func NewRecords[T any](l *Log, family string) Records[T] { return Records[T]{log: l, family: family} }

// An empty message is a removed record.
func decodeRecord[T any](msg message) (*T, error) {
	if len(msg.data) == 0 {
		return nil, nil
	}
	var value T
	if err := json.Unmarshal(msg.data, &value); err != nil {
		return nil, fmt.Errorf("decode record %d on %s: %w", msg.seq, msg.subject, err)
	}
	return &value, nil
}

func (r Records[T]) fromView(msg message) *T {
	value, err := decodeRecord[T](msg)
	if err != nil {
		r.log.opts.Logger.Error("a record cannot be read", zap.Error(err))
	}
	return value
}

// Get returns a record from the view, or nil.
func (r Records[T]) Get(key string) *T { return r.fromView(r.log.view.record(r.family, key)) }

// Follow is Get through a reader.
func (r Records[T]) Follow(reader *Reader, key string) *T {
	reader.Await(recordPrefix + r.family + "." + key)
	return r.Get(key)
}

// List returns the family from the view, by key.
func (r Records[T]) List() map[string]*T {
	all := map[string]*T{}
	for key, msg := range r.log.view.family(r.family) {
		if value := r.fromView(msg); value != nil {
			all[key] = value
		}
	}
	return all
}

// Watch is like the function Watch.
func (r Records[T]) Watch(ctx context.Context, changed func(key string, old, now *T)) {
	r.log.view.watch(ctx, &watcher{family: r.family, onRecord: func(key string, before, after message) {
		if old, now := r.fromView(before), r.fromView(after); old != nil || now != nil {
			changed(key, old, now)
		}
	}})
}

// Update stores what change makes of the record, by compare-and-set. nil is an
// absent record, both ways. As with the function Update, change runs again
// whenever it saw a stale record.
func (r Records[T]) Update(ctx context.Context, key string, change func(*T) (*T, error)) error {
	prev, confirmed := r.log.view.record(r.family, key), false
	prev.subject = recordPrefix + r.family + "." + key
	for {
		data, changed, verdict := nextRecord(prev, change)
		if changed {
			seq, err := r.log.Append(ctx, &nats.Msg{Subject: prev.subject, Data: data}, prev.seq)
			if err == nil {
				r.log.view.put(message{subject: prev.subject, seq: seq, stored: time.Now(), data: data})
			}
			if !errors.Is(err, ErrConflict) {
				return err
			}
		} else if confirmed {
			return verdict
		}
		known := r.log.view.record(r.family, key)
		current, behind, err := r.log.lastSince(ctx, prev.subject, known.seq)
		if err != nil {
			return err
		}
		if behind {
			current = known
		}
		r.log.view.put(current)
		if current.seq == prev.seq && !changed {
			return verdict
		}
		prev, confirmed = current, true
	}
}

func nextRecord[T any](prev message, change func(*T) (*T, error)) (data []byte, changed bool, err error) {
	value, err := decodeRecord[T](prev)
	if err != nil {
		return nil, false, err
	}
	known, err := json.Marshal(value)
	if err != nil {
		return nil, false, err
	}
	next, err := change(value)
	if err != nil || next == nil {
		return nil, err == nil && value != nil, err
	}
	if data, err = json.Marshal(next); err != nil || bytes.Equal(data, known) {
		return nil, false, err
	}
	if value != nil {
		data, err = keepUnknown(prev.data, known, data)
	}
	return data, err == nil, err
}
