//go:build real && linux

package ovn_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend/guestnet"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn/ovntest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// patience bounds what must happen, and is never what is tested.
	patience = time.Minute
	poll     = 50 * time.Millisecond
	h1, h2   = "host-1", "host-2"
)

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

var everything = []fabric.Rule{{Protocol: "all", Peer: netip.MustParsePrefix("0.0.0.0/0")}, {Protocol: "all", Peer: netip.MustParsePrefix("::/0")}}

// bed is a rack of two hosts with real OVN, and a network that is yet to be built.
type bed struct {
	*testing.T
	*ovntest.Site
	*ovn.Driver
	rack    *cabling.Rack
	network fabric.Network
}

func newBed(t *testing.T, chassis ...string) *bed {
	t.Parallel()
	rack, err := cabling.Build(t.Context(), cabling.Options{Dir: t.TempDir(), Hosts: cabling.Hosts(2, 1), Switch: cabling.OVS})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rack.Close()) })
	b := &bed{T: t, Site: ovntest.Start(t, rack, chassis...), rack: rack, network: fabric.Network{
		ID: uuid.NewString(), CIDR: netip.MustParsePrefix("10.0.0.0/16"), CIDR6: netip.MustParsePrefix("fd00:1::/56"),
	}}
	b.restart()
	return b
}

// restart makes a manager from the site's settings as they are now.
func (b *bed) restart() {
	var err error
	b.Driver, err = ovn.New(b.Settings, zap.NewNop())
	require.NoError(b, err)
}

// subnet builds the network and its subnet 10.0.n.0/24.
func (b *bed) subnet(n int) fabric.Subnet {
	cidr := netip.MustParsePrefix(fmt.Sprintf("10.0.%d.0/24", n))
	six := b.network.CIDR6.Addr().As16()
	six[7] = byte(n)
	s := fabric.Subnet{
		ID: uuid.NewString(), Network: b.network, CIDR: cidr, CIDR6: netip.PrefixFrom(netip.AddrFrom16(six), 64),
		Gateway: cidr.Addr().Next(), DHCP: true, Segment: cabling.FirstTenantVLAN + n,
	}
	require.NoError(b, b.EnsureNetwork(b.Context(), b.network))
	require.NoError(b, b.EnsureSubnet(b.Context(), s))
	return s
}

// second is the subnet's address after its gateway's.
func second(s fabric.Subnet, ingress ...fabric.Rule) fabric.Attachment {
	return fabric.Attachment{Subnet: s, Address: s.Gateway.Next(), Primary: true, Ingress: ingress}
}

func (b *bed) wiring(host string, attachments ...fabric.Attachment) fabric.Wiring {
	w := fabric.Wiring{Handover: api.Handover{Host: host, Epoch: 1}, HostID: host}
	for _, h := range b.rack.Hosts() {
		if port := h.Ports[0]; h.Name == host {
			w.Links = []fabric.Link{{
				Interface:   api.Interface{Name: port.Name, MAC: port.MAC, SwitchName: cabling.SwitchName, SwitchPort: port.SwitchPort},
				Attachments: attachments,
			}}
		}
	}
	return w
}

// boot wires a host, and has it echo datagrams on port 7.
func (b *bed) boot(host string, a fabric.Attachment) {
	w, s := b.wiring(host, a), a.Subnet
	require.NoError(b, b.Wire(b.Context(), w))
	data, err := guestnet.NetworkData([]guestnet.Attachment{{
		MAC: w.Links[0].MAC, SubnetID: s.ID, Primary: true, DHCP: true,
		IPv4: guestnet.Addressing{Address: a.Address, Gateway: s.Gateway, Subnet: s.CIDR, Network: s.Network.CIDR},
		IPv6: guestnet.Addressing{Address: a.Address6(), Gateway: s.Gateway6(), Subnet: s.CIDR6, Network: s.Network.CIDR6},
	}})
	require.NoError(b, err)
	require.NoError(b, b.rack.PowerOn(host, data))
	b.echo(host, "")
}

func (b *bed) echo(place, address string) {
	conn, err := b.rack.ListenPacket(place, "udp", address+":7")
	require.NoError(b, err)
	b.Cleanup(func() { conn.Close() })
	go func() {
		buffer := make([]byte, 1)
		for n, from, err := conn.ReadFrom(buffer); err == nil; n, from, err = conn.ReadFrom(buffer) {
			_, _ = conn.WriteTo(buffer[:n], from)
		}
	}()
}

// ping sends one datagram to an echo.
func (b *bed) ping(from string, to netip.Addr) error {
	conn, err := b.rack.Dial(b.Context(), from, "udp", netip.AddrPortFrom(to, 7).String())
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write([]byte{1}); err != nil {
		return err
	}
	if err := conn.SetReadDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1))
	return err
}

func (b *bed) reaches(from string, to netip.Addr) {
	b.Helper()
	require.EventuallyWithT(b, func(t *assert.CollectT) { assert.NoError(t, b.ping(from, to)) }, patience, poll, "from %s to %s", from, to)
}

// briefly is for a call that cannot end.
func (b *bed) briefly() context.Context {
	ctx, cancel := context.WithTimeout(b.Context(), 5*time.Second)
	b.Cleanup(cancel)
	return ctx
}
