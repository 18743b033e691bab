//go:build real && linux

package linux

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

// These tests add to the conformance suite what is particular to this driver.

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

const (
	patience = time.Minute
	poll     = 10 * time.Millisecond
	// inNetwork is the place of the bed's network, for commands.
	inNetwork = ""
)

var allTraffic = fabric.Rule{Protocol: "all", Peer: cidr("0.0.0.0/0")}

// bed is a rack of two hosts with a running driver.
type bed struct {
	*testing.T
	*Driver
	rack   *cabling.Rack
	subnet fabric.Subnet
	stop   func()
}

func newBed(t *testing.T, kind cabling.Switch) *bed {
	t.Parallel()
	dir, err := os.MkdirTemp("", "gateway") // short, for the sockets
	require.NoError(t, err)
	rack, err := cabling.Build(t.Context(), cabling.Options{Dir: dir, Hosts: cabling.Hosts(2, 2), Switch: kind})
	require.NoError(t, err)
	b := &bed{T: t, rack: rack, stop: func() {}, subnet: portOn("10.0.0.0/16", "10.0.0.0/24", true).Untagged().Subnet}
	b.subnet.DHCP, b.subnet.Segment = true, cabling.FirstTenantVLAN
	t.Cleanup(func() {
		b.stop()
		assert.NoError(t, rack.Close())
		assert.NoError(t, os.RemoveAll(dir))
	})
	b.restart(func(*Settings) {})
	return b
}

func (b *bed) restart(adjust func(*Settings)) {
	b.stop()
	var settings Settings
	require.NoError(b, json.Unmarshal(b.rack.ManagerSettings(), &settings))
	adjust(&settings)
	var err error
	b.Driver, err = New(settings, zap.NewNop())
	require.NoError(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	b.Cleanup(cancel)
	wait, err := b.Start(ctx, func(context.Context, fabric.Lease) error { return nil })
	require.NoError(b, err)
	b.stop = func() {
		cancel()
		wait()
	}
}

// attached has host n's first port at 10.0.0.1n.
func (b *bed) attached(n int, ingress ...fabric.Rule) fabric.Wiring {
	host := b.rack.Hosts()[n-1]
	port := host.Ports[0]
	return fabric.Wiring{Handover: api.Handover{Host: host.Name, Epoch: 1}, HostID: host.Name, Links: []fabric.Link{{
		Interface:   api.Interface{Name: port.Name, MAC: port.MAC, SwitchName: cabling.SwitchName, SwitchPort: port.SwitchPort},
		Attachments: []fabric.Attachment{{Subnet: b.subnet, Address: ip(fmt.Sprint("10.0.0.1", n)), Primary: true, Ingress: ingress}},
	}}}
}

func (b *bed) wire(w fabric.Wiring) error { return b.Wire(b.Context(), w) }

func (b *bed) boot(w fabric.Wiring) {
	b.Helper()
	require.NoError(b, b.wire(w))
	require.NoError(b, b.rack.PowerOn(w.Host, nil))
	require.Eventually(b, func() bool { return strings.Contains(b.run(w.Host, "ip route"), "default") }, patience, poll)
}

func (b *bed) forward(id, external, target string) error {
	t := fabric.Translation{ID: id, Network: b.subnet.Network, External: ip(external)}
	t.Target, _ = netip.ParseAddr(target)
	return b.EnsureTranslation(b.Context(), t)
}

// run runs a shell command in a place of the rack.
func (b *bed) run(place, script string) string {
	b.Helper()
	path := b.rack.Path(place)
	if place == inNetwork {
		path = b.dir.Path(ownNamespaces + b.subnet.Network.ID)
	}
	ns, err := netns.OpenPath(path)
	require.NoError(b, err)
	defer ns.Close()
	out, err := netns.In(ns, exec.Command("sh", "-ec", script).CombinedOutput)
	require.NoError(b, err, "%s: %s", script, out)
	return string(out)
}

func (b *bed) vsctl(place, args string) string {
	b.Helper()
	out, err := b.rack.Vsctl(b.Context(), place, strings.Fields(args)...)
	require.NoError(b, err)
	return strings.TrimSpace(out)
}

func (b *bed) snapshot() []string {
	facts, err := b.rack.Snapshot(b.Context())
	require.NoError(b, err)
	return facts
}

// echoes requires that a datagram of the size gets to port 7 and back, and
// returns its source as it arrived.
func (b *bed) echoes(from, to, address string, size int) (source string) {
	b.Helper()
	server, err := b.rack.ListenPacket(to, "udp", ":7")
	require.NoError(b, err)
	defer server.Close()
	sent, got := bytes.Repeat([]byte("x"), size), make([]byte, size+1)
	pass := func(t require.TestingT, from, to net.PacketConn, address net.Addr) net.Addr {
		_, err := from.WriteTo(sent, address)
		require.NoError(t, err)
		require.NoError(t, to.SetReadDeadline(time.Now().Add(2*time.Second)))
		n, source, err := to.ReadFrom(got)
		require.NoError(t, err)
		require.Equal(t, size, n)
		return source
	}
	client, err := b.rack.ListenPacket(from, "udp", ":0")
	require.NoError(b, err)
	defer client.Close()
	require.EventuallyWithT(b, func(t *assert.CollectT) {
		peer := pass(t, client, server, &net.UDPAddr{IP: net.ParseIP(address), Port: 7})
		pass(t, server, client, peer)
		source = peer.(*net.UDPAddr).IP.String()
	}, patience, poll, "from %s to %s at %s", from, to, address)
	return source
}
