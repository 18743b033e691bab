package backup

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/internal/version"
)

// Summary says what a backup holds.
type Summary struct {
	Time time.Time
	// Events counts resources' events, and Requests those that wait.
	Events, Requests int
}

// copier reads streams that are in use. They have no common snapshot, so it
// reads them in an order that gives what a crash could have left:
//
//   - outcomes come before the log, so none lacks its effect;
//   - the secret store comes before and after it, so no event lacks its data;
//   - rounds go on until none of the copied requests was answered during one,
//     so a restore never repeats a request behind a later one's back.
type copier struct {
	out              *writer
	log, secretStore *source
	requests         []*source
	others           []*source
	secrets          map[uint64]string // subjects by sequence
	events           int
	resources        map[string]bool // subjects of the copied events
	waiting          map[string][]uint64
}

// Write writes a backup that holds every request acknowledged before the call.
func Write(ctx context.Context, js jetstream.JetStream, w io.Writer, passphrase string) (Summary, error) {
	out, err := newWriter(w, passphrase)
	if err != nil {
		return Summary{}, err
	}
	c := &copier{out: out, secrets: map[uint64]string{}, resources: map[string]bool{}, waiting: map[string][]uint64{}}
	if err := c.begin(ctx, js); err != nil {
		return Summary{}, err
	}
	// The first round takes long, and the next ones only what came meanwhile.
	var last *end
	for round := 0; round < 2 || last == nil; round++ {
		if last, err = c.round(ctx); err != nil {
			return Summary{}, err
		}
	}
	summary := Summary{Time: last.Time, Events: c.events}
	for stream, seqs := range c.waiting {
		first, _ := slices.BinarySearch(seqs, last.Answered[stream]+1)
		summary.Requests += len(seqs) - first
	}
	return summary, errors.Join(out.Encode(frame{End: last}), out.close())
}

func (c *copier) begin(ctx context.Context, js jetstream.JetStream) error {
	streams, err := Streams(ctx, js)
	if err != nil {
		return err
	}
	if err := eventlog.CheckStore(ctx, js); err != nil {
		return err
	}
	if err := c.out.Encode(frame{Head: &head{Format: eventlog.FormatVersion, Release: version.String()}}); err != nil {
		return err
	}
	for _, info := range streams {
		s := &source{js: js, name: info.Config.Name}
		switch {
		case s.name == eventlog.Stream:
			c.log = s
		case s.name == secretstore.Stream:
			c.secretStore = s
		case isRequests(s.name):
			c.requests = append(c.requests, s)
		default:
			c.others = append(c.others, s)
		}
		if err := c.out.Encode(frame{Stream: &info.Config}); err != nil {
			return err
		}
	}
	if c.log == nil || c.secretStore == nil {
		return errors.New("the store lacks the event log or the secret store: start `metalbus serve` once")
	}
	return c.copy(ctx, c.requests...)
}

// round gives nil if it must be repeated.
func (c *copier) round(ctx context.Context) (*end, error) {
	before, err := c.answered(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.copy(ctx, append(slices.Clone(c.others), c.secretStore)...); err != nil {
		return nil, err
	}
	stored, err := c.secretStore.info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return nil, err
	}
	e := &end{Time: resource.Now(), Removed: map[uint64]bool{}}
	for seq, subject := range c.secrets {
		if stored.State.Subjects[subject] == 0 {
			e.Removed[seq] = true
		}
	}
	if err := c.copy(ctx, c.log, c.secretStore); err != nil {
		return nil, err
	}
	if stored, err = c.log.info(ctx, jetstream.WithSubjectFilter(">")); err != nil {
		return nil, err
	}
	e.Purged = maps.Clone(c.resources)
	maps.DeleteFunc(e.Purged, func(subject string, _ bool) bool { return stored.State.Subjects[subject] > 0 })
	// A long list comes in pages, between which it may shift.
	for subject := range e.Purged {
		if stored, err = c.log.info(ctx, jetstream.WithSubjectFilter(subject)); err != nil {
			return nil, err
		}
		e.Purged[subject] = len(stored.State.Subjects) == 0
	}
	if e.Answered, err = c.answered(ctx); err != nil || !maps.Equal(before, e.Answered) {
		return nil, err
	}
	return e, nil
}

// answered says how far api has come through the copied requests.
func (c *copier) answered(ctx context.Context) (map[string]uint64, error) {
	upTo := map[string]uint64{}
	for _, s := range c.requests {
		if len(c.waiting[s.name]) == 0 {
			continue
		}
		oldest, err := s.after(ctx, 0)
		if err != nil {
			return nil, err
		}
		if upTo[s.name] = s.copied; oldest != nil {
			upTo[s.name] = min(s.copied, oldest.Seq-1)
		}
	}
	return upTo, nil
}

func (c *copier) copy(ctx context.Context, sources ...*source) error {
	for _, s := range sources {
		err := s.catchUp(ctx, func(msg *message) error {
			switch {
			case s == c.secretStore:
				c.secrets[msg.Seq] = msg.Subject
			case eventlog.IsEvent(msg.Subject):
				c.events++
				c.resources[msg.Subject] = true
			case isRequests(s.name):
				c.waiting[s.name] = append(c.waiting[s.name], msg.Seq)
			}
			return c.out.Encode(frame{Message: msg})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func isRequests(stream string) bool {
	return strings.HasPrefix(stream, tenantstreams.RequestStream(""))
}
