package provisioning

import (
	"cmp"

	"github.com/google/btree"

	"github.com/metalbus/metalbus/pkg/api"
)

const treeDegree = 16

// freeHosts keeps hosts in the order in which they are offered. Each is listed
// under its type, and again under each label, so that a search with a selector
// does not pass over the rest of the fleet.
type freeHosts struct {
	byName map[string]*api.Host
	listed *btree.BTreeG[listing]
}

type listing struct {
	hostType, label, value string
	// failed is 1 for a host whose last error may be its own fault.
	failed int
	name   string
}

// offerOrder puts hosts that have failed last, and host-2 before host-10.
func offerOrder(a, b listing) bool {
	return cmp.Or(cmp.Compare(a.hostType, b.hostType), cmp.Compare(a.label, b.label), cmp.Compare(a.value, b.value),
		a.failed-b.failed, len(a.name)-len(b.name), cmp.Compare(a.name, b.name)) < 0
}

func listingsOf(h *api.Host) []listing {
	l := listing{hostType: h.Status.HostType, name: h.Metadata.Name}
	if h.Status.LastError != nil && !lastErrorIs(h, reasonImageFailed) {
		l.failed = 1
	}
	all := []listing{l}
	for l.label, l.value = range h.Metadata.Labels {
		all = append(all, l)
	}
	return all
}

func (f freeHosts) add(h *api.Host) {
	f.byName[h.Metadata.Name] = h
	for _, l := range listingsOf(h) {
		f.listed.ReplaceOrInsert(l)
	}
}

func (f freeHosts) remove(name string) {
	if h := f.byName[name]; h != nil {
		delete(f.byName, name)
		for _, l := range listingsOf(h) {
			f.listed.Delete(l)
		}
	}
}

// first gives the name of the best host for the demand, or "".
func (f freeHosts) first(needs demand) (name string) {
	from := listing{hostType: needs.HostType}
	for from.label, from.value = range needs.Selector {
		break // a host that fits has every one of them
	}
	f.listed.AscendGreaterOrEqual(from, func(l listing) bool {
		under := l.hostType == from.hostType && l.label == from.label && l.value == from.value
		if under && needs.mismatch(f.byName[l.name]) == "" {
			name = l.name
		}
		return under && name == ""
	})
	return name
}
