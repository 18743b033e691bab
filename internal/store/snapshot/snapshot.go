// Package snapshot carries streams from one store to another exactly, with their
// sequences and times, through an encrypted file. Unlike a backup it needs a store
// that nothing writes to, and its copy is the same store to every check and cursor.
package snapshot

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// patience bounds each wait for the server.
	patience = 2 * time.Minute
	// workFactor is low, since the passphrase is 256 random bits.
	workFactor = 10
)

// A file is frames: for each stream a Head, its Chunks, and an empty one.
type frame struct{ Head, Chunk []byte }

// head is what the server says of a snapshot, and wants to be told for its restore.
type head struct {
	Config json.RawMessage `json:"config"`
	State  json.RawMessage `json:"state"`
}

// Write copies the streams to w. It fails if one of them has changed meanwhile.
func Write(ctx context.Context, js jetstream.JetStream, streams []string, w io.Writer, passphrase string) error {
	recipient, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return err
	}
	recipient.SetWorkFactor(workFactor)
	sealed, err := age.Encrypt(w, recipient)
	if err != nil {
		return err
	}
	frames, heads := gob.NewEncoder(sealed), make([]head, len(streams))
	for i, name := range streams {
		if heads[i], err = write(ctx, js.Conn(), name, frames); err != nil {
			return fmt.Errorf("copy the stream %s: %w", name, err)
		}
	}
	for _, h := range heads {
		if err := h.check(ctx, js); err != nil {
			return err
		}
	}
	return sealed.Close()
}

func write(ctx context.Context, conn *nats.Conn, stream string, frames *gob.Encoder) (h head, _ error) {
	chunks, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return h, err
	}
	defer chunks.Unsubscribe() //nolint:errcheck // fails only on a connection that is closed
	order := fmt.Appendf(nil, `{"deliver_subject": %q, "no_consumers": true}`, chunks.Subject)
	if err := call(ctx, conn, jetstream.DefaultAPIPrefix+"STREAM.SNAPSHOT."+stream, order, &h); err != nil {
		return h, err
	}
	text, _ := json.Marshal(h) // it was JSON a moment ago
	for next := (frame{Head: text}); ; {
		if err := frames.Encode(next); err != nil || next.Head == nil && len(next.Chunk) == 0 {
			return h, err
		}
		wait, cancel := context.WithTimeout(ctx, patience)
		msg, err := chunks.NextMsgWithContext(wait)
		cancel()
		if err != nil {
			return h, err
		}
		if status := msg.Header.Get("Status"); status != "" && status != "204" {
			return h, fmt.Errorf("NATS says %s %s", status, msg.Header.Get("Description"))
		}
		_ = msg.Respond(nil) // the last chunks ask for no acknowledgement
		next = frame{Chunk: msg.Data}
	}
}

// Restore makes the file's streams, none of which may exist.
func Restore(ctx context.Context, js jetstream.JetStream, r io.Reader, passphrase string) error {
	identity, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return err
	}
	identity.SetMaxWorkFactor(workFactor)
	opened, err := age.Decrypt(r, identity)
	if err != nil {
		return err
	}
	for frames := gob.NewDecoder(opened); ; {
		var (
			first frame
			h     head
		)
		// age tells a file that is cut short from one that has ended.
		if err := frames.Decode(&first); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := json.Unmarshal(first.Head, &h); err != nil {
			return err
		}
		if err := restore(ctx, js.Conn(), h.name(), first.Head, frames); err != nil {
			return fmt.Errorf("restore the stream %s: %w", h.name(), err)
		}
		if err := h.check(ctx, js); err != nil {
			return err
		}
	}
}

func restore(ctx context.Context, conn *nats.Conn, stream string, head []byte, frames *gob.Decoder) error {
	var to struct {
		Subject string `json:"deliver_subject"`
	}
	if err := call(ctx, conn, jetstream.DefaultAPIPrefix+"STREAM.RESTORE."+stream, head, &to); err != nil {
		return err
	}
	for {
		var next frame
		if err := frames.Decode(&next); err != nil {
			return err
		}
		if err := call(ctx, conn, to.Subject, next.Chunk, &struct{}{}); err != nil || len(next.Chunk) == 0 {
			return err
		}
	}
}

func (h head) name() string {
	var config struct{ Name string }
	_ = json.Unmarshal(h.Config, &config) // the server refuses a stream without a name
	return config.Name
}

// check fails unless the stream holds what it did at its snapshot.
func (h head) check(ctx context.Context, js jetstream.JetStream) error {
	var was jetstream.StreamState
	if err := json.Unmarshal(h.State, &was); err != nil {
		return err
	}
	stream, err := js.Stream(ctx, h.name())
	if err != nil {
		return fmt.Errorf("check the stream %s: %w", h.name(), err)
	}
	// Messages that have an age may have reached it.
	info := stream.CachedInfo()
	if is := info.State; is.LastSeq != was.LastSeq || is.Msgs != was.Msgs && info.Config.MaxAge == 0 {
		return fmt.Errorf("the stream %s has %d messages up to number %d, and its copy has %d up to %d", h.name(), is.Msgs, is.LastSeq, was.Msgs, was.LastSeq)
	}
	return nil
}

// call takes an empty reply for success.
func call(ctx context.Context, conn *nats.Conn, subject string, body []byte, into any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := conn.RequestWithContext(ctx, subject, body)
	if err != nil || len(reply.Data) == 0 {
		return err
	}
	var verdict struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(reply.Data, &verdict); err != nil {
		return err
	}
	if verdict.Error != nil {
		return verdict.Error
	}
	return json.Unmarshal(reply.Data, into)
}
