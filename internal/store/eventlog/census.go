package eventlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	censusSubject = recordPrefix + "log.census"
	censusGroups  = 128
	// censusReach is how many messages may follow a census that is still of use.
	censusReach = 20_000
)

// census sums up the current state, so that a hole in the middle of the log
// can be told from the gaps that purges leave.
type census struct {
	// Log and Kinds say whose view it was: another release knows other kinds.
	Log   string `json:"log"`
	Kinds int    `json:"kinds"`
	// At is a position that the view had reached. A group with a later message
	// cannot be checked.
	At uint64 `json:"at"`
	// Sums add up the last sequences of what exists, by group of subjects.
	Sums [censusGroups]uint32 `json:"sums"`
}

// head is a subject's last message.
type head struct {
	seq    uint64
	exists bool
}

// heads holds the view's lock while it runs.
func (v *view) heads() iter.Seq2[string, head] {
	return func(yield func(string, head) bool) {
		v.mu.RLock()
		defer v.mu.RUnlock()
		for _, kind := range v.resources {
			for key, e := range kind {
				if !yield(Subject(key), head{e.Seq, e.Exists()}) {
					return
				}
			}
		}
		for _, family := range v.records {
			for _, msg := range family {
				if !isUpkeep(msg.subject) && !yield(msg.subject, head{msg.seq, len(msg.data) > 0}) {
					return
				}
			}
		}
	}
}

// isUpkeep is true for what the log writes about itself, and can do without.
func isUpkeep(subject string) bool { return subject == barrierSubject || subject == censusSubject }

func groupOf(subject string) uint32 { return crc32.ChecksumIEEE([]byte(subject)) % censusGroups }

func (s *store) count(ctx context.Context) (census, error) {
	if err := s.Sync(ctx); err != nil {
		return census{}, err
	}
	c := census{Log: s.ID(), Kinds: len(api.Kinds()), At: s.Position()}
	for subject, last := range s.view.heads() {
		if last.exists {
			c.Sums[groupOf(subject)] += uint32(last.seq)
		}
	}
	return c, nil
}

func (s *store) lastCensus() (c census) {
	if json.Unmarshal(s.view.record("log", "census").data, &c) != nil {
		return census{}
	}
	return c
}

// TakeCensus writes down what Incomplete compares the log with.
func (s *store) TakeCensus(ctx context.Context) error {
	// The barriers that follow a census must not come to evict one another.
	if last := s.lastCensus(); last.Log == s.ID() && s.view.changed.Load() <= last.At && s.Position() < last.At+historyDepth/4 {
		return nil
	}
	return s.Recount(ctx)
}

// Recount is TakeCensus even if nothing was written, as after a loss.
func (s *store) Recount(ctx context.Context) error {
	now, err := s.count(ctx)
	if err != nil {
		return err
	}
	data, err := json.Marshal(now)
	if err != nil {
		return err
	}
	ctx, cancel := quorum.Bound(ctx)
	defer cancel()
	_, err = s.js.Publish(ctx, censusSubject, data)
	return err
}

// Incomplete reports whether current state that the last census counted is gone.
func (s *store) Incomplete(ctx context.Context) (bool, error) {
	then := s.lastCensus()
	now, err := s.count(ctx)
	if err != nil || then.Log != now.Log || then.Kinds != now.Kinds || now.At-then.At > censusReach {
		return false, err
	}
	differing := map[uint32]bool{}
	for group, sum := range now.Sums {
		if sum != then.Sums[group] {
			differing[uint32(group)] = true
		}
	}
	for subject, last := range s.view.heads() {
		if last.seq > then.At {
			delete(differing, groupOf(subject))
		}
	}
	// The view has no trace of what was deleted and purged since.
	purged := 0
	for seq := then.At + 1; seq <= now.At && len(differing) > purged; seq++ {
		switch msg, err := s.stream.GetMsg(ctx, seq); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
			purged++
		case err != nil:
			return false, fmt.Errorf("read message %d: %w", seq, err)
		case !isUpkeep(msg.Subject):
			delete(differing, groupOf(msg.Subject))
		}
	}
	return len(differing) > purged, nil
}

// Exceeds reports whether the view holds current state that a view which was
// loaded later lacks.
func (s *store) Exceeds(ctx context.Context, later *Log) (bool, error) {
	own := map[string]head{}
	for subject, last := range s.view.heads() {
		own[subject] = last
	}
	if err := later.Sync(ctx); err != nil {
		return false, err
	}
	for subject, last := range own {
		if seq := later.view.seq(subject); seq >= last.seq || seq == 0 && !last.exists {
			continue
		}
		if err := s.Sync(ctx); err != nil || s.view.seq(subject) == last.seq {
			return err == nil, err
		}
	}
	return false, nil
}
