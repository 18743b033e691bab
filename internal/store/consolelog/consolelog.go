// Package consolelog keeps the last of what each instance has printed on its
// serial console. It is no part of the event log, or of a backup.
package consolelog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// Bucket has a ring of blocks for each instance, under its uid. The newest is
	// written over as it grows, so a slow typist pushes out no more than a fast one.
	Bucket     = "METALBUS_CONSOLES"
	blocks     = 32
	blockBytes = 8 << 10
	// Bytes is the most that is kept of one instance.
	Bytes = blocks * blockBytes
	// Age is how long output is kept.
	Age = 30 * 24 * time.Hour
	// blockAge ends a block, whose output all expires together.
	blockAge = 24 * time.Hour
)

type block struct {
	Number int64     `json:"number"`
	Began  time.Time `json:"began"`
	Output []byte    `json:"output"`
}

func key(uid string, number int64) string { return fmt.Sprintf("%s.%d", uid, number%blocks) }

// Store is a handle on the kept output.
type Store struct {
	js jetstream.JetStream
	kv jetstream.KeyValue
}

// Open makes the bucket, if need be.
func Open(ctx context.Context, js jetstream.JetStream, replicas int) (*Store, error) {
	kv, err := js.KeyValue(ctx, Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		kv, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: Bucket, TTL: Age - blockAge, Replicas: replicas})
	}
	if err != nil {
		return nil, fmt.Errorf("open the bucket %s: %w", Bucket, err)
	}
	return &Store{js: js, kv: kv}, nil
}

// blocksOf gives the oldest first.
func (s *Store) blocksOf(ctx context.Context, uid string) (all []block, err error) {
	for slot := range int64(blocks) {
		entry, err := s.kv.Get(ctx, key(uid, slot))
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			continue
		}
		var b block
		if err == nil {
			err = json.Unmarshal(entry.Value(), &b)
		}
		if err != nil {
			return nil, fmt.Errorf("read the console log: %w", err)
		}
		all = append(all, b)
	}
	slices.SortFunc(all, func(a, b block) int { return cmp.Compare(a.Number, b.Number) })
	return all, nil
}

// Read gives what is kept of the instance with that uid.
func (s *Store) Read(ctx context.Context, uid string) (output []byte, err error) {
	all, err := s.blocksOf(ctx, uid)
	for _, b := range all {
		output = append(output, b.Output...)
	}
	return output, err
}

// Remove drops all of an instance's output.
func (s *Store) Remove(ctx context.Context, uid string) error {
	// The bucket's own Purge would leave a marker for each block.
	stream, err := s.js.Stream(ctx, "KV_"+Bucket)
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+Bucket+"."+uid+".*"))
	}
	if err != nil {
		return fmt.Errorf("remove the console log: %w", err)
	}
	return nil
}

// Writer adds to one instance's output. There is one at a time.
type Writer struct {
	store *Store
	uid   string
	// last is nil until it has been read.
	last *block
}

// Writer contacts nothing.
func (s *Store) Writer(uid string) *Writer { return &Writer{store: s, uid: uid} }

// Write makes one write to the store, and says how much of output that took.
func (w *Writer) Write(ctx context.Context, output []byte, now time.Time) (taken int, err error) {
	if w.last == nil {
		all, err := w.store.blocksOf(ctx, w.uid)
		if err != nil {
			return 0, err
		}
		if w.last = (&block{Began: now}); len(all) > 0 {
			w.last = &all[len(all)-1]
		}
	}
	next := *w.last
	if len(next.Output) >= blockBytes || now.Sub(next.Began) >= blockAge {
		next = block{Number: next.Number + 1, Began: now}
	}
	taken = min(len(output), blockBytes-len(next.Output))
	next.Output = slices.Concat(next.Output, output[:taken])
	value, err := json.Marshal(next)
	if err == nil {
		_, err = w.store.kv.Put(ctx, key(w.uid, next.Number), value)
	}
	if err != nil {
		return 0, fmt.Errorf("write the console log: %w", err)
	}
	w.last = &next
	return taken, nil
}
