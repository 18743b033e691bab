package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
)

const (
	probeInterval = 2 * time.Second
	// cutOffAfter outlasts an election.
	cutOffAfter = 10 * time.Second
)

// StayWithMajority moves a connection of the services' account, for as long as
// it is open, away from a server that is cut off from its cluster. Such a
// server still answers pings, so the library would stay with it.
func StayWithMajority(conn *nats.Conn) {
	leaveWhenCutOff(conn, func(ctx context.Context) bool {
		js, err := jetstream.New(conn)
		if err != nil {
			return false
		}
		log, err := js.Stream(ctx, eventlog.Stream)
		return errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && quorum.HasQuorum(log.CachedInfo().Cluster)
	})
}

// stayWithServices does that for the system account, which has no JetStream to ask.
func (b *Bus) stayWithServices() {
	leaveWhenCutOff(b.system, func(ctx context.Context) bool {
		server := b.Conn.ConnectedServerId()
		if server == "" {
			return true
		}
		_, err := b.system.RequestWithContext(ctx, "$SYS.REQ.SERVER."+server+".IDZ", nil)
		return err == nil
	})
}

func leaveWhenCutOff(conn *nats.Conn, inTouch func(context.Context) bool) {
	if conn.ConnectedClusterName() == "" {
		return
	}
	go func() {
		ticks := time.NewTicker(probeInterval)
		defer ticks.Stop()
		for failed := 0; !conn.IsClosed(); <-ticks.C {
			ctx, cancel := context.WithTimeout(context.Background(), probeInterval)
			if failed++; !conn.IsConnected() || inTouch(ctx) {
				failed = 0
			}
			cancel()
			if failed == int(cutOffAfter/probeInterval) {
				_ = conn.ForceReconnect() // fails only on a connection that is closed
				failed = 0
			}
		}
	}()
}
