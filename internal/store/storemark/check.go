package storemark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/internal/store/records"
)

// Check holds the store against the mark.
type Check struct {
	mark *Mark
	was  state
	// ends has the last sequence of each stream that was marked.
	ends map[string]uint64
}

// Known reports whether an installation has been seen.
func (m *Mark) Known() bool { return m.found || m.snapshot().Log != "" }

// Check reads where the streams end. It must come before this process writes to them.
func (m *Mark) Check(ctx context.Context, js jetstream.JetStream) (*Check, error) {
	c := &Check{mark: m, was: m.snapshot(), ends: map[string]uint64{}}
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(16)
	for stream, at := range c.was.Streams {
		reads.Go(func() error {
			end, copies, err := endOf(ctx, js, stream)
			// A leader may be slower to store a write than the copy that a view follows.
			if err == nil && end < at.Seq && copies > 1 {
				reconcile.Sleep(ctx, 250*time.Millisecond)
				end, _, err = endOf(ctx, js, stream)
			}
			mu.Lock()
			defer mu.Unlock()
			c.ends[stream] = end
			return err
		})
	}
	return c, reads.Wait()
}

func endOf(ctx context.Context, js jetstream.JetStream, name string) (end uint64, copies int, err error) {
	info, err := quorum.Info(ctx, js, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, 0, nil
	}
	if err != nil {
		return 0, 0, fmt.Errorf("read the stream %s: %w", name, err)
	}
	if name != eventlog.Stream || info.Config.Replicas > 1 {
		return info.State.LastSeq, info.Config.Replicas, nil
	}
	// A server that was stopped cleanly keeps its count even if the messages are gone.
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return 0, 0, err
	}
	last, err := stream.GetLastMsgForSubject(ctx, "metalbus.>")
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, 1, nil
	}
	if err != nil {
		return 0, 0, fmt.Errorf("read the end of the event log: %w", err)
	}
	return last.Sequence, 1, nil
}

// Losses says what the store has lost, now that its log is open.
func (c *Check) Losses(log *eventlog.Log) (problems []string) {
	switch {
	case c.was.Log == "", chosenAt(log).After(c.was.ChosenAt):
		return nil
	case c.was.Log != log.ID():
		return []string{"the event log is not the one that was last in use"}
	}
	for _, stream := range slices.Sorted(maps.Keys(c.was.Streams)) {
		at := c.was.Streams[stream]
		if tenant, lives := tenantOf(log, stream); c.ends[stream] < at.Seq && lives && tenant == at.Tenant {
			problems = append(problems, fmt.Sprintf("the stream %s ends at message %d, and had reached %d", stream, c.ends[stream], at.Seq))
		}
	}
	return problems
}

// Settle takes the store as it is. Call it once the losses are on record.
func (c *Check) Settle(log *eventlog.Log) {
	var behind []string
	for stream, at := range c.was.Streams {
		if c.ends[stream] < at.Seq {
			behind = append(behind, stream)
		}
	}
	c.mark.restart(log.ID(), chosenAt(log), behind)
}

func chosenAt(log *eventlog.Log) time.Time {
	return cmp.Or(records.Restores(log).Get(records.RestoreKey), &records.Restore{}).ChosenAt
}
