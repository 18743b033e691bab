// Package secretstore keeps user data and network data out of the event log. Each
// resource has its own copy, so the data goes with its last user.
package secretstore

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/pkg/api"
)

// Stream is the name of the stream that holds the data.
const Stream = "METALBUS_SECRETS"

const (
	prefix     = "metalbus.secrets."
	keySubject = prefix + "key"
)

// ErrNotFound means that the tenant has no data with that digest.
var ErrNotFound = errors.New("no stored data has this digest")

// Store is a handle on the stored data.
type Store struct {
	js     jetstream.JetStream
	log    *eventlog.Log
	stream jetstream.Stream
	key    []byte
}

// Open creates the secret store and its digest key, if need be.
func Open(ctx context.Context, js jetstream.JetStream, log *eventlog.Log, replicas int) (*Store, error) {
	stream, err := js.Stream(ctx, Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, jetstream.StreamConfig{
			Name: Stream, Subjects: []string{prefix + ">"}, Replicas: replicas, Discard: jetstream.DiscardNew,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open the stream %s: %w", Stream, err)
	}
	v := &Store{js: js, log: log, stream: stream}
	if v.key, err = v.read(ctx, keySubject); errors.Is(err, ErrNotFound) {
		if err = v.create(ctx, keySubject, []byte(rand.Text()+rand.Text())); err == nil {
			v.key, err = v.read(ctx, keySubject)
		}
	}
	return v, err
}

// Digest is keyed, so that it cannot be used to guess the data, and differs
// between tenants.
func (v *Store) Digest(tenant string, data []byte) string {
	mac := hmac.New(sha256.New, v.key)
	mac.Write([]byte(tenant + "\x00"))
	mac.Write(data)
	return hex.EncodeToString(mac.Sum(nil))
}

// Put stores data for its user, and returns its digest.
func (v *Store) Put(ctx context.Context, user api.Owner, data []byte) (string, error) {
	digest := v.Digest(user.Tenant, data)
	return digest, v.create(ctx, subject(user.Tenant, user.UID, digest), data)
}

// Get returns the data that any of the tenant's resources has under digest.
func (v *Store) Get(ctx context.Context, tenant, digest string) ([]byte, error) {
	return v.GetOwn(ctx, api.Owner{Tenant: tenant, UID: "*"}, digest)
}

// GetOwn is Get for one user. It spares NATS a search of all that the tenant has stored.
func (v *Store) GetOwn(ctx context.Context, user api.Owner, digest string) ([]byte, error) {
	if raw, err := hex.DecodeString(digest); err != nil || len(raw) != sha256.Size {
		return nil, ErrNotFound
	}
	return v.read(ctx, subject(user.Tenant, user.UID, digest))
}

// Digests lists what is stored for the user.
func (v *Store) Digests(ctx context.Context, user api.Owner) (digests []string, err error) {
	info, err := quorum.Info(ctx, v.js, Stream, jetstream.WithSubjectFilter(subject(user.Tenant, user.UID, "*")))
	if err != nil {
		return nil, fmt.Errorf("list the stored data of %s/%s: %w", user.Tenant, user.Name, err)
	}
	for stored := range info.State.Subjects {
		digests = append(digests, strings.TrimPrefix(stored, subject(user.Tenant, user.UID, "")))
	}
	return digests, nil
}

// Sizes visits every copy that is stored.
func (v *Store) Sizes(ctx context.Context, visit func(tenant, uid, digest string, bytes int64)) error {
	return eventlog.Sizes(ctx, v.js, Stream, subject("*", "*", "*"), func(stored string, _ uint64, bytes int64) {
		parts := strings.Split(strings.TrimPrefix(stored, prefix), ".")
		visit(parts[0], parts[1], parts[2], bytes)
	})
}

// StoredBytes is what Sizes gives for a copy of that length.
func StoredBytes(user api.Owner, digest string, length int) int64 {
	return eventlog.StoredBytes(subject(user.Tenant, user.UID, digest), length)
}

// Remove removes the user's copy of one piece of data.
func (v *Store) Remove(ctx context.Context, user api.Owner, digest string) error {
	if err := lease.Check(ctx); err != nil {
		return err
	}
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	copies := subject(user.Tenant, user.UID, digest)
	if err := v.log.Around(copies, func() error { return v.stream.Purge(ctx, jetstream.WithPurgeSubject(copies)) }); err != nil {
		return fmt.Errorf("remove the stored data of %s/%s: %w", user.Tenant, user.Name, err)
	}
	return nil
}

// RemoveAll removes all the user's data.
func (v *Store) RemoveAll(ctx context.Context, user api.Owner) error { return v.Remove(ctx, user, "*") }

func subject(tenant, uid, digest string) string { return prefix + tenant + "." + uid + "." + digest }

// create leaves a subject alone that already has data.
func (v *Store) create(ctx context.Context, subject string, data []byte) error {
	_, err := v.log.Append(ctx, &nats.Msg{Subject: subject, Data: data}, 0)
	if !errors.Is(err, eventlog.ErrConflict) {
		return err
	}
	// In a cluster the other write may be under way, and may yet be lost.
	if _, err = v.read(ctx, subject); errors.Is(err, ErrNotFound) {
		return fmt.Errorf("store data: %w", quorum.ErrBehind)
	}
	return err
}

func (v *Store) read(ctx context.Context, subject string) ([]byte, error) {
	msg, err := quorum.Last(ctx, v.js, v.stream, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("read stored data: %w", err)
	}
	return msg.Data, nil
}
