package eventlog_test

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestDeletedResourceIsNotKeptWholeInAnyView(t *testing.T) {
	bus := logtest.New(t)
	large := &api.Instance{Spec: api.InstanceSpec{SSHKeys: []string{strings.Repeat("k", 8000)}}}
	large.Metadata.Annotations = map[string]string{"a": strings.Repeat("x", 60_000)}
	uid := logtest.Create(t, bus.Log, "acme", "web", large).Metadata.UID
	logtest.Edit(t, bus.Log, "acme", "web", bury)
	for _, log := range []*eventlog.Log{bus.Log, bus.Open(t, eventlog.Options{})} {
		kept := log.Peek(web)
		assert.Less(t, len(kept.JSON), 1000)
		assert.True(t, resource.Deleted(kept.Object))
		assert.Equal(t, uid, kept.Object.Head().Metadata.UID)
		assert.Empty(t, kept.Object.Head().Metadata.Annotations)
		assert.Empty(t, kept.Object.(*api.Instance).Spec)
	}
	assert.Greater(t, len(bus.History(t, web)[1].Data), 68_000, "the event itself is whole")
}

func TestUsageAgreesWithWhatNATSStores(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	edit := func(times int) {
		for range times {
			require.NoError(t, raise(t.Context(), bus.Log))
		}
		require.NoError(t, bus.Log.Sync(t.Context()))
	}
	edit(500)
	usage := eventlog.FollowUsage(t.Context(), bus.Log, func(string, int64) {})
	require.NoError(t, usage.Load(t.Context()))
	edit(600) // past the depth of a history

	stream, err := bus.JS.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	live, history := usage.Of("acme")
	assert.InEpsilon(t, stream.CachedInfo().State.Bytes, live+history, 0.05)
	assert.InEpsilon(t, 999*live, history, 0.05)
}

func TestViewThatMissedATrimmedTombstoneDropsItsResource(t *testing.T) {
	bus := logtest.New(t)
	for _, name := range []string{"web", "buried", "live"} {
		logtest.Create(t, bus.Log, "acme", name, &api.Instance{})
	}
	logtest.Edit(t, bus.Log, "acme", "buried", bury)
	other := bus.Open(t, eventlog.Options{})
	// To a view that lagged, it is as if web had gone without a tombstone.
	stream, err := bus.JS.Stream(t.Context(), eventlog.Stream)
	require.NoError(t, err)
	require.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject(eventlog.Subject(web))))

	usage := eventlog.FollowUsage(t.Context(), bus.Log, func(string, int64) {})
	require.NoError(t, usage.Load(t.Context()))
	require.NoError(t, usage.Trim(t.Context(), "acme", 0))

	require.Eventually(t, func() bool { return len(other.Entries(api.KindOf(&api.Instance{}))) == 1 }, logtest.Patience, 5*time.Millisecond)
	_, exists := eventlog.Get[*api.Instance](other, "acme", "live")
	assert.True(t, exists)
}

func TestTrimGivesTheDiskBackAlsoAmongOthersEvents(t *testing.T) {
	const budget = 16 << 20
	bus := logtest.New(t)
	usage := eventlog.FollowUsage(t.Context(), bus.Log, func(string, int64) {})
	logtest.Create(t, bus.Log, "acme", "web", &api.Instance{})
	for n := range 1000 {
		logtest.Edit(t, bus.Log, "acme", "web", func(i *api.Instance) {
			i.Metadata.Annotations = map[string]string{"a": fmt.Sprint(n, strings.Repeat("x", 60_000))}
		})
		if n%20 == 0 {
			logtest.Create(t, bus.Log, "other", fmt.Sprint("i", n), &api.Instance{})
		}
		if _, history := usage.Of("acme"); history > budget {
			require.NoError(t, usage.Trim(t.Context(), "acme", budget-budget/8))
		}
	}
	var onDisk int64
	require.NoError(t, filepath.Walk(bus.Server.StoreDir(), func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			onDisk += file.Size()
		}
		return err
	}))
	// The files from before the first trim wait for the server.
	assert.Less(t, onDisk, int64(2*budget+8<<20), "of 60 MB that were written")
}

// lossy's consumers lose the first batch's tail, as when the server is slow with it.
type lossy struct{ jetstream.JetStream }

type lossyConsumer struct{ jetstream.Consumer }

func (l lossy) CreateConsumer(ctx context.Context, stream string, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	consumer, err := l.JetStream.CreateConsumer(ctx, stream, config)
	return lossyConsumer{consumer}, err
}

func (c lossyConsumer) FetchNoWait(batch int) (jetstream.MessageBatch, error) {
	first, err := c.Next()
	if err != nil {
		return nil, err
	}
	rest, err := c.Consumer.FetchNoWait(batch)
	if err != nil {
		return nil, err
	}
	for range rest.Messages() {
		continue
	}
	arrived := make(onlyBatch, 1)
	arrived <- first
	close(arrived)
	return arrived, nil
}

type onlyBatch chan jetstream.Msg

func (b onlyBatch) Messages() <-chan jetstream.Msg { return b }
func (onlyBatch) Error() error                     { return nil }

func TestSizesGoesOnAfterMessagesWereLostOnTheirWay(t *testing.T) {
	bus := logtest.New(t)
	for n := range 5 {
		logtest.Create(t, bus.Log, "acme", fmt.Sprint("i", n), &api.Instance{})
	}
	var names []string
	require.NoError(t, eventlog.Sizes(t.Context(), lossy{bus.JS}, eventlog.Stream, "metalbus.events.>", func(subject string, _ uint64, _ int64) {
		names = append(names, strings.TrimPrefix(subject, "metalbus.events.acme.instance."))
	}))
	assert.Equal(t, []string{"i0", "i1", "i2", "i3", "i4"}, names)
}
