package cabling

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// place is one machine of the rack.
type place struct {
	name  string
	ports []Port

	mu sync.Mutex
	// ns is nil once the rack is closed.
	ns        *netns.Namespace
	processes *netns.Processes
	// used is true if anything may have happened here since ns was made.
	used bool
	// system is nil while the power is off.
	system *system
	// resolvers has a path only in a host.
	resolvers resolvConf
}

// newNamespace makes a machine as it is after a boot.
func newNamespace(dir netns.Dir, name string) (*netns.Namespace, error) {
	if err := dir.Remove(name); err != nil {
		return nil, err
	}
	ns, err := dir.Ensure(name)
	if err != nil {
		return nil, err
	}
	// A new namespace inherits these from the real machine.
	for _, key := range []string{"ip_forward", "conf/all/rp_filter", "conf/default/rp_filter"} {
		err = errors.Join(err, ns.Sysctl("net/ipv4/"+key, "0"))
	}
	// On a kernel that has IPv6, it is on, and its addresses work at once.
	_ = ns.Sysctl("net/ipv6/conf/default/disable_ipv6", "0")
	_ = ns.Sysctl("net/ipv6/conf/default/accept_dad", "0")
	err = errors.Join(err, withLinks(ns, func(h *netlink.Handle) error { return setUp(h, "lo") }))
	if err != nil {
		ns.Close()
		return nil, fmt.Errorf("set up %s: %w", name, err)
	}
	return ns, nil
}

func withLinks(ns *netns.Namespace, fn func(*netlink.Handle) error) error {
	h, err := ns.Netlink(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer h.Close()
	return fn(h)
}

// use runs fn while nothing else, such as a loss of power, changes the place.
func (p *place) use(fn func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ns == nil {
		return errors.New("the rack is closed")
	}
	p.used = true
	return fn()
}

// start starts a command that ends, at the latest, when the place loses power.
// The caller holds the lock.
func (p *place) start(cmd *exec.Cmd) (err error) {
	if p.processes == nil {
		if err := p.resolvers.use(); err != nil {
			return err
		}
		if p.processes, err = p.ns.NewProcesses(p.resolvers.path); err != nil {
			return err
		}
	}
	return p.processes.Start(cmd)
}

// halt ends all that runs in the place. The caller holds the lock.
func (p *place) halt() {
	if p.system != nil {
		p.system.stop()
		p.system = nil
	}
	if p.processes != nil {
		p.processes.Kill()
		p.processes = nil
	}
	p.resolvers.forget()
}

// reset halts the place and gives it a new namespace, which is the only sure
// way to forget addresses, routes, rules and settings. carry takes the cables
// over from the old one. The caller holds the lock.
func (p *place) reset(dir netns.Dir, carry func(old *netlink.Handle) error) error {
	p.halt()
	fresh, err := newNamespace(dir, p.name)
	if err != nil {
		return err
	}
	old := p.ns
	defer old.Close()
	p.ns = fresh
	return withLinks(old, carry)
}
