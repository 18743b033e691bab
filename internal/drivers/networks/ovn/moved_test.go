//go:build real && linux

package ovn_test

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn/ovntest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

// sourceOf sends a datagram, and gives the source that it arrives with, if it does.
func sourceOf(from, to net.PacketConn, address netip.AddrPort) netip.AddrPort {
	_, _ = from.WriteTo([]byte{1}, net.UDPAddrFromAddrPort(address))
	_ = to.SetReadDeadline(time.Now().Add(time.Second))
	if _, source, err := to.ReadFrom(make([]byte, 1)); err == nil {
		return netip.MustParseAddrPort(source.String())
	}
	return netip.AddrPort{}
}

func TestAnAddressThatMovesInItsNetworkIsLostToItsOldHoldersConnections(t *testing.T) {
	b := newBed(t, ovntest.Gateway1)
	s := b.subnet(0)
	old, next := second(s), second(s, everything...)
	next.Address = next.Address.Next()
	b.boot(h1, old)
	b.boot(h2, next)
	moving := fabric.Translation{ID: uuid.NewString(), Network: b.network, External: external, Target: old.Address}
	require.NoError(t, b.EnsureTranslation(t.Context(), moving))
	require.NoError(t, b.EnsureTranslation(t.Context(), fabric.Translation{ID: uuid.NewString(), Network: b.network, External: external.Next()}))
	listen := func(place, address string) net.PacketConn {
		conn, err := b.rack.ListenPacket(place, "udp4", address)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	peer, public := netip.MustParseAddrPort(cabling.OutsideAddress+":5000"), netip.AddrPortFrom(external, 4000)
	near, far := listen(h1, ":4000"), listen(cabling.Outside, peer.String())
	require.Eventually(t, func() bool { return sourceOf(near, far, peer) == public }, patience, poll)
	require.Equal(t, peer, sourceOf(far, near, public))

	moving.Target = next.Address
	require.NoError(t, b.EnsureTranslation(t.Context(), moving))
	b.DropCachedFlows()
	b.reaches(cabling.Outside, external)
	b.reaches(h1, external)
	assert.NotEqual(t, public, sourceOf(near, far, peer), "the old holder still sends from the address")
	assert.Zero(t, sourceOf(far, near, public), "the old holder still receives at the address")
}
