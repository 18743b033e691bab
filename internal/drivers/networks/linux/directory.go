//go:build linux

package linux

import (
	"net/netip"
	"sync"
)

// directory holds a network's profiles. It has a lock of its own, so that a query
// for a name waits for no work in the kernel.
type directory struct {
	mu sync.RWMutex
	// byAddress has a profile under each of its addresses.
	byAddress map[netip.Addr]profile
	byName    map[string][]netip.Addr
}

func newDirectory() *directory {
	return &directory{byAddress: map[netip.Addr]profile{}, byName: map[string][]netip.Addr{}}
}

// at gives a profile that has and may do nothing for an address without one.
func (d *directory) at(address netip.Addr) profile {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if p, ok := d.byAddress[address]; ok {
		return p
	}
	return profile{address: address, confined: true}
}

func (d *directory) name(address netip.Addr) string { return d.at(address).hostname }

func (d *directory) addresses(hostname string) []netip.Addr {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return append([]netip.Addr(nil), d.byName[hostname]...)
}

// put replaces the profile that has the same IPv4 address.
func (d *directory) put(p profile) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget(p.address)
	for _, address := range p.addresses() {
		d.byAddress[address] = p
		if p.named {
			d.byName[p.hostname] = append(d.byName[p.hostname], address)
		}
	}
}

func (d *directory) drop(address netip.Addr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget(address)
}

func (d *directory) forget(address netip.Addr) {
	p := d.byAddress[address]
	for _, own := range p.addresses() {
		delete(d.byAddress, own)
		dropFrom(d.byName, p.hostname, own)
	}
}
