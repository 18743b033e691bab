package bus_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/bus"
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

func TestFlippedBitCostsOnlyTheMessageThatItHits(t *testing.T) {
	const messages = 3
	c := embeddedConfig(t)
	b, _ := open(t, c)
	createStream(t, b, jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	for range messages {
		_, err := b.JS.Publish(t.Context(), "s", []byte("text"), jetstream.WithExpectStream("S"))
		require.NoError(t, err)
	}
	b.Close()
	found, err := fs.Glob(os.DirFS(c.StoreDir), "jetstream/*/streams/S/msgs/1.blk")
	require.NoError(t, err)
	block := filepath.Join(c.StoreDir, found[0])
	whole, err := os.ReadFile(block)
	require.NoError(t, err)

	// These are in the length, the sequence, the subject's length, the subject, the headers' length, the headers and the checksum.
	size := len(whole) / messages
	for _, at := range []int{0, 2, 4, 20, 22, 23, 30, size - 1} {
		damaged := slices.Clone(whole)
		damaged[size+at] ^= 1
		require.NoError(t, os.WriteFile(block, damaged, 0o600))
		b, _ = open(t, c)
		problems, _, err := b.Damage()
		require.NoError(t, err)
		assert.Contains(t, problems, "the file 1.blk of the stream S is damaged", "byte %d", at)
		stream, err := b.JS.Stream(t.Context(), "S")
		require.NoError(t, err)
		for seq, kept := range []bool{true, false, true} {
			_, err := stream.GetMsg(t.Context(), uint64(seq+1))
			assert.Equal(t, kept, err == nil, "byte %d, message %d: %v", at, seq+1, err)
		}
		require.NoError(t, b.ForgetDamage())
		b.Close()
	}
}

func TestPurgedMessagesStayAwayThroughOneCrashAfterAnother(t *testing.T) {
	c := embeddedConfig(t)
	b, _ := open(t, c)
	stream := createStream(t, b, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.*"}, MaxMsgsPerSubject: 1000}) // as the log, so with blocks of 4 MiB
	publish := func(subject string, count int) {
		for range count {
			_, err := b.JS.Publish(t.Context(), subject, make([]byte, 100<<10))
			require.NoError(t, err)
		}
	}
	// Most of one block is purged before the next begins.
	publish("s.kept", 1)
	publish("s.purged", 36)
	require.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject("s.purged")))
	publish("s.kept", 20)

	for range 2 {
		b.Close()
		require.NoError(t, os.Remove(filepath.Join(c.StoreDir, "blocks.json")), "it tells of a clean stop")
		b, _ = open(t, c)
		stream, err := b.JS.Stream(t.Context(), "S")
		require.NoError(t, err)
		assert.EqualValues(t, 21, stream.CachedInfo().State.Msgs)
		assert.EqualValues(t, 57, stream.CachedInfo().State.LastSeq)
	}
	problems, _, err := b.Damage()
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestOlderBlockThatIsGoneOrShortIsNoticedAfterACrash(t *testing.T) {
	const requests, outcomes, inABlock = "METALBUS_REQUESTS_a", "METALBUS_OUTCOMES_a", 7
	remove := func(t *testing.T, block string) { require.NoError(t, os.Remove(block)) }
	cutAtARecord := func(t *testing.T, block string) {
		info, err := os.Stat(block)
		require.NoError(t, err)
		require.Zero(t, info.Size()%inABlock)
		require.NoError(t, os.Truncate(block, info.Size()/inABlock*4))
	}
	type trial struct {
		stream string
		taken  int
		block  string
		harm   func(*testing.T, string)
	}
	trials := []trial{
		{requests, 2, "1.blk", remove}, {requests, 2, "2.blk", remove}, {requests, 2, "1.blk", cutAtARecord},
		{outcomes, 0, "2.blk", remove}, {outcomes, 0, "1.blk", cutAtARecord},
	}
	for _, taken := range []int{0, inABlock - 1, inABlock, inABlock + 1, 2 * inABlock, 3 * inABlock} {
		trials = append(trials, trial{stream: requests, taken: taken})
	}
	for _, trial := range trials {
		t.Run(fmt.Sprint(trial.stream, " ", trial.taken, " ", trial.block), func(t *testing.T) {
			c := embeddedConfig(t)
			b, _ := open(t, c)
			createStream(t, b, jetstream.StreamConfig{Name: trial.stream, Subjects: []string{"s"}, MaxBytes: 120_000}) // gives the smallest blocks
			for range 3 * inABlock {
				_, err := b.JS.Publish(t.Context(), "s", make([]byte, 4400))
				require.NoError(t, err)
			}
			b.Close()
			// afterCrash leaves the inventory as a kill does, and starts again.
			afterCrash := func(b *bus.Bus, harm func()) (*bus.Bus, []string) {
				path := filepath.Join(c.StoreDir, "blocks.json")
				running, err := os.ReadFile(path)
				require.NoError(t, err)
				require.NoError(t, b.ForgetDamage())
				b.Close()
				require.NoError(t, os.WriteFile(path, running, 0o600))
				harm()
				b, _ = open(t, c)
				problems, _, err := b.Damage()
				require.NoError(t, err)
				return b, problems
			}
			b, _ = open(t, c)
			stream, err := b.JS.Stream(t.Context(), trial.stream)
			require.NoError(t, err)
			for seq := range trial.taken {
				require.NoError(t, stream.DeleteMsg(t.Context(), uint64(seq+1)))
			}
			b, problems := afterCrash(b, func() {
				if trial.harm != nil {
					found, err := fs.Glob(os.DirFS(c.StoreDir), "jetstream/*/streams/*/msgs/"+trial.block)
					require.NoError(t, err)
					trial.harm(t, filepath.Join(c.StoreDir, found[0]))
				}
			})
			assert.Equal(t, trial.harm != nil, len(problems) > 0, "%v", problems)
			_, problems = afterCrash(b, func() {})
			assert.Empty(t, problems, "a loss is reported once")
		})
	}
}

func TestDamagedInventoryIsNotTakenForALoss(t *testing.T) {
	c := embeddedConfig(t)
	b, _ := open(t, c)
	createStream(t, b, jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	b.Close()
	path := filepath.Join(c.StoreDir, "blocks.json")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(text), "1.blk")
	require.NoError(t, os.WriteFile(path, bytes.Replace(text, []byte("1.blk"), []byte("3.blk"), 1), 0o600))
	b, _ = open(t, c)
	problems, _, err := b.Damage()
	require.NoError(t, err)
	assert.Empty(t, problems)
}
