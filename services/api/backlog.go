package api

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/intake"
	"github.com/metalbus/metalbus/services/api/internal/desk"
)

// storedRequest is a message as JetStream's API gives it.
type storedRequest struct {
	Subject  string    `json:"subject"`
	Sequence uint64    `json:"seq"`
	Header   []byte    `json:"hdrs"`
	Data     []byte    `json:"data"`
	Time     time.Time `json:"time"`
}

// backlog reads the oldest request, and up to ahead that follow it without a gap.
func (q *queue) backlog(ctx context.Context, ahead int) ([]*storedRequest, error) {
	oldest, err := q.read(ctx, `{"seq": 1, "next_by_subj": ">"}`)
	if err != nil {
		return nil, err
	}
	found := append(make([]*storedRequest, 0, ahead+2), oldest)[:ahead+2]
	var reads sync.WaitGroup
	for n := 1; n <= ahead; n++ {
		// One that cannot be read now is met again as the oldest.
		reads.Go(func() { found[n], _ = q.read(ctx, fmt.Sprintf(`{"seq": %d}`, oldest.Sequence+uint64(n))) })
	}
	reads.Wait()
	return found[:slices.Index(found, nil)], nil
}

// read asks the API itself. The server stores any bytes as a header, and
// GetMsg gives nothing but an error for those, which would stop the queue for good.
func (q *queue) read(ctx context.Context, which string) (*storedRequest, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	subject := jetstream.DefaultAPIPrefix + "STREAM.MSG.GET." + intake.RequestStream(q.tenant)
	reply, err := q.env.NATS.RequestWithContext(ctx, subject, []byte(which))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message storedRequest       `json:"message"`
	}
	if err = json.Unmarshal(reply.Data, &answer); err != nil {
		return nil, err
	}
	if answer.Error != nil {
		return nil, answer.Error
	}
	return &answer.Message, nil
}

// submission reads metalbus.<requests or operator>.<tenant>.<kind>.<name>.
// Further tokens stay in the name, which they make invalid.
func submission(tenant string, msg *storedRequest) desk.Submission {
	header, _ := nats.DecodeHeadersMsg(msg.Header) // without one, the body must be a whole event
	tokens := append(strings.SplitN(msg.Subject, ".", 5), "", "")
	return desk.Submission{
		Tenant: tenant, Operator: tokens[1] == "operator", Kind: tokens[3], Name: tokens[4],
		Header: header, Body: msg.Data,
		// Sequences start again in a stream that is made again.
		Receipt: fmt.Sprintf("%x-%x", msg.Sequence, msg.Time.UnixNano()),
	}
}
