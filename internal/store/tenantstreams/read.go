package tenantstreams

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// At reads the message with that sequence, and takes a garbled header for none.
// The server stores any bytes as a header, and the client's GetMsg gives nothing
// but an error for those, which would let a tenant stop a reader for good.
func At(ctx context.Context, conn *nats.Conn, stream string, seq uint64) (*jetstream.RawStreamMsg, error) {
	return read(ctx, conn, stream, fmt.Appendf(nil, `{"seq": %d}`, seq))
}

// After is At for the first message after that sequence.
func After(ctx context.Context, conn *nats.Conn, stream string, seq uint64) (*jetstream.RawStreamMsg, error) {
	return nextOn(ctx, conn, stream, ">", seq)
}

func nextOn(ctx context.Context, conn *nats.Conn, stream, subject string, after uint64) (*jetstream.RawStreamMsg, error) {
	return read(ctx, conn, stream, fmt.Appendf(nil, `{"seq": %d, "next_by_subj": %q}`, after+1, subject))
}

func read(ctx context.Context, conn *nats.Conn, stream string, which []byte) (*jetstream.RawStreamMsg, error) {
	reply, err := conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+stream, which)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Subject string    `json:"subject"`
			Seq     uint64    `json:"seq"`
			Header  []byte    `json:"hdrs"`
			Data    []byte    `json:"data"`
			Time    time.Time `json:"time"`
		} `json:"message"`
	}
	if err = json.Unmarshal(reply.Data, &answer); err != nil {
		return nil, err
	}
	if answer.Error != nil {
		return nil, answer.Error
	}
	m := answer.Message
	header, _ := nats.DecodeHeadersMsg(m.Header)
	return &jetstream.RawStreamMsg{Subject: m.Subject, Sequence: m.Seq, Header: header, Data: m.Data, Time: m.Time}, nil
}
