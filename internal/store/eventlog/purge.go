package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/pkg/api"
)

// removedRecordLife is the most that a removed record is kept. Tenants cause them,
// as with each address claim, and no budget counts them.
const removedRecordLife = time.Hour

// Purge removes the history of resources that were deleted before cutoff, and
// of records that were removed before it or over an hour ago. Each purge ends
// at the tombstone's sequence, so a name that was used again meanwhile keeps its
// new events. It returns how many subjects it purged.
func (s *store) Purge(ctx context.Context, cutoff time.Time) (int, error) {
	purged := 0
	purge := func(subject string, seq uint64) error {
		err := s.purge(ctx, subject, seq)
		if err == nil {
			purged++
		}
		return err
	}
	if err := s.view.dropExpired(cutoff, removedRecordLife, purge); err != nil {
		return purged, err
	}
	reused, err := s.reusedNames(ctx)
	if err != nil {
		return purged, err
	}
	for _, e := range reused {
		seq, err := s.expiredBefore(ctx, e, cutoff)
		if err == nil && seq != 0 {
			err = purge(Subject(e.Key), seq)
		}
		if err != nil {
			return purged, err
		}
	}
	return purged, nil
}

// purge removes a subject's messages up to a sequence.
func (s *store) purge(ctx context.Context, subject string, through uint64) error {
	if IsEvent(subject) {
		if err := s.collect(ctx, through); err != nil {
			return err
		}
	}
	err := s.opts.Around(subject, func() error {
		return s.stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(through+1))
	})
	if err != nil {
		return fmt.Errorf("purge %s: %w", subject, err)
	}
	return nil
}

// reusedNames gives the entries whose subject has more events than they have
// revisions. It goes by counts, since to read each subject's first event would
// make NATS load the whole log into memory.
func (s *store) reusedNames(ctx context.Context) ([]*Entry, error) {
	var entries []*Entry // taken before the counts, so a write meanwhile can only add a name
	for _, kind := range api.Kinds() {
		entries = append(entries, s.Entries(kind)...)
	}
	info, err := quorum.Info(ctx, s.js, Stream, jetstream.WithSubjectFilter(eventPrefix+">"))
	if err != nil {
		return nil, fmt.Errorf("count the events of each resource: %w", err)
	}
	return slices.DeleteFunc(entries, func(e *Entry) bool {
		return info.State.Subjects[Subject(e.Key)] <= uint64(e.Object.Head().Metadata.Revision)
	}), nil
}

// expiredBefore finds the last tombstone from before cutoff that an earlier
// resource of e's name left, or gives 0.
func (s *store) expiredBefore(ctx context.Context, e *Entry, cutoff time.Time) (seq uint64, err error) {
	uid := e.Object.Head().Metadata.UID
	for after := uint64(0); ; {
		msg, err := s.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(Subject(e.Key)))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return seq, nil
		}
		if err != nil {
			return 0, fmt.Errorf("read the history of %s: %w", e.Key, err)
		}
		old, err := decodeEntry(message{subject: msg.Subject, seq: msg.Sequence, data: msg.Data})
		if err != nil {
			return 0, err
		}
		meta := old.Object.Head().Metadata
		switch {
		case meta.UID == uid || meta.CreatedAt.After(cutoff):
			return seq, nil
		case !old.Exists() && !meta.Deletion.FinishedAt.After(cutoff):
			seq = old.Seq
		}
		after = old.Seq
	}
}

// Forget drops from the view what Purge would remove. Views hear nothing of a
// purge, so a process without the janitor calls this now and then.
func (s *store) Forget(cutoff time.Time) {
	// The janitor comes by each hour, and can purge only what its view still has.
	_ = s.view.dropExpired(cutoff, 3*removedRecordLife, func(string, uint64) error { return nil }) // fails only if the callback does
}

func (v *view) dropExpired(cutoff time.Time, recordLife time.Duration, first func(subject string, seq uint64) error) error {
	for _, kind := range api.Kinds() {
		for _, e := range v.entries(kind.Token()) {
			if !resource.Deleted(e.Object) || e.Object.Head().Metadata.Deletion.FinishedAt.After(cutoff) {
				continue
			}
			if err := first(Subject(e.Key), e.Seq); err != nil {
				return err
			}
			v.forget(e.Key, e.Seq)
		}
	}
	if time.Since(cutoff) > recordLife {
		cutoff = time.Now().Add(-recordLife)
	}
	for _, msg := range v.removedRecords(cutoff) {
		if err := first(msg.subject, msg.seq); err != nil {
			return err
		}
		v.setRecord(message{subject: msg.subject}, func(old message) bool { return old.seq == msg.seq })
	}
	return nil
}

func (v *view) removedRecords(cutoff time.Time) []message {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var removed []message
	for _, family := range v.records {
		for _, msg := range family {
			if len(msg.data) == 0 && msg.subject != barrierSubject && !msg.stored.After(cutoff) {
				removed = append(removed, msg)
			}
		}
	}
	return removed
}
