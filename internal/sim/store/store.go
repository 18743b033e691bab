// Package store guards the simulator's state in memory and mirrors it to a
// file, so that a change to several things survives SIGKILL whole or not at all.
package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrClosed is returned for a change after Close.
var ErrClosed = errors.New("the simulated rack has stopped")

// DB is the one lock over the simulator's state, and its file.
type DB struct {
	mu      sync.RWMutex
	file    *bbolt.DB
	pending map[entry]any
	closed  bool
}

type entry struct{ bucket, key string }

// Open opens the state in dir. With no dir, nothing is kept.
func Open(dir string) (*DB, error) {
	db := &DB{pending: map[entry]any{}}
	if dir == "" {
		return db, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var err error
	db.file, err = bbolt.Open(filepath.Join(dir, "rack.db"), 0o600, &bbolt.Options{
		Timeout: 2 * time.Second, NoSync: true, NoGrowSync: true, NoFreelistSync: true,
		FreelistType: bbolt.FreelistMapType,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another process runs the simulated rack in %s: stop it, or use another folder", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the simulated rack in %s: %w", dir, err)
	}
	return db, nil
}

// Close waits for the change under way, and refuses later ones.
func (db *DB) Close() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.closed = true
	if db.file == nil {
		return nil
	}
	return db.file.Close()
}

// View runs read while nothing changes.
func (db *DB) View(read func()) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	read()
}

// Update runs change alone, and saves what it Put even if it then failed.
func (db *DB) Update(change func() error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return ErrClosed
	}
	err := change()
	if db.file != nil && len(db.pending) > 0 {
		if err := db.file.Update(db.flush); err != nil {
			return fmt.Errorf("save the simulated rack: %w", err)
		}
	}
	if len(db.pending) > 0 {
		db.pending = map[entry]any{}
	}
	return err
}

// Put saves value as it is when the current Update ends. A nil value removes the key.
func (db *DB) Put(bucket, key string, value any) {
	db.pending[entry{bucket, key}] = value
}

// Number is a key that sorts like n.
func Number(n int64) string { return fmt.Sprintf("%016x", n) }

func (db *DB) flush(tx *bbolt.Tx) error {
	// bbolt takes many keys in one transaction quickly only if they are in order.
	entries := slices.SortedFunc(maps.Keys(db.pending), func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	for _, e := range entries {
		bucket, err := tx.CreateBucketIfNotExists([]byte(e.bucket))
		if err != nil {
			return err
		}
		if err := write(bucket, []byte(e.key), db.pending[e]); err != nil {
			return err
		}
	}
	return nil
}

func write(bucket *bbolt.Bucket, key []byte, value any) error {
	if value == nil {
		return bucket.Delete(key)
	}
	data, err := jsonv2.Marshal(value, Encoding)
	if err != nil {
		return err
	}
	return bucket.Put(key, data)
}

// Load gives every value in a bucket, in the order of the keys.
func Load[T any](db *DB, bucket string) ([]*T, error) {
	if db.file == nil {
		return nil, nil
	}
	var values []*T
	err := db.file.View(func(tx *bbolt.Tx) error {
		b := tx.Bucket([]byte(bucket))
		if b == nil {
			return nil
		}
		return b.ForEach(func(_, data []byte) error {
			value := new(T)
			values = append(values, value)
			return Decode(data, value)
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read the simulated rack's %s: %w", bucket, err)
	}
	return values, nil
}

// Encoding makes jsonv2, which takes a third of encoding/json's time, write what Decode reads.
var Encoding = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv2.Deterministic(false),
	jsonv2.WithMarshalers(jsonv2.MarshalFunc(func(n json.Number) ([]byte, error) { return []byte(n), nil })))

// Decode reads JSON and keeps every digit of its numbers.
func Decode(data []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(value)
}
