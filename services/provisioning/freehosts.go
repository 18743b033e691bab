package provisioning

import (
	"cmp"
	"iter"

	"github.com/google/btree"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const treeDegree = 16

// freeHosts keeps hosts in the order in which they are offered. Each is listed
// under its type, and again under each label, so that a search with a selector
// does not pass over the rest of the fleet.
type freeHosts struct {
	byName map[string]*api.Host
	listed *btree.BTreeG[listing]
	// added counts the calls of add.
	added int
}

type listing struct {
	hostType, reservedFor, label, value string
	// failed is 1 for a host whose last error may be its own fault.
	failed int
	name   string
}

// offerOrder puts hosts that have failed last, and host-2 before host-10.
func offerOrder(a, b listing) bool {
	return cmp.Or(cmp.Compare(a.hostType, b.hostType), cmp.Compare(a.reservedFor, b.reservedFor), cmp.Compare(a.label, b.label),
		cmp.Compare(a.value, b.value), a.failed-b.failed, len(a.name)-len(b.name), cmp.Compare(a.name, b.name)) < 0
}

func listingsOf(h *api.Host) []listing {
	l := listing{hostType: h.Status.HostType, reservedFor: resource.ReservedFor(h), name: h.Metadata.Name}
	if h.Status.LastError != nil && !lastErrorIs(h, reasonImageFailed) {
		l.failed = 1
	}
	all := []listing{l}
	for l.label, l.value = range h.Metadata.Labels {
		all = append(all, l)
	}
	return all
}

func (f *freeHosts) add(h *api.Host) {
	f.added++
	f.byName[h.Metadata.Name] = h
	for _, l := range listingsOf(h) {
		f.listed.ReplaceOrInsert(l)
	}
}

func (f *freeHosts) remove(name string) {
	if h := f.byName[name]; h != nil {
		delete(f.byName, name)
		for _, l := range listingsOf(h) {
			f.listed.Delete(l)
		}
	}
}

// fitting yields the names of the hosts that fit the demand, best first: those that are
// reserved for its tenant come before the rest. With a value, they also have that label.
func (f *freeHosts) fitting(needs demand, label, value string) iter.Seq[string] {
	from := listing{hostType: needs.HostType, reservedFor: needs.Tenant}
	for from.label, from.value = range needs.Selector {
		break // a host that fits has every one of them
	}
	if value != "" {
		from.label, from.value = label, value
	}
	return func(yield func(string) bool) {
		more := true
		visit := func(l listing) bool {
			under := l.hostType == from.hostType && l.reservedFor == from.reservedFor && l.label == from.label && l.value == from.value
			if under && needs.mismatch(f.byName[l.name]) == "" {
				more = yield(l.name)
			}
			return under && more
		}
		if f.listed.AscendGreaterOrEqual(from, visit); more && from.reservedFor != "" {
			from.reservedFor = ""
			f.listed.AscendGreaterOrEqual(from, visit)
		}
	}
}
