package jobs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestBackOffDoublesUpToALimit(t *testing.T) {
	for failures, pause := range map[int]time.Duration{1: time.Minute, 2: 2 * time.Minute, 4: 8 * time.Minute, 500: 64 * time.Minute} {
		last := &record{Hash: "a", State: api.JobFailed, Failures: failures, EndedAt: time.Unix(0, 0)}
		assert.Equal(t, backOff, decide(last, "a", Apply, last.EndedAt.Add(pause-1), time.Minute))
		assert.Equal(t, launch, decide(last, "a", Apply, last.EndedAt.Add(pause), time.Minute))
	}
}

func TestOnlyAnApplyIsCanceledAndOnlyToUndoIt(t *testing.T) {
	for _, c := range []struct {
		running, wanted Intent
		want            move
	}{{Apply, Apply, follow}, {Apply, Withdraw, cancel}, {Apply, Remove, cancel}, {Withdraw, Apply, follow}, {Withdraw, Withdraw, follow}} {
		last := &record{Hash: "a", ID: "1", State: api.JobRunning, Intent: c.running}
		assert.Equal(t, c.want, decide(last, "b", c.wanted, time.Now(), time.Minute), "%+v", c)
	}
}
