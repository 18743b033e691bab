// Package backup copies an installation's streams to one encrypted file, and
// from it into an empty store.
package backup

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// A file is JSON frames, compressed, in age's format: a head, then streams
// with their messages in order, and an end.
type frame struct {
	Head    *head                   `json:"head,omitempty"`
	Stream  *jetstream.StreamConfig `json:"stream,omitempty"`
	Message *message                `json:"message,omitempty"`
	End     *end                    `json:"end,omitempty"`
}

type head struct {
	Format  int    `json:"format"`
	Release string `json:"release"`
}

type message struct {
	Stream  string      `json:"stream"`
	Seq     uint64      `json:"seq"`
	Subject string      `json:"subject"`
	Header  nats.Header `json:"header,omitempty"`
	Data    []byte      `json:"data,omitempty"`
}

// end says which of the messages had gone by the point of the backup.
type end struct {
	Time time.Time `json:"time"`
	// Answered has, by stream, the sequence up to which requests were answered.
	Answered map[string]uint64 `json:"answered"`
	// Removed has the secret store's sequences whose data was removed.
	Removed map[uint64]bool `json:"removed"`
	// Purged has the subjects of resources that were deleted and purged while the
	// log was copied. The copy may lack their last event, and would bring them back.
	Purged map[string]bool `json:"purged,omitempty"`
}

// The passphrase is a random key, which stretching would make no stronger.
const workFactor = 10

type writer struct {
	*json.Encoder
	packed, sealed io.Closer
}

func newWriter(w io.Writer, passphrase string) (*writer, error) {
	recipient, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(workFactor)
	sealed, err := age.Encrypt(w, recipient)
	if err != nil {
		return nil, err
	}
	packed := gzip.NewWriter(sealed)
	return &writer{Encoder: json.NewEncoder(packed), packed: packed, sealed: sealed}, nil
}

func (w *writer) close() error { return errors.Join(w.packed.Close(), w.sealed.Close()) }

// ErrDamaged means that a file is not as a backup wrote it.
var ErrDamaged = errors.New("the file is damaged, or is no backup")

// readFrames reads the file from its start, and returns its end.
func readFrames(file io.ReadSeeker, passphrase string, visit func(frame) error) (*end, error) {
	frames, err := openFile(file, passphrase)
	if err != nil {
		return nil, err
	}
	var last *end
	for {
		var f frame
		switch err := frames.Decode(&f); {
		case err == io.EOF && last != nil:
			return last, nil
		case err != nil:
			return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
		case f.Head != nil && f.Head.Format != eventlog.FormatVersion:
			return nil, fmt.Errorf("it has store format %d and this release reads format %d: restore it with release %s, or a later one",
				f.Head.Format, eventlog.FormatVersion, f.Head.Release)
		}
		last = f.End
		if err := visit(f); err != nil {
			return nil, err
		}
	}
}

func openFile(file io.ReadSeeker, passphrase string) (*json.Decoder, error) {
	identity, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, err
	}
	identity.SetMaxWorkFactor(workFactor)
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	opened, err := age.Decrypt(file, identity)
	if _, otherKey := errors.AsType[*age.NoIdentityMatchError](err); otherKey {
		return nil, errors.New("it is not encrypted with this installation's key, or its start is damaged: put back the key that the backup was made with")
	}
	if err == nil {
		opened, err = gzip.NewReader(opened)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return json.NewDecoder(opened), nil
}
