package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/intake"
	"github.com/metalbus/metalbus/services/api/internal/desk"
)

// backlog reads the oldest request, and up to ahead that follow it without a gap.
func (q *queue) backlog(ctx context.Context, ahead int) ([]*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stream := intake.RequestStream(q.tenant)
	oldest, err := intake.After(ctx, q.env.NATS, stream, 0)
	if err != nil {
		return nil, err
	}
	found := append(make([]*jetstream.RawStreamMsg, 0, ahead+2), oldest)[:ahead+2]
	var reads sync.WaitGroup
	for n := 1; n <= ahead; n++ {
		// One that cannot be read now is met again as the oldest.
		reads.Go(func() { found[n], _ = intake.At(ctx, q.env.NATS, stream, oldest.Sequence+uint64(n)) })
	}
	reads.Wait()
	return found[:slices.Index(found, nil)], nil
}

// submission reads metalbus.<requests or operator>.<tenant>.<kind>.<name>.
// Further tokens stay in the name, which they make invalid.
func submission(tenant string, msg *jetstream.RawStreamMsg) desk.Submission {
	tokens := append(strings.SplitN(msg.Subject, ".", 5), "", "")
	return desk.Submission{
		Tenant: tenant, Operator: tokens[1] == "operator", Kind: tokens[3], Name: tokens[4],
		Header: msg.Header, Body: msg.Data,
		// Sequences start again in a stream that is made again.
		Receipt: fmt.Sprintf("%x-%x", msg.Sequence, msg.Time.UnixNano()),
	}
}
