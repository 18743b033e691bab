package audit

import (
	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// Restore finds which notes of a backup's log its trail already has. A restored
// log has other sequences, and is collected from its start, so those notes must go.
type Restore struct {
	log  string
	head Head
}

// See must be shown each of the backup's messages, before Adapt is shown any.
func (r *Restore) See(msg *nats.Msg) {
	if id, named := eventlog.IDIn(msg); named {
		r.log = id
	} else if msg.Subject == Subject {
		r.head = headOf(msg.Header)
	}
}

// Adapt takes a message of the log, with the sequence that it had.
func (r *Restore) Adapt(msg *nats.Msg, seq uint64) {
	if r.head.Log == r.log && seq <= r.head.Through {
		msg.Header.Del(eventlog.NoteHeader)
	}
}
