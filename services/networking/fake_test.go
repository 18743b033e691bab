package networking

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var errSwitchDown = errors.New("dial 192.0.2.9:6640: no route to host")

// equipment is what a fake manager has built.
type equipment struct {
	networks     map[string]fabric.Network
	subnets      map[string]fabric.Subnet
	translations map[string]fabric.Translation
	hosts        map[string]fabric.Wiring
}

func noEquipment() equipment {
	return equipment{map[string]fabric.Network{}, map[string]fabric.Subnet{}, map[string]fabric.Translation{}, map[string]fabric.Wiring{}}
}

// attachments lists those of all hosts but one.
func (e equipment) attachments(except string) (all []*fabric.Attachment) {
	for host, w := range e.hosts {
		for _, port := range w.Links {
			if host != except && port.Untagged() != nil {
				all = append(all, port.Untagged())
			}
		}
	}
	return all
}

// fake is a manager that fails the test when it is asked for something unsafe.
type fake struct {
	t      testing.TB
	traits fabric.Traits

	mu sync.Mutex
	equipment
	changed chan struct{}
	running map[string]bool
	hooks   map[string]func(context.Context) error
	counts  map[string]int
	foreign map[int]bool
	last    int
	taken   func(context.Context, fabric.Lease) error
}

func newFake(t testing.TB) *fake {
	return &fake{
		t: t, traits: fabric.Traits{Enforcement: fabric.AtPort, Isolates: true}, equipment: noEquipment(), changed: make(chan struct{}),
		running: map[string]bool{}, hooks: map[string]func(context.Context) error{}, counts: map[string]int{}, foreign: map[int]bool{}, last: 199,
	}
}

func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *fake) snapshot() (e equipment) {
	f.with(func() {
		e = equipment{maps.Clone(f.networks), maps.Clone(f.subnets), maps.Clone(f.translations), maps.Clone(f.hosts)}
	})
	return e
}

// fail makes a method fail until mend is called.
func (f *fake) fail(method string) (mend func()) {
	f.with(func() { f.hooks[method] = func(context.Context) error { return errSwitchDown } })
	return func() { f.with(func() { delete(f.hooks, method) }) }
}

// block holds the next call of a method, which then takes effect.
func (f *fake) block(method string) (entered <-chan struct{}, release func()) {
	in, out := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(in) })
	f.with(func() {
		f.hooks[method] = func(ctx context.Context) error {
			f.with(func() { delete(f.hooks, method) })
			enter()
			select {
			case <-out:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	return in, func() { close(out) }
}

func (f *fake) call(ctx context.Context, method, id string, apply func() error) (err error) {
	var hook func(context.Context) error
	f.with(func() {
		assert.False(f.t, f.running[id], "two calls at once on %s", id)
		f.running[id], hook = id != "", f.hooks[method]
	})
	if hook != nil {
		err = hook(ctx)
	}
	f.with(func() {
		delete(f.running, id)
		if f.counts[method]++; err == nil {
			err = apply()
		}
	})
	return err
}

func (f *fake) Start(ctx context.Context, taken func(context.Context, fabric.Lease) error) (func(), error) {
	f.with(func() { f.taken = taken })
	return func() { <-ctx.Done() }, nil
}

func (f *fake) EnsureNetwork(ctx context.Context, n fabric.Network) error {
	return f.call(ctx, "EnsureNetwork", n.ID, func() error {
		assert.NotNil(f.t, f.taken, "a call came before Start")
		f.networks[n.ID] = n
		return nil
	})
}

func (f *fake) RemoveNetwork(ctx context.Context, id string) error {
	return f.call(ctx, "RemoveNetwork", id, func() error {
		for _, s := range f.subnets {
			assert.NotEqual(f.t, id, s.Network.ID, "the network still has a subnet")
		}
		for _, t := range f.translations {
			assert.NotEqual(f.t, id, t.Network.ID, "the network still has a translation")
		}
		delete(f.networks, id)
		return nil
	})
}

func (f *fake) EnsureSubnet(ctx context.Context, s fabric.Subnet) error {
	return f.call(ctx, "EnsureSubnet", s.ID, func() error {
		if _, ok := f.networks[s.Network.ID]; !ok {
			return errors.New("no such network")
		}
		assert.False(f.t, s.Segment < 100 || s.Segment > f.last || f.foreign[s.Segment], "segment %d is not ours to use", s.Segment)
		for id, other := range f.subnets {
			clash := other.Segment == s.Segment || other.Network == s.Network && other.CIDR.Overlaps(s.CIDR)
			assert.Equal(f.t, id == s.ID, clash, "%v and %v", s, other)
		}
		f.subnets[s.ID] = s
		return nil
	})
}

func (f *fake) RemoveSubnet(ctx context.Context, s fabric.Subnet) error {
	return f.call(ctx, "RemoveSubnet", s.ID, func() error {
		for _, a := range f.attachments("") {
			assert.NotEqual(f.t, s.ID, a.Subnet.ID, "a host is still on the subnet")
		}
		delete(f.subnets, s.ID)
		return nil
	})
}

func (f *fake) Wire(ctx context.Context, w fabric.Wiring) error {
	return f.call(ctx, "Wire", w.Host, func() error {
		assert.GreaterOrEqual(f.t, w.Epoch, f.hosts[w.Host].Epoch, "an old wiring came late")
		for _, port := range w.Links {
			a := port.Untagged()
			if a == nil {
				continue
			}
			if _, ok := f.subnets[a.Subnet.ID]; !ok {
				return errors.New("no such subnet")
			}
			assert.False(f.t, a.Address.IsValid() && slices.ContainsFunc(f.attachments(w.Host), func(other *fabric.Attachment) bool {
				return other.Subnet.ID == a.Subnet.ID && other.Address == a.Address
			}), "two hosts have %s", a.Address)
		}
		f.hosts[w.Host] = w
		return nil
	})
}

func (f *fake) Traits() fabric.Traits { return f.traits }

func (f *fake) SegmentRange() (int, int) { return 100, f.last }

func (f *fake) SegmentsInUse(ctx context.Context) (used map[int]bool, err error) {
	err = f.call(ctx, "SegmentsInUse", "", func() error {
		used = maps.Clone(f.foreign)
		for _, s := range f.subnets {
			used[s.Segment] = true
		}
		return nil
	})
	return used, err
}

func (f *fake) EnsureTranslation(ctx context.Context, t fabric.Translation) error {
	return f.call(ctx, "EnsureTranslation", t.ID, func() error {
		if _, ok := f.networks[t.Network.ID]; !ok {
			return errors.New("no such network")
		}
		for id, other := range f.translations {
			clash := other.External == t.External || other.Network == t.Network && other.Target == t.Target
			assert.False(f.t, id != t.ID && clash, "%v and %v", t, other)
		}
		f.translations[t.ID] = t
		return nil
	})
}

func (f *fake) RemoveTranslation(ctx context.Context, id string) error {
	return f.call(ctx, "RemoveTranslation", id, func() error { delete(f.translations, id); return nil })
}

func (f *fake) Audit(ctx context.Context) (found []fabric.Stamped, err error) {
	err = f.call(ctx, "Audit", "", func() error {
		for id := range f.networks {
			found = append(found, fabric.Stamped{Kind: "network", ID: id})
		}
		for id, s := range f.subnets {
			found = append(found, fabric.Stamped{Kind: "subnet", ID: id, Where: fmt.Sprint("VLAN ", s.Segment)})
		}
		for id, t := range f.translations {
			found = append(found, fabric.Stamped{Kind: "translation", ID: id, External: t.External})
		}
		return nil
	})
	return found, err
}

// bare hides all of a manager but the one interface that each must have.
type bare struct{ fabric.Networks }

// site is a manager with someone else's DHCP server.
type site struct {
	*fake
	leases []fabric.Lease
}

func (s site) Leases(context.Context) ([]fabric.Lease, error) { return s.leases, nil }
