package client

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// cutOffAfter outlasts an election.
const cutOffAfter = 10 * time.Second

// silence moves a connection to another server of a cluster once its calls have
// long had no reply. A server that is cut off from the others still answers
// pings, so the library would stay with it. A nil silence moves nothing.
type silence struct {
	mu sync.Mutex
	// ended is the last reply or move, and began the first call after it that got no reply.
	ended, began time.Time
}

func (s *silence) note(conn *nats.Conn, sent time.Time, replied bool) {
	if s == nil || conn.ConnectedClusterName() == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case replied:
		s.ended = time.Now()
		return
	case sent.Before(s.ended):
		return
	case !s.began.After(s.ended):
		s.began = sent
	}
	if time.Since(s.began) >= cutOffAfter {
		s.ended = time.Now()
		_ = conn.ForceReconnect() // fails only on a connection that is closed
	}
}
