package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/services/api/internal/requests"
)

// backlog is one stream of waiting requests.
type backlog struct {
	conn   *nats.Conn
	name   string
	stream jetstream.Stream
	// ahead is how many to read beside the oldest. It grows while many wait.
	ahead int
}

func (b *backlog) open(ctx context.Context, js jetstream.JetStream) (_ jetstream.Stream, err error) {
	if b.stream == nil {
		if b.stream, err = js.Stream(ctx, b.name); err != nil {
			return nil, fmt.Errorf("open the stream %s: %w", b.name, err)
		}
	}
	return b.stream, nil
}

// after gives nil if no later request waits.
func (b *backlog) after(ctx context.Context, seq uint64) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	msg, err := tenantstreams.After(ctx, b.conn, b.name, seq)
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, fmt.Errorf("read the next request of %s: %w", b.name, err)
	}
	return msg, nil
}

// read gives the oldest request, and some that follow it without a gap.
func (b *backlog) read(ctx context.Context) ([]*jetstream.RawStreamMsg, error) {
	ahead := b.ahead
	b.ahead = 0
	oldest, err := b.after(ctx, 0)
	if oldest == nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	found := append(make([]*jetstream.RawStreamMsg, 0, ahead+2), oldest)[:ahead+2]
	var reads sync.WaitGroup
	for n := 1; n <= ahead; n++ {
		// One that cannot be read now is met again as the oldest.
		reads.Go(func() { found[n], _ = tenantstreams.At(ctx, b.conn, b.name, oldest.Sequence+uint64(n)) })
	}
	reads.Wait()
	return found[:slices.Index(found, nil)], nil
}

// lastBegun finds the last request that an earlier process applied and left waiting, or 0.
func (b *backlog) lastBegun(ctx context.Context, tenant string, handler *requests.Handler) (begun uint64, _ error) {
	for n, seq := 0, uint64(0); n <= mostAhead; n++ {
		msg, err := b.after(ctx, seq)
		if msg == nil {
			return begun, err
		}
		if seq = msg.Sequence; handler.Applied(submission(tenant, msg)) {
			begun = seq
		}
	}
	return begun, nil
}

// submission reads metalbus.<requests or operator>.<tenant>.<kind>.<name>.
// Further tokens stay in the name, which they make invalid.
func submission(tenant string, msg *jetstream.RawStreamMsg) requests.Submission {
	caller, subject := member.CutStamp(msg.Subject)
	tokens := append(strings.SplitN(subject, ".", 5), "", "")
	return requests.Submission{
		Tenant: tenant, Caller: caller, Operator: tokens[1] == "operator", Kind: tokens[3], Name: tokens[4],
		Header: msg.Header, Body: msg.Data,
		// Sequences start again in a stream that is made again.
		Receipt: fmt.Sprintf("%x-%x", msg.Sequence, msg.Time.UnixNano()),
	}
}
