package inventory

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// resolveTimeout bounds the look-up of all BMCs' names. One that is not resolved is compared as it is spelled.
const resolveTimeout = 10 * time.Second

// census tells whether a server is new. It knows the back end's servers, Metalbus's
// own records, which outlast a back end's lost database, and those just being added.
type census struct {
	service.Env

	mu sync.Mutex
	// began is when the last reading did, and rested when the next one may.
	began, rested time.Time
	known         *machines
	// madeFor has the id of each server that was registered for a Host, by its uid.
	madeFor map[string]string
	// servers has the back end's, by id.
	servers map[string]*machine
	// reserved has, by uid, the hosts that were found to be new and may not be in the back end yet.
	reserved map[string]*machine
}

func newCensus(env service.Env) *census { return &census{Env: env, reserved: map[string]*machine{}} }

// lock returns with a reading that began after the call. Callers that come together
// share one, so an import reads the fleet a few times and not once for each row.
func (c *census) lock(ctx context.Context) error {
	asked := time.Now()
	if c.mu.Lock(); c.began.After(asked) {
		return nil
	}
	reconcile.Sleep(ctx, time.Until(c.rested))
	began := time.Now()
	err := c.read(ctx)
	if c.rested = time.Now().Add(min(4*time.Since(began), 10*time.Second)); err != nil {
		c.mu.Unlock()
		return err
	}
	c.began = began
	return nil
}

func (c *census) read(ctx context.Context) error {
	servers, err := c.Hosts.Servers(ctx)
	if err == nil {
		err = c.Log.Sync(ctx)
	}
	if err != nil {
		return err
	}
	var all []*machine
	recorded, waiting := map[string]*api.Host{}, map[string]*machine{}
	for _, h := range eventlog.List[*api.Host](c.Log) {
		switch m := c.reserved[h.Metadata.UID]; {
		case isRegistered(h):
			recorded[h.Status.ExternalID], all = h, append(all, machineOf(h))
		case m != nil && !resource.Leaving(h):
			waiting[m.uid], all = m, append(all, m)
		}
	}
	c.reserved, c.madeFor, c.servers = waiting, map[string]string{}, map[string]*machine{}
	for _, s := range servers {
		m := &machine{uid: s.EnrolledFor, title: fmt.Sprintf("%s in the back end", strings.TrimSpace(s.Name+" ("+s.ID+")")), bmcs: s.BMCs, ports: s.Ports}
		if h := recorded[s.ID]; h != nil {
			m.uid, m.title = h.Metadata.UID, "host "+h.Metadata.Name
		}
		c.madeFor[s.EnrolledFor], c.servers[s.ID], all = s.ID, m, append(all, m)
	}
	resolve(ctx, all)
	c.known = newMachines()
	for _, m := range all {
		c.known.add(m)
	}
	return nil
}

func machineOf(h *api.Host) *machine {
	m := &machine{uid: h.Metadata.UID, title: "host " + h.Metadata.Name, ports: h.Status.Interfaces}
	if h.Spec.BMC != nil {
		if address, err := resource.ParseBMCAddress(h.Spec.BMC.Address); err == nil {
			m.bmcs = append(m.bmcs, address)
		}
	}
	return m
}

// reserve says what the server is known as already. If that is nothing, no other Host can take it from now on.
func (c *census) reserve(ctx context.Context, r backend.Registration, seen []string) (known string, err error) {
	m := &machine{
		uid: r.Host.UID, title: "host " + r.Host.Name, bmcs: []resource.BMCAddress{r.BMC.BMCAddress},
		ports: resource.WithStatedPorts(nil, r.Ports), seen: seen,
	}
	resolve(ctx, []*machine{m})
	if err := c.lock(ctx); err != nil {
		return "", err
	}
	defer c.mu.Unlock()
	if known = c.known.find(m); known == "" {
		c.known.add(m)
		c.reserved[m.uid] = m
	} else {
		delete(c.reserved, m.uid)
	}
	return known, nil
}

// serverFor gives the id of the server that was registered for the host, if there is one.
func (c *census) serverFor(ctx context.Context, h *api.Host) (string, error) {
	if err := c.lock(ctx); err != nil {
		return "", err
	}
	defer c.mu.Unlock()
	return c.madeFor[h.Metadata.UID], nil
}

// hasBMC reports whether the back end reaches the server with that id through the BMC.
func (c *census) hasBMC(ctx context.Context, id string, address resource.BMCAddress) (bool, error) {
	m := &machine{bmcs: []resource.BMCAddress{address}}
	resolve(ctx, []*machine{m})
	if err := c.lock(ctx); err != nil {
		return false, err
	}
	defer c.mu.Unlock()
	only := newMachines()
	if server := c.servers[id]; server != nil {
		only.add(server)
	}
	return only.find(m) != "", nil
}

// resolve gives each BMC that is known by name its IP addresses too.
func resolve(ctx context.Context, all []*machine) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	var lookups errgroup.Group
	lookups.SetLimit(32)
	byName := func(a resource.BMCAddress) bool { _, err := netip.ParseAddr(a.Host); return err != nil }
	for _, m := range all {
		if m.resolved || !slices.ContainsFunc(m.bmcs, byName) {
			continue
		}
		lookups.Go(func() error {
			for _, address := range slices.Clone(m.bmcs) {
				ips, _ := net.DefaultResolver.LookupHost(ctx, address.Host)
				for _, address.Host = range ips {
					m.bmcs = append(m.bmcs, address)
				}
			}
			m.resolved = true
			return nil
		})
	}
	_ = lookups.Wait() // none fails
}
