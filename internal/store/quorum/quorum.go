// Package quorum reads a replicated stream in ways that a server which is
// behind cannot answer wrongly.
//
// JetStream checks no quorum before a read. A leader that is cut off answers
// for up to 20 s, long after its peers have elected another, and during an
// election any member describes the stream from its own copy.
package quorum

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A leader hears from its peers each second, and they elect no other until
	// they have not heard from it for four.
	recently = 3 * time.Second
	// patience outlasts an election.
	patience = 10 * time.Second
	pause    = 100 * time.Millisecond
)

// Bound limits one call. A call to a leader that has died is never answered, and
// the library's own timeout does not apply where ctx has a later deadline.
func Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, patience)
}

// ErrBehind passes once the cluster has settled, like the error that it wraps.
var ErrBehind = fmt.Errorf("%w: only a server that may be behind has answered", jetstream.ErrNoStreamResponse)

// Info describes a stream as a leader does that cannot have been replaced.
func Info(ctx context.Context, js jetstream.JetStream, name string, opts ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	return backoff.Retry(ctx, func() (*jetstream.StreamInfo, error) {
		ctx, cancel := Bound(ctx)
		defer cancel()
		stream, err := js.Stream(ctx, name) // Info writes to its handle, so none is shared
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		info := stream.CachedInfo()
		if len(opts) > 0 {
			if info, err = stream.Info(ctx, opts...); err != nil {
				return nil, backoff.Permanent(err)
			}
		}
		if !HasQuorum(info.Cluster) {
			return nil, ErrBehind
		}
		return info, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pause)), backoff.WithMaxElapsedTime(patience))
}

// ErrReplicated means that only a write can show where a stream ends.
var ErrReplicated = errors.New("the stream has several copies")

// End gives a sequence beyond which no acknowledged write lies, and writes
// nothing. The message at that sequence may have been removed.
//
// For a replicated stream it gives ErrReplicated. All that NATS puts to a vote
// goes through the Raft log on disk, so no call is both certain and cheaper than
// a write, whose acknowledgement holds the sequence.
func End(ctx context.Context, js jetstream.JetStream, name string) (uint64, error) {
	ctx, cancel := Bound(ctx)
	defer cancel()
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return 0, err
	}
	// While the number of copies changes, the config has the new one and the cluster the old.
	info := stream.CachedInfo()
	if info.Config.Replicas > 1 || info.Cluster != nil && len(info.Cluster.Replicas) > 0 {
		return 0, ErrReplicated
	}
	return info.State.LastSeq, nil
}

// HasQuorum judges the server that wrote c, which lists all members but itself.
func HasQuorum(c *jetstream.ClusterInfo) bool {
	if c == nil || len(c.Replicas) == 0 {
		return true
	}
	heard := 1
	for _, peer := range c.Replicas {
		if peer.Name == c.Leader {
			return false
		}
		if peer.Active > 0 && peer.Active < recently { // 0 is never
			heard++
		}
	}
	return c.Leader != "" && 2*heard > len(c.Replicas)+1
}

// Last reads a subject's last message. jetstream.ErrMsgNotFound is certain. A
// message may be one that has a successor, which a compare-and-set finds out.
func Last(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := Bound(ctx)
	defer cancel()
	config := &stream.CachedInfo().Config
	msg, err := stream.GetLastMsgForSubject(ctx, subject)
	if config.Replicas <= 1 || !errors.Is(err, jetstream.ErrMsgNotFound) {
		return msg, err
	}
	info, err := Info(ctx, js, config.Name, jetstream.WithSubjectFilter(subject))
	if err != nil {
		return nil, err
	}
	if len(info.State.Subjects) == 0 {
		return nil, jetstream.ErrMsgNotFound
	}
	if msg, err = stream.GetLastMsgForSubject(ctx, subject); errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrBehind
	}
	return msg, err
}
