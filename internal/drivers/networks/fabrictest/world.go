package fabrictest

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

// The rack that the suite wires. Each host's first port is its provisioning port.
const (
	Hosts        = 4
	PortsPerHost = 2
)

const (
	h1, h2, h3, h4 = "host-1", "host-2", "host-3", "host-4"
	// patience bounds what must happen, and is never what is tested.
	patience = time.Minute
)

var (
	anywhere   = netip.MustParsePrefix("0.0.0.0/0")
	everything = fabric.Rule{Protocol: "all", Peer: anywhere}
	// firstExternal starts cabling.ExternalCIDR.
	firstExternal = netip.MustParsePrefix(cabling.ExternalCIDR).Addr()
)

// world plays the networking service: it calls a manager, and remembers what it asked for.
type world struct {
	*testing.T
	build func() fabric.Networks
	// equipment describes what lies under the manager, as far as that can be seen.
	equipment func() []string
	// changed follows each call that may forbid packets which passed before.
	changed func()
	manager fabric.Networks
	stop    func()
	hosts   map[string]cabling.Host

	networks     []fabric.Network
	subnets      []fabric.Subnet
	wirings      map[string]fabric.Wiring
	translations map[string]fabric.Translation
	groups       map[string]fabric.Group
	segmentsUsed int

	mu      sync.Mutex
	leases  []fabric.Lease
	onLease func(fabric.Lease) error
}

func newWorld(t *testing.T, hosts []cabling.Host, build func() fabric.Networks, equipment func() []string) *world {
	w := &world{
		T: t, build: build, equipment: equipment, changed: func() {}, stop: func() {},
		hosts: map[string]cabling.Host{}, wirings: map[string]fabric.Wiring{}, translations: map[string]fabric.Translation{},
		groups: map[string]fabric.Group{},
	}
	for _, host := range hosts {
		w.hosts[host.Name] = host
	}
	t.Cleanup(func() { w.stop() })
	w.start()
	return w
}

// start begins a run of the service, with a manager that has been told nothing.
func (w *world) start() {
	w.manager = w.build()
	runner, ok := w.manager.(fabric.Runner)
	if !ok {
		return
	}
	ctx, cancel := context.WithCancel(w.Context())
	w.Cleanup(cancel)
	wait, err := runner.Start(ctx, w.taken)
	require.NoError(w, err)
	w.stop = sync.OnceFunc(func() {
		cancel()
		wait()
	})
}

func (w *world) taken(_ context.Context, lease fabric.Lease) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.onLease != nil {
		if err := w.onLease(lease); err != nil {
			return err
		}
	}
	w.leases = append(w.leases, lease)
	return nil
}

func (w *world) planNetwork(cidr string) fabric.Network {
	n := fabric.Network{ID: uuid.NewString(), CIDR: netip.MustParsePrefix(cidr)}
	if names(w.manager) {
		n.Domain = domain
	}
	return n
}

func (w *world) ensureNetwork(n fabric.Network) fabric.Network {
	w.Helper()
	require.NoError(w, w.manager.EnsureNetwork(w.Context(), n))
	w.networks = append(w.networks, n)
	return n
}

func (w *world) network(cidr string) fabric.Network {
	w.Helper()
	return w.ensureNetwork(w.planNetwork(cidr))
}

// subnet6 is the /64 that is numbered as an IPv4 subnet's third byte, if the network has IPv6.
func subnet6(n fabric.Network, cidr netip.Prefix) netip.Prefix {
	if !n.CIDR6.IsValid() {
		return netip.Prefix{}
	}
	first := n.CIDR6.Addr().As16()
	first[7] = cidr.Addr().As4()[2]
	return netip.PrefixFrom(netip.AddrFrom16(first), 64)
}

// planSubnet describes a subnet with DHCP, and builds nothing.
func (w *world) planSubnet(n fabric.Network, cidr string) fabric.Subnet {
	prefix := netip.MustParsePrefix(cidr)
	s := fabric.Subnet{ID: uuid.NewString(), Network: n, CIDR: prefix, CIDR6: subnet6(n, prefix), Gateway: prefix.Addr().Next(), DHCP: true}
	if hasSegments(w.manager) {
		first, _ := w.manager.(fabric.Segments).SegmentRange()
		s.Segment = first + w.segmentsUsed
		w.segmentsUsed++
	}
	if namer, ok := w.manager.(fabric.Namer); ok {
		s.DNS = namer.Resolvers(s)
	}
	return s
}

func (w *world) ensureSubnet(s fabric.Subnet) fabric.Subnet {
	w.Helper()
	require.NoError(w, w.manager.EnsureSubnet(w.Context(), s))
	w.subnets = append(w.subnets, s)
	return s
}

func (w *world) subnet(n fabric.Network, cidr string) fabric.Subnet {
	w.Helper()
	return w.ensureSubnet(w.planSubnet(n, cidr))
}

// tenant makes a network with one subnet. Every tenant has the same range.
func (w *world) tenant() fabric.Subnet {
	w.Helper()
	return w.subnet(w.network("10.0.0.0/16"), "10.0.0.0/24")
}

// nth is the address with the given last byte.
func nth(base netip.Addr, n byte) netip.Addr {
	address := base.As4()
	address[3] = n
	return netip.AddrFrom4(address)
}

// at is a primary attachment with the subnet's nth address.
func at(s fabric.Subnet, n byte, ingress ...fabric.Rule) fabric.Link {
	return fabric.Link{Attachments: []fabric.Attachment{{Subnet: s, Address: nth(s.Gateway, n), Primary: true, Hostname: "web", Ingress: ingress}}}
}

func secondary(p fabric.Link) fabric.Link {
	p.Untagged().Primary = false
	return p
}

var (
	isolated       = fabric.Link{}
	onProvisioning = fabric.Link{OnProvisioning: true}
)

// planWiring describes a host's next hand-over. Ports that are left out are isolated.
func (w *world) planWiring(host string, links ...fabric.Link) fabric.Wiring {
	wiring := fabric.Wiring{
		Handover: api.Handover{Host: host, Epoch: w.wirings[host].Epoch + 1},
		HostID:   uuid.NewSHA1(uuid.Nil, []byte(host)).String(),
	}
	for i, cable := range w.hosts[host].Ports {
		port := api.Interface{
			Name: cable.Name, MAC: cable.MAC, Provisioning: i == 0,
			SwitchID: cabling.SwitchID, SwitchName: cabling.SwitchName, SwitchPort: cable.SwitchPort,
		}
		if i > 0 && wiring.Links[0].Bonding != "" {
			wiring.Links[0].Others = append(wiring.Links[0].Others, port)
			continue
		}
		var link fabric.Link
		if i < len(links) {
			link = links[i]
		}
		link.Interface, link.Attachments = port, slices.Clone(link.Attachments) // a manager may keep the last wiring
		wiring.Links = append(wiring.Links, link)
	}
	if traits(w.manager).SiteAddresses {
		for _, a := range wiring.Attachments() {
			a.Address = netip.Addr{}
		}
	}
	return wiring
}

func (w *world) ensureWiring(wiring fabric.Wiring) {
	w.Helper()
	if ports, ok := w.manager.(fabric.Ports); ok {
		require.NoError(w, ports.Wire(w.Context(), wiring))
		w.wirings[wiring.Host] = wiring
		w.changed()
	}
}

func (w *world) wire(host string, ports ...fabric.Link) {
	w.Helper()
	w.ensureWiring(w.planWiring(host, ports...))
}

// edit changes a host's ports within the same hand-over, as a change of rules does.
func (w *world) edit(host string, ports ...fabric.Link) {
	w.Helper()
	wiring := w.planWiring(host, ports...)
	wiring.Epoch--
	w.ensureWiring(wiring)
}

func (w *world) ensureTranslation(t fabric.Translation) fabric.Translation {
	w.Helper()
	if translations, ok := w.manager.(fabric.Translations); ok {
		require.NoError(w, translations.EnsureTranslation(w.Context(), t))
		w.translations[t.ID] = t
		w.changed()
	}
	return t
}

// forward sends an external address, by its last byte, to one of a subnet's.
func (w *world) forward(external byte, s fabric.Subnet, target byte) fabric.Translation {
	w.Helper()
	return w.ensureTranslation(fabric.Translation{ID: uuid.NewString(), Network: s.Network, External: nth(firstExternal, external), Target: nth(s.Gateway, target)})
}

func (w *world) natGateway(external byte, n fabric.Network) fabric.Translation {
	w.Helper()
	return w.ensureTranslation(fabric.Translation{ID: uuid.NewString(), Network: n, External: nth(firstExternal, external)})
}

func (w *world) release(t fabric.Translation) {
	w.Helper()
	if translations, ok := w.manager.(fabric.Translations); ok {
		require.NoError(w, translations.RemoveTranslation(w.Context(), t.ID))
		delete(w.translations, t.ID)
		w.changed()
	}
}

// replay asks again for all that is wanted.
func (w *world) replay() {
	w.Helper()
	for _, n := range w.networks {
		require.NoError(w, w.manager.EnsureNetwork(w.Context(), n))
	}
	for _, s := range w.subnets {
		require.NoError(w, w.manager.EnsureSubnet(w.Context(), s))
	}
	for _, g := range maps.Clone(w.groups) {
		w.ensureGroup(g)
	}
	// In no set order, as the service's workers would.
	for _, wiring := range maps.Clone(w.wirings) {
		w.ensureWiring(wiring)
	}
	for _, t := range maps.Clone(w.translations) {
		w.ensureTranslation(t)
	}
}

// removeNetwork takes down a network and all in it, and isolates its hosts.
func (w *world) removeNetwork(n fabric.Network) {
	w.Helper()
	for _, t := range w.translations {
		if t.Network == n {
			w.release(t)
		}
	}
	for host, wiring := range w.wirings {
		for _, a := range wiring.Attachments() {
			if a.Subnet.Network == n {
				w.wire(host)
				break
			}
		}
	}
	for _, g := range w.groups {
		if g.Network == n {
			w.removeGroup(g)
		}
	}
	for _, s := range w.subnets {
		if s.Network == n {
			require.NoError(w, w.manager.RemoveSubnet(w.Context(), s))
		}
	}
	require.NoError(w, w.manager.RemoveNetwork(w.Context(), n.ID))
	w.subnets = slices.DeleteFunc(w.subnets, func(s fabric.Subnet) bool { return s.Network == n })
	w.networks = slices.DeleteFunc(w.networks, func(other fabric.Network) bool { return other == n })
}

func (w *world) removeAll() {
	w.Helper()
	for len(w.networks) > 0 {
		w.removeNetwork(w.networks[0])
	}
}
