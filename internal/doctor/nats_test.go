package doctor

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/eventlog"
)

func TestEachUnsafeSettingOfTheLogIsOneFinding(t *testing.T) {
	safe := func() *jetstream.StreamInfo {
		return &jetstream.StreamInfo{Config: jetstream.StreamConfig{Name: eventlog.Stream, Replicas: 3, Discard: jetstream.DiscardNew, MaxBytes: 100}}
	}
	assert.Empty(t, judgeStream(safe(), 3))
	for advice, change := range map[string]func(*jetstream.StreamInfo){
		"restore it":        func(i *jetstream.StreamInfo) { i.Config.Storage = jetstream.MemoryStorage },
		"--replicas 3":      func(i *jetstream.StreamInfo) { i.Config.Replicas = 1 },
		"--discard new":     func(i *jetstream.StreamInfo) { i.Config.Discard = jetstream.DiscardOld },
		"--max-age 0":       func(i *jetstream.StreamInfo) { i.Config.MaxAge = time.Hour },
		"--no-allow-direct": func(i *jetstream.StreamInfo) { i.Config.AllowDirect = true },
		"nats.maxBytes":     func(i *jetstream.StreamInfo) { i.State.Bytes = 81 },
		"start that server": func(i *jetstream.StreamInfo) {
			i.Cluster = &jetstream.ClusterInfo{Replicas: []*jetstream.PeerInfo{{Offline: true}}}
		},
	} {
		info := safe()
		change(info)
		if found := judgeStream(info, 3); assert.Len(t, found, 1, advice) {
			assert.Contains(t, found[0].Advice, advice)
		}
	}
}

func TestServerThatIsAwayOrDoesNotSyncIsAFinding(t *testing.T) {
	found := judgeServers([]bus.Server{{Name: "a", SyncAlways: true}, {Name: "b"}}, 3)
	if assert.Len(t, found, 2) {
		assert.Equal(t, "2 of its 3 servers answer", found[0].Problem)
		assert.Equal(t, "NATS server b", found[1].Subject)
	}
}
