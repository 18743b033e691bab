//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/test/site"
)

const (
	hops    = 12
	writers = 64
)

var payload = bytes.Repeat([]byte("x"), 1500)

// bare is a nats-server of its own with sync always, and without accounts or encryption.
type bare struct {
	b      *testing.B
	js     jetstream.JetStream
	stream jetstream.Stream
}

func startBare(b *testing.B) bare {
	dir, address := b.TempDir(), testport.Address(b)
	conf := filepath.Join(dir, "nats.conf")
	require.NoError(b, os.WriteFile(conf, fmt.Appendf(nil, "listen: %q\njetstream {store_dir: %q, sync_interval: always}\n", address, dir), 0o600))
	site.Spawn(b, site.NATSServer(b), "-c", conf)
	var conn *nats.Conn
	require.Eventually(b, func() bool { conn, _ = nats.Connect(address); return conn != nil }, site.Patience, 10*time.Millisecond)
	b.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(site.Patience))
	require.NoError(b, err)
	stream, err := js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "BARE", Subjects: []string{"bare.>"}})
	require.NoError(b, err)
	return bare{b: b, js: js, stream: stream}
}

// chain gives a function that times 12 hops, each a synced publish that a consumer then receives.
func (s bare) chain() func() time.Duration {
	consumer, err := s.stream.OrderedConsumer(s.b.Context(), jetstream.OrderedConsumerConfig{})
	require.NoError(s.b, err)
	received := make(chan struct{}, 1)
	running, err := consumer.Consume(func(jetstream.Msg) { received <- struct{}{} })
	require.NoError(s.b, err)
	s.b.Cleanup(running.Stop)
	return func() time.Duration {
		start := time.Now()
		for range hops {
			_, err := s.js.Publish(s.b.Context(), "bare.chain", payload)
			require.NoError(s.b, err)
			<-received
		}
		return time.Since(start)
	}
}

// write times 12 compare-and-set writes to each of so many subjects, by 64 writers.
func (s bare) write(subjects int) time.Duration {
	var group errgroup.Group
	group.SetLimit(writers)
	start := time.Now()
	for n := range subjects {
		group.Go(func() error {
			var last uint64
			for range hops {
				ack, err := s.js.Publish(s.b.Context(), fmt.Sprint("bare.write.", n), payload, jetstream.WithExpectLastSequencePerSubject(last))
				if err != nil {
					return err
				}
				last = ack.Sequence
			}
			return nil
		})
	}
	require.NoError(s.b, group.Wait())
	return time.Since(start)
}

// readLastEvents times one consumer's read of the last message of each subject
// of Metalbus's own log. It decodes nothing.
func readLastEvents(b *testing.B, js jetstream.JetStream) time.Duration {
	start := time.Now()
	consumer, err := js.OrderedConsumer(b.Context(), eventlog.Stream, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{"metalbus.>"}, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy,
	})
	require.NoError(b, err)
	messages, err := consumer.Messages()
	require.NoError(b, err)
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextMaxWait(site.Patience))
		require.NoError(b, err)
		meta, err := msg.Metadata()
		require.NoError(b, err)
		if meta.NumPending == 0 {
			return time.Since(start)
		}
	}
}
