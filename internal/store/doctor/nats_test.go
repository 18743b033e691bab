package doctor

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/store/eventlog"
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

func TestServerThatFillsUpOrCannotWriteIsAFinding(t *testing.T) {
	assert.Empty(t, judgeServers([]bus.Server{{SyncAlways: true, Used: 70, Limit: 100}}, 1))
	found := append(judgeServers([]bus.Server{{SyncAlways: true, Used: 80, Limit: 100}}, 1), judgeComplaints(map[string]string{
		"a": "JetStream stream 'A > S' write error: no space left on device", "b": "JetStream stream 'A > S' is not current",
	})...)
	if assert.Len(t, found, 2) {
		assert.Equal(t, []string{"DiskFilling", "StreamBroken"}, []string{found[0].Reason, found[1].Reason})
	}
}

func TestCertificateIsAFindingInItsLastMonthOrQuarter(t *testing.T) {
	const day = 24 * time.Hour
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for _, c := range []struct {
		life, left time.Duration
		want       events.Severity
	}{
		{365 * day, 31 * day, ""}, {365 * day, 29 * day, warning}, {365 * day, 7 * day, critical}, {365 * day, -day, critical},
		{8 * day, 3 * day, ""}, {8 * day, day, warning},
	} {
		end := time.Now().Add(c.left)
		der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{NotBefore: end.Add(-c.life), NotAfter: end}, &x509.Certificate{}, key.Public(), key)
		require.NoError(t, err)
		settings := config.Default()
		settings.API.HTTP.TLSCertFile = filepath.Join(t.TempDir(), "server.pem")
		require.NoError(t, os.WriteFile(settings.API.HTTP.TLSCertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
		var got events.Severity
		for _, f := range certificates(settings, nil) {
			got += f.Severity
		}
		assert.Equal(t, c.want, got, "%+v", c)
	}
}

func TestServerThatIsAwayOrDoesNotSyncIsAFinding(t *testing.T) {
	found := judgeServers([]bus.Server{{Name: "a", SyncAlways: true}, {Name: "b"}}, 3)
	if assert.Len(t, found, 2) {
		assert.Equal(t, "2 of its 3 servers answer", found[0].Problem)
		assert.Equal(t, "NATS server b", found[1].Subject)
	}
}
