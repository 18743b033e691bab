package bus_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStreamComesBackAfterAKillBetweenTwoOfItsFiles(t *testing.T) {
	for name, kill := range map[string]func(stream string) error{
		"before the first checksum": func(stream string) error { return os.Remove(stream + "/meta.sum") },
		"before a new checksum":     func(stream string) error { return os.WriteFile(stream+"/meta.sum", []byte("0123456789abcdef"), 0o600) },
		"before a block's key":      func(stream string) error { return os.WriteFile(stream+"/msgs/2.blk", nil, 0o600) },
		"before a consumer's end":   func(stream string) error { return os.Remove(stream + "/obs/C/meta.sum") },
	} {
		t.Run(name, func(t *testing.T) {
			c := embeddedConfig(t)
			b, _ := open(t, c)
			consumer := jetstream.ConsumerConfig{Durable: "C"}
			_, err := createStream(t, b, jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}}).CreateConsumer(t.Context(), consumer)
			require.NoError(t, err)
			_, err = b.JS.Publish(t.Context(), "s", []byte("first"))
			require.NoError(t, err)
			b.Close()
			found, err := fs.Glob(os.DirFS(c.StoreDir), "jetstream/*/streams/S")
			require.NoError(t, err)
			require.Len(t, found, 1)
			dir := filepath.Join(c.StoreDir, found[0])
			require.NoError(t, os.Remove(dir+"/msgs/index.db"), "only a clean stop writes it at once")
			require.NoError(t, kill(dir))

			b, _ = open(t, c)
			ack, err := b.JS.Publish(t.Context(), "s", []byte("second"))
			require.NoError(t, err)
			assert.EqualValues(t, 2, ack.Sequence)
			_, err = b.JS.CreateConsumer(t.Context(), "S", consumer)
			require.NoError(t, err)
			assert.FileExists(t, dir+"/obs/C/meta.sum")
		})
	}
}
