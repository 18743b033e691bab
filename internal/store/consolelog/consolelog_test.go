package consolelog

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

func TestOnlyTheNewestOutputIsKeptHoweverItArrives(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	store, err := Open(ctx, logtest.New(t).JS, 1)
	require.NoError(t, err)
	write := func(w *Writer, output []byte) {
		for len(output) > 0 {
			taken, err := w.Write(ctx, output, now)
			require.NoError(t, err)
			output = output[taken:]
		}
	}
	read := func(uid string) []byte {
		kept, err := store.Read(ctx, uid)
		require.NoError(t, err)
		return kept
	}
	for range 2 * blocks {
		write(store.Writer("slow"), []byte("k")) // as after a restart
	}
	assert.Len(t, read("slow"), 2*blocks)

	flood := append(bytes.Repeat([]byte("0123456789\n"), Bytes/10), "the end"...)
	write(store.Writer("fast"), flood)
	kept := read("fast")
	assert.InDelta(t, Bytes-blockBytes/2, len(kept), blockBytes/2)
	assert.True(t, bytes.HasSuffix(flood, kept))

	require.NoError(t, store.Remove(ctx, "fast"))
	assert.Empty(t, read("fast"))

	// A block that was written on and on would never expire.
	now = now.Add(blockAge)
	write(store.Writer("slow"), []byte("later"))
	all, err := store.blocksOf(ctx, "slow")
	require.NoError(t, err)
	require.Len(t, all, 2)
	status, err := store.kv.Status(ctx)
	require.NoError(t, err)
	assert.Equal(t, 30*24*time.Hour, status.TTL()+blockAge)
}
