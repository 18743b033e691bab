package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/secretstore"
)

// ErrNotEmpty means that the target holds an installation.
var ErrNotEmpty = errors.New("the store is not empty, and nothing is replaced: stop every service and move the store aside first")

// Archive is a backup that was found whole.
type Archive struct {
	file       io.ReadSeeker
	passphrase string
	end        *end
	trail      audit.Restore
}

// Open reads all of a backup, so that damage is found before a store is touched.
func Open(file io.ReadSeeker, passphrase string) (*Archive, error) {
	var trail audit.Restore
	last, err := readFrames(file, passphrase, func(f frame) error {
		if m := f.Message; m != nil {
			trail.See(&nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &Archive{file: file, passphrase: passphrase, end: last, trail: trail}, nil
}

// Target is where to restore.
type Target struct {
	JetStream jetstream.JetStream
	// Replicas and MaxBytes are as in eventlog.Options.
	Replicas int
	MaxBytes int64
}

type restorer struct {
	Target
	*Archive
	log *eventlog.Import
	// republishing are the streams as they must end up.
	republishing []jetstream.StreamConfig
	sent         []jetstream.PubAckFuture
	summary      Summary
}

// Restore fills an empty store, or one that an interrupted restore left. No
// service can open the store until it has succeeded.
func (a *Archive) Restore(ctx context.Context, target Target) (Summary, error) {
	r := &restorer{Target: target, Archive: a, summary: Summary{Time: a.end.Time}}
	if err := r.begin(ctx); err != nil {
		return Summary{}, err
	}
	_, err := readFrames(a.file, a.passphrase, func(f frame) error {
		switch {
		case f.Stream != nil && f.Stream.Name != eventlog.Stream:
			return r.create(ctx, *f.Stream)
		case f.Message != nil:
			return r.put(ctx, f.Message)
		}
		return nil
	})
	if err == nil {
		err = r.finish(ctx, true)
	}
	return r.summary, err
}

// StartEmpty makes a new installation in an empty store, which the marks of an
// earlier one do not stop.
func StartEmpty(ctx context.Context, target Target) error {
	r := &restorer{Target: target, Archive: &Archive{end: &end{Time: resource.Now()}}}
	if err := r.begin(ctx); err != nil {
		return err
	}
	return r.finish(ctx, false)
}

func (r *restorer) begin(ctx context.Context) (err error) {
	if err = r.clear(ctx); err == nil {
		r.log, err = eventlog.BeginImport(ctx, r.JetStream, eventlog.Options{Replicas: r.Replicas, MaxBytes: r.MaxBytes})
	}
	return err
}

// clear removes the log last, since it is what shows the rest to be leftovers.
func (r *restorer) clear(ctx context.Context) error {
	streams, err := Streams(ctx, r.JetStream)
	if err != nil || len(streams) == 0 {
		return err
	}
	if !errors.Is(eventlog.CheckStore(ctx, r.JetStream), eventlog.ErrImporting) {
		return ErrNotEmpty
	}
	for _, info := range streams {
		if name := info.Config.Name; name != eventlog.Stream {
			if err := r.JetStream.DeleteStream(ctx, name); err != nil {
				return fmt.Errorf("remove the stream %s of an interrupted restore: %w", name, err)
			}
		}
	}
	return r.JetStream.DeleteStream(ctx, eventlog.Stream)
}

// create leaves republishing for the end, or subscribers would take old outcomes for news.
func (r *restorer) create(ctx context.Context, config jetstream.StreamConfig) error {
	config.Replicas, config.Metadata, config.Placement = r.Replicas, nil, nil
	if config.RePublish != nil {
		r.republishing = append(r.republishing, config)
		config.RePublish = nil
	}
	if _, err := r.JetStream.CreateStream(ctx, config); err != nil {
		return fmt.Errorf("create the stream %s: %w", config.Name, err)
	}
	return nil
}

// inFlight bounds the writes that are not acknowledged yet.
const inFlight = 128

func (r *restorer) put(ctx context.Context, m *message) (err error) {
	// The server's own headers held conditions on sequences of the old store.
	maps.DeleteFunc(m.Header, func(key string, _ []string) bool { return strings.HasPrefix(key, "Nats-") })
	msg := &nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data}
	switch {
	case m.Seq <= r.end.Answered[m.Stream], m.Stream == secretstore.Stream && r.end.Removed[m.Seq], r.end.Purged[m.Subject], records.DescribesStore(m.Subject):
		return nil
	case m.Stream == eventlog.Stream:
		r.trail.Adapt(msg, m.Seq)
		if msg, err = r.log.Adapt(msg); msg == nil {
			return err
		}
		if eventlog.IsEvent(m.Subject) {
			r.summary.Events++
		}
	case isRequests(m.Stream):
		r.summary.Requests++
	}
	sent, err := r.JetStream.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0))
	if err != nil {
		return fmt.Errorf("write to the stream %s: %w", m.Stream, err)
	}
	if r.sent = append(r.sent, sent); len(r.sent) < inFlight {
		return nil
	}
	return r.flush(ctx)
}

func (r *restorer) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, sent := range r.sent {
		var err error
		select {
		case <-sent.Ok():
		case err = <-sent.Err():
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", sent.Msg().Subject, err)
		}
	}
	r.sent = r.sent[:0]
	return nil
}

func (r *restorer) finish(ctx context.Context, fromBackup bool) error {
	if err := r.flush(ctx); err != nil {
		return err
	}
	for _, config := range r.republishing {
		if _, err := r.JetStream.UpdateStream(ctx, config); err != nil {
			return fmt.Errorf("update the stream %s: %w", config.Name, err)
		}
	}
	return r.log.Finish(ctx, records.RestoreFamily, records.RestoreKey, records.Restore{AsOf: r.end.Time, ChosenAt: time.Now().UTC(), FromBackup: fromBackup})
}
