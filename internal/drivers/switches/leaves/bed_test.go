//go:build real && linux

package leaves

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

const patience, poll = time.Minute, 10 * time.Millisecond

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// bed is real Open vSwitch. Host 1 is under test, and host 2 has a port in each of the
// VLANs 100, 101 and 102.
type bed struct {
	*testing.T
	*Leaves
	rack *cabling.Rack
	dir  string
	// in has host 2's ports by their VLANs.
	in map[int]*wire
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	dir, err := os.MkdirTemp("", "leaves") // short, for the sockets
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	rack, err := cabling.Build(t.Context(), cabling.Options{Dir: dir, Hosts: cabling.Hosts(2, 3), Switch: cabling.OVS})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rack.Close()) })
	require.NoError(t, rack.PowerOnBare("host-1"))
	require.NoError(t, rack.PowerOnBare("host-2"))
	b := &bed{T: t, rack: rack, dir: dir, in: map[int]*wire{}}
	b.use(Switch{OVS: &ovs.Settings{OVSDB: rack.OVSDB(cabling.SwitchPlace), Bridge: "rack", Uplinks: []string{"trunk"}}})
	b.wire("host-2", port("h2p0", untagged(100)), port("h2p1", untagged(101)), port("h2p2", untagged(102)))
	for i := range 3 {
		b.in[100+i] = b.watch("host-2", fmt.Sprint("eth", i))
	}
	return b
}

func (b *bed) use(s Switch) {
	s.Name, s.Isolation.VLAN = cabling.SwitchName, cabling.ParkingVLAN
	var err error
	b.Leaves, err = New(Settings{VLANs: fabric.VLANRange{First: 100, Last: 199}, ProvisioningVLAN: cabling.ProvisioningVLAN, Switches: []Switch{s}}, fabric.Accept{}, gatewayMAC)
	require.NoError(b, err)
}

func port(name string, on ...fabric.Attachment) fabric.Link {
	return fabric.Link{Interface: cable(cabling.SwitchName, name), Attachments: on}
}

func provisioning(name string) fabric.Link {
	return fabric.Link{Interface: cable(cabling.SwitchName, name), OnProvisioning: true}
}

func bond(mode api.BondMode, first, second string, on ...fabric.Attachment) fabric.Link {
	link := port(first, on...)
	link.Bonding, link.Others = mode, []api.Interface{cable(cabling.SwitchName, second)}
	return link
}

func (b *bed) tryWire(host string, links ...fabric.Link) error {
	w := fabric.Wiring{HostID: host, Links: links}
	require.NoError(b, b.Check(w))
	if err := b.Leave(b.Context(), w); err != nil {
		return err
	}
	return errors.Join(b.Join(b.Context(), w), b.rack.DropCachedFlows(b.Context()))
}

func (b *bed) wire(host string, links ...fabric.Link) {
	b.Helper()
	require.NoError(b, b.tryWire(host, links...))
}

func (b *bed) vsctl(args string) string {
	b.Helper()
	out, err := b.rack.Vsctl(b.Context(), cabling.SwitchPlace, strings.Fields(args)...)
	require.NoError(b, err)
	return strings.TrimSpace(out)
}

// onSwitch runs a script in the switch's namespace, where Open vSwitch's programs find its daemons.
func (b *bed) onSwitch(script string) string {
	b.Helper()
	var out bytes.Buffer
	cmd := exec.CommandContext(b.Context(), "sh", "-ec", "PATH=$PATH:/usr/sbin; export OVS_RUNDIR="+b.dir+"/ovs-switch; "+script)
	cmd.Stdout, cmd.Stderr = &out, &out
	require.NoError(b, b.rack.Start(cabling.SwitchPlace, cmd))
	require.NoError(b, cmd.Wait(), "%s: %s", script, &out)
	return out.String()
}

// state is all that is set on the switch.
func (b *bed) state() []string {
	return slices.Sorted(strings.Lines(b.onSwitch(`
		ovs-vsctl -f csv --columns=name,tag,trunks,vlan_mode,protected,lacp,bond_mode,other_config,external_ids list Port
		ovs-ofctl dump-flows --no-stats rack; ovs-ofctl get-frags rack`)))
}

// wire is a link whose frames are recorded.
type wire struct {
	b   *bed
	tap *cabling.Tap

	mu   sync.Mutex
	seen []byte
}

func (b *bed) watch(place, link string) *wire {
	tap, err := b.rack.Tap(place, link)
	require.NoError(b, err)
	b.Cleanup(func() { tap.Close() })
	w := &wire{b: b, tap: tap}
	go func() {
		for data, err := tap.Next(time.Time{}); err == nil; data, err = tap.Next(time.Time{}) {
			w.mu.Lock()
			w.seen = append(w.seen, data...)
			w.mu.Unlock()
		}
	}()
	return w
}

func (w *wire) saw(token []byte) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return bytes.Contains(w.seen, token)
}

// send returns the token with which it has ended the frame.
func (w *wire) send(f frame) []byte {
	token := []byte(uuid.NewString())
	require.NoError(w.b, w.tap.Send(slices.Concat(f, token)))
	return token
}

// delivers requires that a frame gets to another wire.
func (w *wire) delivers(f frame, to *wire) {
	w.b.Helper()
	var tokens [][]byte
	require.Eventually(w.b, func() bool {
		tokens = append(tokens, w.send(f))
		return slices.ContainsFunc(tokens, to.saw)
	}, patience, poll, "the frame never arrived: %x", f)
}

// drops requires that none of the frames gets to host 2. The switch keeps the order of
// frames, so they have been dealt with once open, a later one, has arrived.
func (w *wire) drops(frames map[string]frame, open frame, to *wire) {
	w.b.Helper()
	w.delivers(open, to)
	tokens := map[string][]byte{}
	for name, f := range frames {
		tokens[name] = w.send(f)
	}
	w.delivers(open, to)
	trunk := w.b.watch(cabling.Gateway, "trunk")
	for vlan, neighbour := range w.b.in {
		trunk.delivers(plain.tagged(vlan), neighbour)
		for name, token := range tokens {
			assert.False(w.b, neighbour.saw(token), "%s got into VLAN %d", name, vlan)
		}
	}
}
