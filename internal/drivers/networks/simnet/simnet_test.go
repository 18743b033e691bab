package simnet_test

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/simnet"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	network = fabric.Network{ID: "net", CIDR: netip.MustParsePrefix("10.0.0.0/16")}
	dynamic = subnet("dynamic", "10.0.0.0/24", true)
	static  = subnet("static", "10.0.1.0/24", false)
	nat     = fabric.Translation{ID: "nat", Network: network, External: netip.MustParseAddr("198.51.100.1")}
)

func subnet(id, cidr string, dhcp bool) fabric.Subnet {
	prefix := netip.MustParsePrefix(cidr)
	return fabric.Subnet{ID: id, Network: network, CIDR: prefix, Gateway: prefix.Addr().Next(), DHCP: dhcp}
}

type bed struct {
	*simnet.Driver
	t    *testing.T
	dir  string
	rack *sim.Rack
}

func newBed(t *testing.T) *bed {
	b := &bed{t: t, dir: t.TempDir()}
	b.startRack()
	require.NoError(t, b.EnsureNetwork(t.Context(), network))
	require.NoError(t, b.EnsureSubnet(t.Context(), dynamic))
	require.NoError(t, b.EnsureSubnet(t.Context(), static))
	return b
}

func (b *bed) startRack() {
	rack, err := sim.Start(b.t.Context(), sim.Options{Dir: b.dir, Hosts: 2, Instant: true})
	require.NoError(b.t, err)
	b.t.Cleanup(func() { require.NoError(b.t, rack.Close()) })
	b.rack = rack
	b.Driver, err = simnet.New(simnet.Settings{URL: rack.URL}, zap.NewNop())
	require.NoError(b.t, err)
}

func (b *bed) mac(host, port int) string { return b.rack.Machines()[host-1].Ports[port].MAC }

func on(s fabric.Subnet, address string) fabric.Link {
	return fabric.Link{Attachments: []fabric.Attachment{{Subnet: s, Address: netip.MustParseAddr(address)}}}
}

func (b *bed) wire(host int, epoch int64, ports ...fabric.Link) error {
	for i := range ports {
		ports[i].MAC = b.mac(host, i)
	}
	return b.Wire(b.t.Context(), fabric.Wiring{Handover: api.Handover{Host: "h", Epoch: epoch}, Links: ports})
}

func (b *bed) ask(host, kind, target string) {
	request, err := http.NewRequest(http.MethodPut, b.rack.URL+"/v1/nodes/"+b.rack.NodeID(host)+"/states/"+kind, strings.NewReader(`{"target": "`+target+`"}`))
	require.NoError(b.t, err)
	request.Close = true // a restarted rack has the same address
	response, err := http.DefaultClient.Do(request)
	require.NoError(b.t, err)
	defer response.Body.Close()
	require.Equal(b.t, http.StatusAccepted, response.StatusCode)
}

// run starts the driver. With accept, only the leases that it passes are taken.
func (b *bed) run(accept func(fabric.Lease) bool) (taken <-chan fabric.Lease, stop func()) {
	leases := make(chan fabric.Lease, 100)
	ctx, cancel := context.WithCancel(b.t.Context())
	wait, err := b.Start(ctx, func(_ context.Context, l fabric.Lease) error {
		if accept != nil && !accept(l) {
			return errors.New("the log is down")
		}
		leases <- l
		return nil
	})
	require.NoError(b.t, err)
	b.t.Cleanup(wait)
	return leases, func() { cancel(); wait() }
}

func (b *bed) lease(host, port int, address string, epoch int64) fabric.Lease {
	return fabric.Lease{MAC: b.mac(host, port), Address: address, Handover: api.Handover{Host: "h", Epoch: epoch}}
}

func TestOnlyARunningSystemTakesALeaseAndOnlyByDHCP(t *testing.T) {
	b := newBed(t)
	taken, _ := b.run(nil)
	require.NoError(t, b.wire(1, 1, on(static, "10.0.1.5"), on(dynamic, "10.0.0.5")))
	assert.Empty(t, b.rack.Machines()[0].Leases())
	b.ask("host-1", "power", "power on")
	assert.Equal(t, b.lease(1, 1, "10.0.0.5", 1), <-taken)
	assert.Len(t, b.rack.Machines()[0].Leases(), 1)

	journal := b.rack.Journal()
	boot := journal[len(journal)-1]
	assert.Equal(t, hardware.Boot, boot.Kind)
	assert.Equal(t, []hardware.Place{
		{Subnet: "static", Address: netip.MustParseAddr("10.0.1.5")}, {Subnet: "dynamic", Address: netip.MustParseAddr("10.0.0.5")}, {},
	}, boot.Places)
}

func TestHostThatIsAttachedWhileOnTakesALease(t *testing.T) {
	b := newBed(t)
	taken, _ := b.run(nil)
	b.ask("host-1", "power", "power on")
	require.NoError(t, b.wire(1, 7, on(dynamic, "10.0.0.5")))
	assert.Equal(t, b.lease(1, 0, "10.0.0.5", 7), <-taken)
}

func TestLeasesArriveAfterEitherSideRestarts(t *testing.T) {
	b := newBed(t)
	require.NoError(t, b.wire(1, 1, on(dynamic, "10.0.0.5")))
	require.NoError(t, b.wire(2, 1, on(dynamic, "10.0.0.6")))
	b.ask("host-1", "power", "power on")
	_, stop := b.run(func(fabric.Lease) bool { return false })
	stop()
	taken, _ := b.run(nil)
	assert.Equal(t, b.lease(1, 0, "10.0.0.5", 1), <-taken)

	url := b.rack.URL
	require.NoError(t, b.rack.Close())
	b.startRack()
	require.Equal(t, url, b.rack.URL)
	b.ask("host-2", "power", "power on")
	assert.ElementsMatch(t, []fabric.Lease{b.lease(1, 0, "10.0.0.5", 1), b.lease(2, 0, "10.0.0.6", 1)}, []fabric.Lease{<-taken, <-taken})
	assert.ErrorContains(t, b.RemoveSubnet(t.Context(), dynamic), "in use by 2 ports")
}

func TestRefusedLeaseIsOfferedAgainAndHoldsUpNoOther(t *testing.T) {
	b := newBed(t)
	var mended atomic.Bool
	taken, _ := b.run(func(l fabric.Lease) bool { return l.Address != "10.0.0.5" || mended.Load() })
	require.NoError(t, b.wire(1, 1, on(dynamic, "10.0.0.5")))
	require.NoError(t, b.wire(2, 1, on(dynamic, "10.0.0.6")))
	b.ask("host-1", "power", "power on")
	b.ask("host-2", "power", "power on")
	assert.Equal(t, "10.0.0.6", (<-taken).Address)
	mended.Store(true)
	assert.Equal(t, "10.0.0.5", (<-taken).Address)
}

func TestAgentNeedsTheProvisioningNetwork(t *testing.T) {
	b := newBed(t)
	require.NoError(t, b.wire(1, 1, fabric.Link{}))
	require.NoError(t, b.wire(2, 1, fabric.Link{OnProvisioning: true}))
	b.ask("host-1", "provision", "active")
	b.ask("host-2", "provision", "active")
	assert.Zero(t, b.rack.Machines()[0].Boots)
	assert.Equal(t, 1, b.rack.Machines()[1].Boots)
}

func TestRefusesWhatRealEquipmentWould(t *testing.T) {
	b, ctx := newBed(t), t.Context()
	require.NoError(t, b.wire(1, 1, on(dynamic, "10.0.0.5")))
	require.NoError(t, b.EnsureTranslation(ctx, nat))
	before := b.rack.Audit()
	orphan, rival := dynamic, nat
	orphan.ID, orphan.Network.ID, rival.ID = "orphan", "gone", "rival"
	for want, err := range map[string]error{
		"its network gone does not exist": b.EnsureSubnet(ctx, orphan),
		"lies outside":                    b.EnsureSubnet(ctx, subnet("far", "10.1.0.0/24", true)),
		"overlaps subnet dynamic":         b.EnsureSubnet(ctx, subnet("half", "10.0.0.0/25", true)),
		"in use by 1 ports":               b.RemoveSubnet(ctx, dynamic),
		"2 subnets and 1 translations":    b.RemoveNetwork(ctx, network.ID),
		"in use by translation nat":       b.EnsureTranslation(ctx, rival),
		"subnet orphan does not exist":    b.wire(2, 1, on(static, "10.0.1.9"), on(orphan, "10.0.0.9")),
		"another port has 10.0.0.5":       b.wire(2, 1, on(dynamic, "10.0.0.5")),
		"10.0.0.1 is no host address":     b.wire(2, 1, on(dynamic, "10.0.0.1")),
		"none has the MAC":                b.Wire(ctx, fabric.Wiring{Links: []fabric.Link{{Interface: api.Interface{MAC: "00:00:00:00:00:01"}}}}),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, before, b.rack.Audit())
}

func TestAuditListsWhatExistsUntilItIsRemoved(t *testing.T) {
	b, ctx := newBed(t), t.Context()
	for range 2 {
		require.NoError(t, errors.Join(b.EnsureSubnet(ctx, dynamic), b.wire(1, 1, on(dynamic, "10.0.0.5")), b.EnsureTranslation(ctx, nat)))
	}
	found, err := b.Audit(ctx)
	require.NoError(t, err)
	var stamps []string
	for _, s := range found {
		stamps = append(stamps, s.Kind+" "+s.ID)
	}
	assert.Equal(t, []string{"network net", "port dynamic", "subnet dynamic", "subnet static", "translation nat"}, stamps)
	assert.Equal(t, []fabric.Translation{nat}, b.rack.Translations())

	for range 2 {
		require.NoError(t, errors.Join(b.wire(1, 2, fabric.Link{}), b.RemoveTranslation(ctx, nat.ID),
			b.RemoveSubnet(ctx, dynamic), b.RemoveSubnet(ctx, static), b.RemoveNetwork(ctx, network.ID)))
	}
	require.NoError(t, b.rack.Close())
	b.startRack()
	assert.Empty(t, b.rack.Audit())
}

func TestSettingsNeedTheRacksURL(t *testing.T) {
	_, err := simnet.New(simnet.Settings{URL: "localhost"}, zap.NewNop())
	assert.ErrorContains(t, err, "url:")
}
