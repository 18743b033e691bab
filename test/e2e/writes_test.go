package e2e

import (
	"encoding/json"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// A wait that lasts is reported, and on a loaded machine any may. So the instance's
// mere progress counts only while no wait can have lasted. All else always counts,
// but for records that go by the clock, such as the census.
func TestOneInstanceCostsAtMostFourteenWrites(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	s.Up(site.Instance("first"))
	site.AwaitAll(s.Admin, func(all map[string]*api.Host) bool {
		return site.Count(all, func(h *api.Host) bool {
			return h.Status.IsTrue(api.ConditionWired) && h.Status.IsTrue(api.ConditionHealthy)
		}) == 2
	})
	web := s.Up(site.Instance("web"))

	consumer, err := s.Daemon.Bus.JS.OrderedConsumer(s.Ctx(), eventlog.Stream, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{"metalbus.events.>", "metalbus.internal.claim.>", "metalbus.internal.lease.>"},
	})
	require.NoError(t, err)
	messages, err := consumer.Messages()
	require.NoError(t, err)
	defer messages.Stop()
	var writes, reports []string
	for done := false; !done; {
		msg, err := messages.Next(jetstream.NextContext(s.Ctx()))
		require.NoError(t, err)
		var event events.Event
		write, own := msg.Subject(), strings.HasSuffix(msg.Subject(), ".instance.web")
		if strings.HasPrefix(write, "metalbus.events.") {
			require.NoError(t, json.Unmarshal(msg.Data(), &event))
			write = path.Base(event.Source) + ": " + event.Subject + " " + string(event.What())
		}
		switch {
		case !own && writes == nil:
		case own && event.What() == events.Progressed && event.Time.Sub(web.Metadata.CreatedAt) >= reconcile.Briefly-time.Millisecond:
			reports = append(reports, write)
		default:
			writes, done = append(writes, write), own && event.What() == events.Ready
		}
	}
	t.Logf("%d writes, beside %d that came late %q:\n%s", len(writes), len(reports), reports, strings.Join(writes, "\n"))
	assert.LessOrEqual(t, len(writes), 14)
}
