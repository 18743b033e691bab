package eventlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// FormatVersion covers everything that Metalbus stores. Raise it only with a
// tested migration from each earlier one.
const FormatVersion = 1

const formatSubject = recordPrefix + "log.format"

type format struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

func (s *store) streamConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              Stream,
		Subjects:          []string{eventPrefix + ">", recordPrefix + ">"},
		Storage:           jetstream.FileStorage,
		Replicas:          s.opts.Replicas,
		MaxBytes:          s.opts.MaxBytes,
		MaxMsgsPerSubject: historyDepth,
		// A full stream must refuse writes: DiscardOld would drop current state.
		Discard:   jetstream.DiscardNew,
		RePublish: &jetstream.RePublish{Source: eventPrefix + ">", Destination: "metalbus.status.>"},
	}
}

// openStream leaves a store of another format version exactly as it is.
func (s *store) openStream(ctx context.Context) error {
	config := s.streamConfig()
	var err error
	if s.stream, err = s.js.Stream(ctx, Stream); errors.Is(err, jetstream.ErrStreamNotFound) {
		s.stream, err = s.js.CreateStream(ctx, config)
	}
	if err != nil {
		return fmt.Errorf("open the stream %s: %w", Stream, err)
	}
	if s.stream.CachedInfo().Config.RePublish == nil {
		return ErrImporting
	}
	if s.format, err = s.readFormat(ctx); err != nil {
		return err
	}
	if err := s.format.check(); err != nil {
		return err
	}
	// A process whose config leaves these out must not undo another's.
	stored := s.stream.CachedInfo().Config
	if config.Replicas == 0 {
		config.Replicas = stored.Replicas
	}
	if config.MaxBytes == 0 {
		config.MaxBytes = stored.MaxBytes
	}
	// The server would drop the oldest messages to fit, current state among them.
	if held := s.stream.CachedInfo().State.Bytes; config.MaxBytes != stored.MaxBytes && config.MaxBytes > 0 && uint64(config.MaxBytes) < held {
		return fmt.Errorf("nats.maxBytes: the event log already holds %d bytes, which is over %d: raise it", held, config.MaxBytes)
	}
	if config.Replicas != stored.Replicas || config.MaxBytes != stored.MaxBytes {
		if s.stream, err = s.js.UpdateStream(ctx, config); err != nil {
			return fmt.Errorf("update the stream %s: %w", Stream, err)
		}
	}
	return nil
}

func (s *store) readFormat(ctx context.Context) (format, error) {
	for {
		msg, err := s.last(ctx, formatSubject)
		if err != nil {
			return format{}, err
		}
		if msg.seq != 0 {
			return decodeFormat(msg)
		}
		f := format{Version: FormatVersion, ID: uuid.NewString()[:8]}
		data, err := json.Marshal(f)
		if err == nil {
			_, err = s.Append(ctx, &nats.Msg{Subject: formatSubject, Data: data}, 0)
		}
		if !errors.Is(err, ErrConflict) {
			return f, err
		}
	}
}

func decodeFormat(msg message) (f format, err error) {
	if err := json.Unmarshal(msg.data, &f); err != nil {
		return f, fmt.Errorf("read the store's format version: %w", err)
	}
	return f, nil
}

func (f format) check() error {
	if f.Version != FormatVersion {
		return fmt.Errorf("the store has format version %d and this release reads version %d: run the release that wrote it, or a later one",
			f.Version, FormatVersion)
	}
	return nil
}

// is reports whether msg is the record that f was read from.
func (f format) is(msg message) bool {
	var stored format
	return json.Unmarshal(msg.data, &stored) == nil && stored == f
}
