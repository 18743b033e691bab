package eventlog

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
)

// NoteHeader holds what an event means for the audit trail. So a change and its
// record are one write, and the trail can take the record from there later.
const NoteHeader = "Metalbus-Audit"

// collectEvery is how many revisions may pass before a subject's notes must be
// in the trail. That is well before historyDepth pushes the first of them out.
const collectEvery = historyDepth / 4

// Auditor keeps the audit trail.
type Auditor interface {
	// Note gives the text of NoteHeader for a service's change, or "".
	Note(service string, what events.What, prev, next *Entry) (string, error)
	// Collect returns once the trail has the notes of all events up to a sequence.
	Collect(ctx context.Context, through uint64) error
}

// SetAuditor has each event noted, and none removed before the trail has its note.
func (s *store) SetAuditor(a Auditor) { s.auditor.Store(&a) }

// note adds the note to an event that is about to be stored.
func (l *Log) note(ctx context.Context, msg *nats.Msg, what events.What, prev, next *Entry) error {
	auditor := l.auditor.Load()
	if auditor == nil {
		return nil
	}
	// A name that is used again begins at revision 1, on the same subject.
	if next.Object.Head().Metadata.Revision%collectEvery == 1 {
		if err := l.collect(ctx, prev.Seq); err != nil {
			return err
		}
	}
	note, err := (*auditor).Note(l.service, what, prev, next)
	if note != "" {
		msg.Header.Set(NoteHeader, note)
	}
	return err
}

func (s *store) collect(ctx context.Context, through uint64) error {
	if auditor := s.auditor.Load(); auditor != nil && through != 0 {
		return (*auditor).Collect(ctx, through)
	}
	return nil
}

// IDIn gives the ID of the log that a message is from, if it is the one that holds that.
func IDIn(msg *nats.Msg) (id string, holds bool) {
	if msg.Subject != formatSubject {
		return "", false
	}
	f, err := decodeFormat(message{data: msg.Data})
	return f.ID, err == nil
}
