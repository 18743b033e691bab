//go:build linux

package linux

import (
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/dhcp"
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
	servers   map[string]*server
	byAddress map[netip.Addr]attachment
	byMAC     map[[6]byte]attachment
	// byTarget holds translations. The NAT gateway is under the zero address.
	byTarget map[netip.Addr][]*translation
}

// server is a subnet's DHCP server, and the index of the link it listens on.
type server struct {
	*dhcp.Server
	link int
}

func (n *network) close() {
	for _, s := range n.servers {
		s.Stop()
	}
	n.space.close()
}

func (x index) addNetwork(id string, s *space) *network {
	x.networks[id] = &network{
		space: s, id: id,
		servers:   map[string]*server{},
		byAddress: map[netip.Addr]attachment{},
		byMAC:     map[[6]byte]attachment{},
		byTarget:  map[netip.Addr][]*translation{},
	}
	return x.networks[id]
}

func (x index) addAttachment(a attachment) {
	if !slices.Contains(x.hosts[a.host], a) {
		x.hosts[a.host] = append(x.hosts[a.host], a)
	}
	n := x.networks[a.network]
	n.byAddress[a.address], n.byMAC[a.mac] = a, a
}

func (x index) dropAttachment(a attachment) {
	dropFrom(x.hosts, a.host, a)
	n := x.networks[a.network]
	delete(n.byAddress, a.address)
	delete(n.byMAC, a.mac)
}

func (x index) addTranslation(t *translation) {
	x.translations[t.id], x.externals[t.external] = t, t
	n := x.networks[t.network]
	n.byTarget[t.target] = append(n.byTarget[t.target], t)
}

func (x index) dropTranslation(t *translation) {
	delete(x.translations, t.id)
	delete(x.externals, t.external)
	dropFrom(x.networks[t.network].byTarget, t.target, t)
}

func dropFrom[K, V comparable](lists map[K][]V, key K, value V) {
	lists[key] = slices.DeleteFunc(slices.Clone(lists[key]), func(v V) bool { return v == value })
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}
