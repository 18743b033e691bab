package site

import (
	"context"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/test/invariants"
)

const claimPrefix = "metalbus.internal.claim."

// Gather reads the log, and then the secret store, the back end and the rack at simURL.
func Gather(t testing.TB, js jetstream.JetStream, c *config.Config, simURL string) invariants.Evidence {
	t.Helper()
	return gather(t, js, c, simURL, func() {})
}

// GatherIdle is Gather for an installation that has nothing left to do, and so
// must write no event while watch runs.
func GatherIdle(t testing.TB, js jetstream.JetStream, c *config.Config, simURL string, watch func()) invariants.Evidence {
	t.Helper()
	e := gather(t, js, c, simURL, watch)
	e.Idle = true
	return e
}

func gather(t testing.TB, js jetstream.JetStream, c *config.Config, simURL string, watch func()) (e invariants.Evidence) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	e.Remediation = c.Remediation
	for _, m := range c.NetworkManagers {
		if m.Driver.Driver == "simnet" {
			e.Manager = m.Name
		}
	}
	var read uint64
	e.Events, e.Claims, read = readLog(ctx, t, js, 0)
	watch()

	info, err := quorum.Info(ctx, js, "METALBUS_SECRETS", jetstream.WithSubjectFilter("metalbus.secrets.*.*.*"))
	require.NoError(t, err)
	for subject := range info.State.Subjects {
		e.SecretUsers = append(e.SecretUsers, strings.Split(subject, ".")[3])
	}

	hosts, err := drivers.Backend(c.Backend, zap.NewNop())
	require.NoError(t, err)
	e.UnprovenWipes = hosts.AcceptsUnprovenWipe()
	e.Hosts, err = hosts.List(ctx)
	require.NoError(t, err)
	rack := control.NewClient(simURL)
	e.Journal, err = control.Journal.Do(ctx, rack, control.None{})
	require.NoError(t, err)
	e.Fabric, err = control.Audit.Do(ctx, rack, control.None{})
	require.NoError(t, err)
	e.Later, _, _ = readLog(ctx, t, js, read)
	return e
}

// readLog returns what the log now holds after a sequence, and where that ends.
func readLog(ctx context.Context, t testing.TB, js jetstream.JetStream, after uint64) (events [][]byte, claims []invariants.Record, last uint64) {
	stream, err := js.Stream(ctx, eventlog.Stream)
	require.NoError(t, err)
	if stream.CachedInfo().State.LastSeq <= after {
		return nil, nil, after
	}
	// With no filter there is always a message to end on.
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1})
	require.NoError(t, err)
	messages, err := consumer.Messages()
	require.NoError(t, err)
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		require.NoError(t, err)
		if strings.HasPrefix(msg.Subject(), "metalbus.events.") {
			events = append(events, msg.Data())
		} else if strings.HasPrefix(msg.Subject(), claimPrefix) {
			claims = append(claims, invariants.Record{Subject: msg.Subject(), Data: msg.Data()})
		}
		meta, err := msg.Metadata()
		require.NoError(t, err)
		// In a cluster the consumer may be on a copy that is behind.
		if info := stream.CachedInfo(); meta.NumPending == 0 && (info.Config.Replicas == 1 || meta.Sequence.Stream >= info.State.LastSeq) {
			return events, claims, meta.Sequence.Stream
		}
	}
}
