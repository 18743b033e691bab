package fabrictest

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// flow is a TCP connection that stays open, seen from both ends.
type flow struct {
	w         *rackWorld
	path      path
	near, far net.Conn
}

// open connects along a path, on a port where no service listens.
func (w *rackWorld) open(p path) *flow {
	w.Helper()
	listener, err := w.rack.Listen(p.to, "tcp", fmt.Sprint(":", p.address.Port()))
	require.NoError(w, err)
	defer listener.Close()
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { listener.Close() })()

	f := &flow{w: w, path: p}
	// The kernel waits only three seconds for an answer to ARP.
	require.EventuallyWithT(w, func(t *assert.CollectT) {
		near, err := w.rack.Dial(ctx, p.from, "tcp", p.address.String())
		require.NoError(t, err)
		f.near = near
	}, patience, poll, "connect %s", p)
	w.Cleanup(func() { f.near.Close() })
	f.far, err = listener.Accept()
	require.NoError(w, err, "accept %s", p)
	w.Cleanup(func() { f.far.Close() })
	f.carries()
	return f
}

func pass(from, to net.Conn, size int, limit time.Duration) error {
	if _, err := from.Write(make([]byte, size)); err != nil {
		return err
	}
	if err := to.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	_, err := io.ReadFull(to, make([]byte, size))
	return err
}

// carries requires that full-sized packets pass both ways.
func (f *flow) carries() {
	f.w.Helper()
	require.NoError(f.w, pass(f.near, f.far, 8000, patience), "the connection %s", f.path)
	require.NoError(f.w, pass(f.far, f.near, 8000, patience), "replies on the connection %s", f.path)
}

// isCut requires that nothing passes either way. Replies go first: a firewall
// that has forgotten the connection could take one for the start of a new one.
func (f *flow) isCut() {
	f.w.Helper()
	if f.w.kit.KeepsFlows {
		// Such a connection stops only at the next packet of the side that opened it.
		stopped := func() bool { return pass(f.near, f.far, 1, window) != nil }
		require.Eventually(f.w, stopped, patience, poll, "the connection %s still carries data", f.path)
	}
	assert.Error(f.w, pass(f.far, f.near, 1, window), "replies still pass on the connection %s", f.path)
	assert.Error(f.w, pass(f.near, f.far, 1, window), "the connection %s still carries data", f.path)
}

// withoutLoss bounces one datagram at a time along a path while during runs,
// and requires that none is lost.
func (w *rackWorld) withoutLoss(p path, during func()) {
	w.Helper()
	w.reaches(p)
	conn, err := w.rack.Dial(w.Context(), p.from, "udp", p.address.String())
	require.NoError(w, err)
	defer conn.Close()
	ctx, done := context.WithCancel(w.Context())
	defer done()
	lost := make(chan error, 1)
	go func() {
		var err error
		for sent := 0; err == nil && ctx.Err() == nil && sent < 1_000_000; sent++ {
			err = pass(conn, conn, tokenLength, patience)
		}
		lost <- err
	}()
	during()
	done()
	assert.NoError(w, <-lost, "a datagram %s was lost", p)
}
