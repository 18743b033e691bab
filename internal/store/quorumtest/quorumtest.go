// Package quorumtest plays a cluster in which a server that is behind answers
// some reads, on a single server.
package quorumtest

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

// Cluster is a JetStream whose streams claim to have three copies.
type Cluster struct {
	jetstream.JetStream

	mu          sync.Mutex
	upTo        uint64
	gets, infos int
	stalled     bool
}

// Lag lets a copy that ends at sequence upTo answer the next reads of a message,
// as a deposed leader does, and the next descriptions, as in an election.
func (c *Cluster) Lag(upTo uint64, gets, infos int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.upTo, c.gets, c.infos, c.stalled = upTo, gets, infos, false
}

// Stall plays a true leader that has stored nothing after sequence upTo yet.
func (c *Cluster) Stall(upTo uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.upTo, c.gets, c.infos, c.stalled = upTo, math.MaxInt, 0, true
}

func (c *Cluster) describe(info *jetstream.StreamInfo) *jetstream.StreamInfo {
	c.mu.Lock()
	defer c.mu.Unlock()
	if info.Config.Replicas = 3; c.stalled {
		info.State.LastSeq, info.State.Subjects = c.upTo, nil
	}
	return info
}

func (c *Cluster) lagging(left *int) (upTo uint64, lags bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*left--
	return c.upTo, *left >= 0
}

// Stream implements jetstream.JetStream.
func (c *Cluster) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	s, err := c.JetStream.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	info := c.describe(s.CachedInfo())
	if upTo, lags := c.lagging(&c.infos); lags {
		info.State.LastSeq, info.Cluster = upTo, &jetstream.ClusterInfo{Replicas: []*jetstream.PeerInfo{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	}
	return &stream{Stream: s, cluster: c}, nil
}

type stream struct {
	jetstream.Stream
	cluster *Cluster
}

func (s *stream) Info(ctx context.Context, opts ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	info, err := s.Stream.Info(ctx, opts...)
	if err != nil {
		return nil, err
	}
	return s.cluster.describe(info), nil
}

func (s *stream) GetMsg(ctx context.Context, seq uint64, opts ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	msg, err := s.Stream.GetMsg(ctx, seq, opts...)
	if upTo, lags := s.cluster.lagging(&s.cluster.gets); lags && err == nil && msg.Sequence > upTo {
		return nil, jetstream.ErrMsgNotFound
	}
	return msg, err
}

func (s *stream) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	upTo, lags := s.cluster.lagging(&s.cluster.gets)
	if !lags {
		return s.Stream.GetLastMsgForSubject(ctx, subject)
	}
	for seq := upTo; seq > 0; seq-- {
		msg, err := s.Stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(subject))
		if err == nil && msg.Sequence == seq || err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return msg, err
		}
	}
	return nil, jetstream.ErrMsgNotFound
}
