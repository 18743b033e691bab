package quorum_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/store/quorum"
)

// dead is a leader that never answers.
type dead struct{ jetstream.JetStream }

func (dead) Stream(ctx context.Context, _ string) (jetstream.Stream, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

type deadStream struct{ jetstream.Stream }

func (deadStream) CachedInfo() *jetstream.StreamInfo { return &jetstream.StreamInfo{} }

func (deadStream) GetLastMsgForSubject(ctx context.Context, _ string) (*jetstream.RawStreamMsg, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestReadOfADeadLeaderEndsBeforeTheCallersDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()

		start := time.Now()
		_, err := quorum.Last(ctx, dead{}, deadStream{}, "subject")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 10*time.Second, time.Since(start))

		start = time.Now()
		_, err = quorum.Info(ctx, dead{}, "stream")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}
