//go:build linux

package linux

import (
	"net/netip"
	"slices"
	"sync/atomic"
)

// index says where the stamps are, so that no call has to search the kernel.
// Things are entered before they are made and dropped after they are gone.
type index struct {
	networks map[string]*network
	// hosts holds attachments by the digest of their host's ID.
	hosts map[string][]attachment
	// cables holds the network that each cable was moved into, by link name.
	cables       map[string]*network
	translations map[string]*translation
	externals    map[netip.Addr]*translation
}

func newIndex() index {
	return index{
		networks:     map[string]*network{},
		hosts:        map[string][]attachment{},
		cables:       map[string]*network{},
		translations: map[string]*translation{},
		externals:    map[netip.Addr]*translation{},
	}
}

// network is a network's open namespace.
type network struct {
	*space
	id        string
	services  map[string]*services
	byAddress map[netip.Addr]attachment
	byMAC     map[[6]byte][]attachment
	directory *directory
	// resolver is nil until a subnet serves names.
	resolver *resolver
	// byTarget holds translations. The NAT gateway is under the zero address.
	byTarget map[netip.Addr][]*translation
	// routed is true if the transit link carries IPv6.
	routed bool
	// wayOut is read by the resolver, which holds no lock.
	wayOut atomic.Bool
}

func (n *network) noteWayOut() { n.wayOut.Store(n.routed || len(n.byTarget) > 0) }

func (n *network) close() {
	for id := range n.services {
		n.stopServices(id)
	}
	if n.resolver != nil {
		n.resolver.stop()
	}
	n.space.close()
}

func (x index) addNetwork(id string, s *space) *network {
	x.networks[id] = &network{
		space: s, id: id,
		services:  map[string]*services{},
		byAddress: map[netip.Addr]attachment{},
		byMAC:     map[[6]byte][]attachment{},
		directory: newDirectory(),
		byTarget:  map[netip.Addr][]*translation{},
	}
	return x.networks[id]
}

func (x index) addAttachment(a attachment) {
	if !x.holds(a) {
		n := x.networks[a.network]
		x.hosts[a.host], n.byMAC[a.mac], n.byAddress[a.address] = append(x.hosts[a.host], a), append(n.byMAC[a.mac], a), a
	}
}

func (x index) dropAttachment(a attachment) {
	dropFrom(x.hosts, a.host, a)
	n := x.networks[a.network]
	delete(n.byAddress, a.address)
	dropFrom(n.byMAC, a.mac, a)
	n.directory.drop(a.address)
}

func (x index) addTranslation(t *translation) {
	x.translations[t.id], x.externals[t.external] = t, t
	n := x.networks[t.network]
	n.byTarget[t.target] = append(n.byTarget[t.target], t)
	n.noteWayOut()
}

func (x index) dropTranslation(t *translation) {
	delete(x.translations, t.id)
	delete(x.externals, t.external)
	n := x.networks[t.network]
	dropFrom(n.byTarget, t.target, t)
	n.noteWayOut()
}

func dropFrom[K, V comparable](lists map[K][]V, key K, value V) {
	lists[key] = slices.DeleteFunc(slices.Clone(lists[key]), func(v V) bool { return v == value })
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}
