package jobs

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/metalbus/metalbus/pkg/api"
)

// Query is a job that changes nothing, and answers with one artifact.
type Query[T any] struct {
	Key      Key
	Template string
	Inputs   any
	Artifact string
	// Check, if set, refuses an answer that makes no sense.
	Check func(T) error
}

// query is kept in memory only: a job that a crash leaves behind does no harm.
type query struct {
	turn   *semaphore.Weighted
	last   *record
	answer any
}

// Ask returns the answer of a job that was launched after the call began.
// Callers who come at once share one, and must not change the answer.
func Ask[T any](ctx context.Context, t *Tracker, q Query[T]) (answer T, err error) {
	began := time.Now()
	stored, _ := t.queries.LoadOrStore(q.Key, &query{turn: semaphore.NewWeighted(1)})
	state := stored.(*query)
	if err := state.turn.Acquire(ctx, 1); err != nil {
		return answer, err
	}
	defer state.turn.Release(1)
	s := &series{
		Options: t.opts, job: Job{Template: q.Template, Inputs: q.Inputs}, last: state.last,
		save: func(_ context.Context, next *record) error { state.last = next; return nil },
		read: func(artifacts Artifacts) *Failure {
			var read T
			if failure := artifacts.Decode(q.Artifact, &read); failure != nil {
				return failure
			}
			if q.Check != nil {
				if err := q.Check(read); err != nil {
					return Failed(ArtifactsMalformed, "%s: %v", q.Artifact, err)
				}
			}
			state.answer = read
			return nil
		},
	}
	stale := func() bool {
		return s.last != nil && s.last.State == api.JobSucceeded && s.last.Launch.At.Before(began)
	}
	err = t.await(ctx, func() (bool, error) {
		if stale() {
			s.last.State = ""
		}
		done, err := s.advance(ctx)
		return done && !stale(), err
	})
	if err != nil {
		return answer, fmt.Errorf("job template %q: %w", q.Template, err)
	}
	return state.answer.(T), nil
}
