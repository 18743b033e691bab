package eventlog

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/huandu/go-clone"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Entry is a resource's last event. It is shared, and never changed.
type Entry struct {
	Key resource.Key
	// Seq is 0 if the subject is empty.
	Seq uint64
	// Object is nil if the subject is empty. It may be a tombstone, of which
	// the view keeps only what slim leaves.
	Object api.Object
	// JSON is the resource as stored, with fields that this release lacks.
	JSON  json.RawMessage
	Cause Cause

	// bytes is the size of the stored event.
	bytes int64
	// unknown is true if JSON has fields that Object lacks.
	unknown bool
}

// Exists reports whether the entry is a resource that is not deleted.
func (e *Entry) Exists() bool { return e.Object != nil && !resource.Deleted(e.Object) }

// Copy returns a private copy of Object, to change and save.
func (e *Entry) Copy() api.Object { return clone.Clone(e.Object).(api.Object) }

// slim reduces a tenant's tombstone to its identity and common status, or all
// that the tenant ever deleted would stay in the memory of every process.
func (e *Entry) slim() *Entry {
	if e.Object == nil || e.Exists() || e.Key.Tenant == api.Fleet {
		return e
	}
	kept := struct {
		api.Header
		Status api.Status `json:"status"`
	}{*e.Object.Head(), *e.Object.Common()}
	kept.Metadata.Labels, kept.Metadata.Annotations, kept.Status.Jobs = nil, nil, nil
	slim := &Entry{Key: e.Key, Seq: e.Seq, Object: api.KindOf(e.Object).New(), Cause: e.Cause}
	*slim.Object.Head(), *slim.Object.Common() = kept.Header, kept.Status
	slim.JSON, _ = json.Marshal(kept) // it was JSON a moment ago
	return slim
}

// lenient has jsonv2, which decodes in a third of the time, take whatever
// encoding/json writes.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// decodeEntry gives nil for a kind that only a later release knows.
func decodeEntry(msg message) (*Entry, error) {
	parts := strings.Split(strings.TrimPrefix(msg.subject, eventPrefix), ".")
	if len(parts) != 3 {
		return nil, fmt.Errorf("%s is no resource's subject", msg.subject)
	}
	kind, known := api.LookupKind(parts[1])
	if !known {
		return nil, nil
	}
	entry := &Entry{Key: resource.Key{Tenant: parts[0], Kind: parts[1], Name: parts[2]}, Seq: msg.seq}
	if msg.seq == 0 {
		return entry, nil
	}
	var event envelope
	err := jsonv2.Unmarshal(msg.data, &event, lenient)
	if err == nil {
		err = entry.decode(kind, event.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("decode event %d on %s: %w", msg.seq, msg.subject, err)
	}
	entry.bytes = StoredBytes(msg.subject, len(msg.data))
	entry.Cause = event.cause()
	return entry, nil
}

func (e *Entry) decode(kind api.Kind, data []byte) error {
	e.Object, e.JSON = kind.New(), data
	if jsonv2.Unmarshal(data, e.Object, lenient, jsonv2.RejectUnknownMembers(true)) == nil {
		return nil
	}
	e.Object, e.unknown = kind.New(), true
	return jsonv2.Unmarshal(data, e.Object, lenient)
}

// Peek returns the view's entry for key, which may lag behind the log.
func (s *store) Peek(key resource.Key) *Entry { return s.view.entry(key) }

// Entries returns the view's entries of one kind, tombstones included.
func (s *store) Entries(kind api.Kind) []*Entry { return s.view.entries(kind.Token()) }

// Read returns key's entry from the stream's leader, and never one older than the view's.
func (s *store) Read(ctx context.Context, key resource.Key) (*Entry, error) {
	cached := s.Peek(key)
	msg, behind, err := s.lastSince(ctx, Subject(key), cached.Seq)
	if err != nil {
		return nil, err
	}
	if behind || msg.seq == cached.Seq {
		s.view.told()
		return cached, nil
	}
	entry, err := decodeEntry(msg)
	switch {
	case err != nil:
		return nil, err
	case entry == nil:
		return nil, fmt.Errorf("read %s: no such kind", key)
	case msg.seq == 0:
		s.view.forget(key, cached.Seq)
	default:
		s.view.putEntry(entry)
	}
	return entry, nil
}

// Newer returns the view's entry for prev's key if that is a later one, or nil.
func (s *store) Newer(prev *Entry) *Entry {
	if now := s.Peek(prev.Key); now.Seq > prev.Seq {
		s.view.told()
		return now
	}
	return nil
}

// Reread returns the entry to decide on after a conflict with prev. It asks
// the leader only if the view has not seen the other writer's event.
func (s *store) Reread(ctx context.Context, prev *Entry) (*Entry, error) {
	if now := s.Newer(prev); now != nil {
		return now, nil
	}
	return s.Read(ctx, prev.Key)
}
