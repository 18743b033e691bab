package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
)

// streamPrefix leaves out the leases' bucket, which describes processes.
const streamPrefix = "METALBUS_"

const callTimeout = 30 * time.Second

// Streams returns the installation's streams, by name. It asks for each, since
// the server's own list leaves out those that have no leader just now.
func Streams(ctx context.Context, js jetstream.JetStream) (all []*jetstream.StreamInfo, err error) {
	var names []string
	list := js.StreamNames(ctx)
	for name := range list.Name() {
		if strings.HasPrefix(name, streamPrefix) {
			names = append(names, name)
		}
	}
	if err := list.Err(); err != nil {
		return nil, fmt.Errorf("list the streams: %w", err)
	}
	slices.Sort(names)
	for _, name := range names {
		info, err := (&source{js: js, name: name}).info(ctx)
		if err != nil {
			return nil, err
		}
		if info.Config.Name != "" {
			all = append(all, info)
		}
	}
	return all, nil
}

// source is a stream that is being copied.
type source struct {
	js   jetstream.JetStream
	name string
	// copied is the sequence up to which the file has it.
	copied uint64
}

// info describes a stream that was removed meanwhile, with its tenant, as empty.
func (s *source) info(ctx context.Context, opts ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	info, err := quorum.Info(ctx, s.js, s.name, opts...)
	if errors.Is(err, jetstream.ErrStreamNotFound) && tenantstreams.TenantOf(s.name) != "" {
		return &jetstream.StreamInfo{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the stream %s: %w", s.name, err)
	}
	return info, nil
}

// catchUp visits the messages that are not copied yet, up to the stream's
// present end. The one that has evicted the last of these is among them.
func (s *source) catchUp(ctx context.Context, visit func(*message) error) error {
	info, err := s.info(ctx)
	if err != nil {
		return err
	}
	for s.copied < info.State.LastSeq {
		msg, err := s.after(ctx, s.copied)
		if msg == nil {
			return err
		}
		if err := visit(msg); err != nil {
			return err
		}
		s.copied = msg.Seq
	}
	return nil
}

// after gives nil at the end.
func (s *source) after(ctx context.Context, seq uint64) (*message, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	msg, err := tenantstreams.After(ctx, s.js.Conn(), s.name, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) && tenantstreams.TenantOf(s.name) != "" {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the stream %s after %d: %w", s.name, seq, err)
	}
	return &message{Stream: s.name, Seq: msg.Sequence, Subject: msg.Subject, Header: msg.Header, Data: msg.Data}, nil
}
