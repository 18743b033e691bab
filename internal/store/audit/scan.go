package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/store/quorum"
)

const (
	// fewMessages are read one by one, which is cheaper than to make a consumer.
	fewMessages = 8
	// A fetch of whole messages is small, since each may have a third of a megabyte.
	fetchHeaders, fetchMessages = 1000, 64
)

// ErrEnough ends a read early, and is not passed on.
var ErrEnough = errors.New("enough was read")

type message struct {
	seq    uint64
	stored time.Time
	header nats.Header
	data   []byte
}

// scan reads a stream in order. A consumer gives the speed. It may be on a copy
// that is behind, or fall silent, so only the leader says that nothing is left.
type scan struct {
	stream      jetstream.Stream
	headersOnly bool
}

func (s scan) name() string { return s.stream.CachedInfo().Config.Name }

// run visits the messages after one sequence, up to another.
func (s scan) run(ctx context.Context, after, through uint64, visit func(message) error) error {
	for after < through {
		m, err := s.next(ctx, after)
		if err != nil || m == nil || m.seq > through {
			return err
		}
		if after, err = m.seq, visit(*m); err == nil && through-after > fewMessages {
			after, err = s.consume(ctx, after, through, visit)
		}
		if errors.Is(err, ErrEnough) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// next asks the leader for the first message after a sequence, and gives nil if there is none.
func (s scan) next(ctx context.Context, after uint64) (*message, error) {
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	msg, err := s.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(">"))
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read the stream %s after %d: %w", s.name(), after, err)
	}
	return &message{seq: msg.Sequence, stored: msg.Time, header: msg.Header, data: msg.Data}, nil
}

// consume stops at the first message that is late or lost on its way, and says how far it came.
func (s scan) consume(ctx context.Context, after, through uint64, visit func(message) error) (uint64, error) {
	call, cancel := quorum.Bound(ctx)
	defer cancel()
	consumer, err := s.stream.CreateConsumer(call, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, HeadersOnly: s.headersOnly,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return after, fmt.Errorf("read the stream %s: %w", s.name(), err)
	}
	defer s.stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) //nolint:errcheck // else it goes by itself
	most := uint64(fetchMessages)
	if s.headersOnly {
		most = fetchHeaders
	}
	for seen := uint64(0); after < through && ctx.Err() == nil; {
		asked := min(most, through-after)
		batch, err := consumer.FetchNoWait(int(asked))
		if err != nil {
			return after, err
		}
		for msg := range batch.Messages() {
			meta, err := msg.Metadata()
			if err != nil || meta.Sequence.Consumer != seen+1 || meta.Sequence.Stream > through {
				return after, nil
			}
			after, seen, asked = meta.Sequence.Stream, seen+1, asked-1
			if err := visit(message{seq: after, stored: meta.Timestamp, header: msg.Headers(), data: msg.Data()}); err != nil {
				return after, err
			}
		}
		if asked > 0 {
			break
		}
	}
	return after, ctx.Err()
}
