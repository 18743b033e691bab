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
	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/test/invariants"
)

// Gather reads the log, and then the vault, the back end and the rack at simURL.
func Gather(t testing.TB, js jetstream.JetStream, c *config.Config, simURL string) (e invariants.Evidence) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	e.Events = storedEvents(ctx, t, js)

	secrets, err := js.Stream(ctx, "METALBUS_SECRETS")
	require.NoError(t, err)
	info, err := secrets.Info(ctx, jetstream.WithSubjectFilter("metalbus.secrets.*.*.*"))
	require.NoError(t, err)
	for subject := range info.State.Subjects {
		e.SecretUsers = append(e.SecretUsers, strings.Split(subject, ".")[3])
	}

	hosts, err := drivers.Backend(c.Backend, zap.NewNop())
	require.NoError(t, err)
	e.Hosts, err = hosts.List(ctx)
	require.NoError(t, err)
	rack := control.NewClient(simURL)
	e.Journal, err = control.Journal.Do(ctx, rack, control.None{})
	require.NoError(t, err)
	e.Fabric, err = control.Audit.Do(ctx, rack, control.None{})
	require.NoError(t, err)
	return e
}

func storedEvents(ctx context.Context, t testing.TB, js jetstream.JetStream) (all [][]byte) {
	consumer, err := js.OrderedConsumer(ctx, eventlog.Stream, jetstream.OrderedConsumerConfig{FilterSubjects: []string{"metalbus.events.>"}})
	require.NoError(t, err)
	messages, err := consumer.Messages()
	require.NoError(t, err)
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		require.NoError(t, err)
		all = append(all, msg.Data())
		meta, err := msg.Metadata()
		require.NoError(t, err)
		if meta.NumPending == 0 {
			return all
		}
	}
}
