package fabrictest

import (
	"fmt"
	"io"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

const (
	outside = cabling.Outside
	poll    = 10 * time.Millisecond
)

var (
	runs    need = is[fabric.Runner]
	filters need = func(m fabric.Networks) bool { return traits(m).Enforcement != fabric.Nowhere }
	atPort  need = func(m fabric.Networks) bool { return traits(m).Enforcement == fabric.AtPort }
)

// RunOnRack checks the contract against the kernel's and the switch's own
// state, and then the rules of tenant networks with real packets, if the manager
// claims to isolate. build is called again on the same rack for a restart. The
// process must have called netns.Isolate.
func RunOnRack(t *testing.T, kind cabling.Switch, build func(*testing.T, *cabling.Rack) fabric.Networks) {
	RunOnEquipment(t, kind, func(t *testing.T, rack *cabling.Rack) Equipment {
		return Equipment{Manager: func() fabric.Networks { return build(t, rack) }}
	})
}

// Equipment is what a manager brings to a rack, beyond the gateway machine. Only
// Manager is required.
type Equipment struct {
	// Manager is called again for a restart.
	Manager func() fabric.Networks
	// Facts describes the equipment, as the rack's Snapshot does the rack.
	Facts func() []string
	// Reboot takes the place of a reboot of the gateway machine, and Damage that of
	// the loss of its rules and links.
	Reboot, Damage func()
	// DropCachedFlows takes the place of the rack's, if the equipment has such caches too.
	DropCachedFlows func()
	// Resolver is where the manager passes other names on. The suite answers there, in
	// the place Outside. It is cabling.OutsideAddress by default.
	Resolver netip.Addr
	// KeepsFlows is true if the manager cannot erase tracked connections. One that is
	// forbidden then stops at the next packet of the side that opened it, and an
	// outbound one's ports are of no use for a while after its translation has changed.
	KeepsFlows bool
	// IgnoresStaleRenewals is true if a host that renews an address which is no longer
	// its own gets no answer, and so learns of the new one only when it starts again.
	IgnoresStaleRenewals bool
	// FragmentsLackPorts is true if a fragment may match only rules for all protocols.
	FragmentsLackPorts bool
}

// RunOnEquipment is RunOnRack for a manager with equipment of its own. install is
// called once for each rack.
func RunOnEquipment(t *testing.T, kind cabling.Switch, install func(*testing.T, *cabling.Rack) Equipment) {
	equip := func(t *testing.T) (*cabling.Rack, Equipment, func() []string) {
		rack, err := cabling.Build(t.Context(), cabling.Options{Dir: t.TempDir(), Hosts: cabling.Hosts(Hosts, PortsPerHost), Switch: kind})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, rack.Close()) })
		kit := install(t, rack)
		return rack, kit, func() []string {
			facts, err := rack.Snapshot(t.Context())
			require.NoError(t, err)
			if kit.Facts != nil {
				facts = append(facts, kit.Facts()...)
			}
			return facts
		}
	}
	setUp := func(t *testing.T) *rackWorld {
		rack, kit, snapshot := equip(t)
		w := newWorld(t, rack.Hosts(), kit.Manager, snapshot)
		if w.changed = kit.DropCachedFlows; w.changed == nil {
			w.changed = func() { require.NoError(t, rack.DropCachedFlows(t.Context())) }
		}
		return &rackWorld{world: w, rack: rack, kit: kit, services: map[service][]io.Closer{}, arrivals: map[string][]arrival{}}
	}

	rack, kit, snapshot := equip(t)
	untouched := snapshot()
	sample := kit.Manager()
	require.ElementsMatch(t, untouched, snapshot(), "a manager touches nothing until it is started")
	require.NoError(t, rack.Close())

	run(t, sample, contract, func(t *testing.T) *world { return setUp(t).world })
	if traits := traits(sample); traits.Isolates && !traits.SiteAddresses {
		rules := slices.Concat(twinRules, linkRules, isolationRules, addressRules, groupRules, memberRules, spoofingRules,
			translationRules, ipv6Rules, nameRules, recoveryRules)
		if !kit.KeepsFlows {
			rules = append(rules, erasingRules...)
		}
		run(t, sample, rules, setUp)
	}
}

// rackWorld is a world whose hosts send packets.
type rackWorld struct {
	*world
	rack     *cabling.Rack
	kit      Equipment
	services map[service][]io.Closer
	// arrivals are by the token that a probe carried. The world's lock guards them.
	arrivals map[string][]arrival
}

// boot wires a host, powers it on, and waits until it has taken its leases.
func (w *rackWorld) boot(host string, ports ...fabric.Link) {
	w.Helper()
	w.wire(host, ports...)
	require.NoError(w, w.rack.PowerOn(host, w.networkData(host)))
	w.awaitLeases(host)
}

func (w *rackWorld) awaitLeases(host string) {
	w.Helper()
	for l, a := range w.wirings[host].Attachments() {
		require.EventuallyWithT(w, func(t *assert.CollectT) {
			assert.Equal(t, []string{fmt.Sprintf("%s/%d", a.Address, a.Subnet.CIDR.Bits())}, w.addresses(t, host, guestLink(l, a)))
			if a.Primary {
				assert.Contains(t, w.defaultRoutes(t, host), a.Subnet.Gateway.String())
			}
		}, patience, poll, "the lease of %s on %s", guestLink(l, a), host)
	}
}

// bootStatic powers a host on with an address and a router on its first port.
func (w *rackWorld) bootStatic(host, address, router string) {
	w.Helper()
	require.NoError(w, w.rack.PowerOn(host, fmt.Appendf(nil, `{
		"links": [{"id": "a", "ethernet_mac_address": %q}],
		"networks": [{"link": "a", "type": "ipv4", "ip_address": %q, "netmask": "255.255.255.0",
			"routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": %q}]}]}`,
		w.hosts[host].Ports[0].MAC, address, router)))
}

// bootFree starts a host that belongs to nobody, on the provisioning network.
func (w *rackWorld) bootFree(host string) {
	w.Helper()
	w.wire(host, onProvisioning)
	w.bootStatic(host, "172.22.0.50", cabling.GatewayProvisioningAddress)
}

func (w *rackWorld) powerOff(host string) {
	w.Helper()
	require.NoError(w, w.rack.PowerOff(host))
	for s := range w.services {
		if s.place == host {
			w.stopServing(s)
		}
	}
}

func (w *rackWorld) link(t require.TestingT, place, name string) (link netlink.Link) {
	require.NoError(t, w.rack.Links(place, func(h *netlink.Handle) (err error) {
		link, err = h.LinkByName(name)
		return err
	}))
	return link
}

// addresses are a port's IPv4 addresses.
func (w *rackWorld) addresses(t require.TestingT, host, port string) (found []string) {
	link := w.link(t, host, port)
	require.NoError(t, w.rack.Links(host, func(h *netlink.Handle) error {
		addresses, err := h.AddrList(link, netlink.FAMILY_V4)
		for _, a := range addresses {
			found = append(found, a.IPNet.String())
		}
		return err
	}))
	return found
}

// defaultRoutes gives the router of each.
func (w *rackWorld) defaultRoutes(t require.TestingT, host string) (routers []string) {
	require.NoError(t, w.rack.Links(host, func(h *netlink.Handle) error {
		routes, err := h.RouteList(nil, netlink.FAMILY_V4)
		for _, r := range routes {
			if r.Dst == nil || r.Dst.IP.IsUnspecified() {
				routers = append(routers, r.Gw.String())
			}
		}
		return err
	}))
	return routers
}

// addAddress does what a host's owner can.
func (w *rackWorld) addAddress(place, port, cidr string) {
	w.Helper()
	address, err := netlink.ParseAddr(cidr)
	require.NoError(w, err)
	if address.IP.To4() == nil {
		address.Flags = unix.IFA_F_NODAD
	}
	link := w.link(w, place, port)
	require.NoError(w, w.rack.Links(place, func(h *netlink.Handle) error { return h.AddrAdd(link, address) }))
}
