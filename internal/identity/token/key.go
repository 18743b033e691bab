package token

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// keyRecord names the installation's key under which the store was last used.
type keyRecord struct {
	ID string `json:"id"`
}

func (s Store) keys() eventlog.Records[keyRecord] {
	return eventlog.NewRecords[keyRecord](s.Log, "key")
}

// FollowKey ends what went with an earlier key than the one with that id: all
// credentials, which NATS no longer takes, the tokens that the key itself issued,
// and the operator's. It is safe to repeat, and must come before any token is used.
func (s Store) FollowKey(ctx context.Context, id string) error {
	was := s.keys().Get("current")
	note := func() error {
		return s.keys().Update(ctx, "current", func(*keyRecord) (*keyRecord, error) { return &keyRecord{ID: id}, nil })
	}
	if was == nil {
		_ = note() // a full store must still open, and the next start tries again
	}
	if was == nil || was.ID == id {
		return nil
	}
	for name, r := range s.records().List() {
		if r.loginType() == events.LoginCredentials || r.Tenant == api.Fleet || r.IssuedBy == member.Key.Auth().AuthID {
			if err := s.remove(ctx, name); err != nil {
				return err
			}
		}
	}
	if err := s.Audit.Record(ctx, member.Key.Entry(events.AuditKeyRotated, api.Fleet, "the key "+id+" has replaced "+was.ID)); err != nil {
		return err
	}
	return note()
}

// NoteKey is for a rotation of a store that no release with FollowKey has opened
// yet. It writes the id of the old key, unless there is one.
func NoteKey(ctx context.Context, js jetstream.JetStream, id string) error {
	data, _ := json.Marshal(keyRecord{ID: id}) // it holds only text
	_, err := js.Publish(ctx, "metalbus.internal.key.current", data, jetstream.WithExpectLastSequencePerSubject(0))
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
		return nil
	}
	return err
}
