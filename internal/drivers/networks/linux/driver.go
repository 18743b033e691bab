//go:build linux

package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// Driver is the gateway.
type Driver struct {
	settings         Settings
	blocked, allowed []netip.Prefix
	resolvers        []netip.AddrPort
	dir              netns.Dir
	log              *zap.Logger
	panel            panel

	// running is held for reading by every call, so that stopping waits for them.
	running sync.RWMutex
	taken   func(context.Context, fabric.Lease) error
	// gateway is nil unless the driver runs.
	gateway *space

	// mu guards the index and all work in the kernel, which does such work one
	// piece at a time anyway. It is never held while a switch is asked.
	mu sync.Mutex
	index
}

var _ interface {
	fabric.Networks
	fabric.Ports
	fabric.Segments
	fabric.Translations
	fabric.Runner
	fabric.Prober
	fabric.Keeper
	fabric.Namer
	fabric.Ender
	fabric.Auditor
	fabric.Examiner
	fabric.Watcher
} = (*Driver)(nil)

// panel is how hosts' cables reach subnets: directly, or through switches.
type panel interface {
	// connect makes a subnet, whose bridge is there, reachable for cables.
	connect(ctx context.Context, s fabric.Subnet) error
	// disconnect undoes connect.
	disconnect(ctx context.Context, s fabric.Subnet) error

	// check refuses a wiring that cannot be carried.
	check(w fabric.Wiring) error
	// leave takes each port off where it does not belong. One that fails does not keep
	// the others from leaving.
	leave(ctx context.Context, w fabric.Wiring) error
	// join puts ports that have left on their subnets or the provisioning network.
	join(ctx context.Context, w fabric.Wiring) error
	// sweep isolates the ports that are stamped for the host but not in the wiring.
	sweep(ctx context.Context, w fabric.Wiring) error

	segmentsInUse(ctx context.Context) (map[int]bool, error)
	// audit lists the stamps outside the gateway's kernel.
	audit(ctx context.Context) ([]fabric.Stamped, error)
}

// New checks the settings. It touches nothing until Start.
func New(settings Settings, log *zap.Logger) (*Driver, error) {
	settings.NamespaceDir = cmp.Or(settings.NamespaceDir, defaultNamespaceDir)
	blocked, err := fabric.ParseDualRanges("blocked", settings.Blocked)
	allowed, allowedErr := fabric.ParseDualRanges("allowed", settings.Allowed)
	blocked = slices.Concat(alwaysBlocked, blocked)
	resolvers, resolversErr := parseResolvers(settings.Resolvers)
	if err := errors.Join(err, allowedErr, resolversErr, checkAllowed(allowed, blocked), settings.validate()); err != nil {
		return nil, err
	}
	d := &Driver{settings: settings, blocked: blocked, allowed: allowed, resolvers: resolvers, dir: netns.Dir(settings.NamespaceDir), log: log}
	d.panel = cablePanel{d}
	if settings.Switching != nil {
		if d.panel, err = newSwitchPanel(d); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Start implements fabric.Runner. It reads what an earlier run left, and changes
// nothing but the guard.
func (d *Driver) Start(ctx context.Context, taken func(context.Context, fabric.Lease) error) (func(), error) {
	d.running.Lock()
	defer d.running.Unlock()
	if d.gateway != nil {
		return nil, errors.New("the linux manager is running already")
	}
	if err := d.openGateway(); err != nil {
		return nil, err
	}
	d.taken, d.index = taken, newIndex()
	if err := d.adopt(); err != nil {
		d.release()
		return nil, err
	}
	watched, err := nft.WatchTables(ctx, d.gateway.ns, d.mendGuard)
	if err != nil {
		d.release()
		return nil, err
	}
	d.mendGuard()
	stopped := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(stopped)
		watched()
		d.running.Lock()
		defer d.running.Unlock()
		d.release()
	})
	return func() { <-stopped }, nil
}

// release lets go of sockets and handles. The kernel goes on forwarding.
func (d *Driver) release() {
	for _, n := range d.networks {
		n.close()
	}
	d.gateway.close()
	d.gateway, d.index = nil, index{}
}

// call runs one of the exported calls, and says in an error what it was about.
func (d *Driver) call(ctx context.Context, what string, work func() error) error {
	d.running.RLock()
	defer d.running.RUnlock()
	err := ctx.Err()
	if err == nil && d.gateway == nil {
		err = errors.New("the linux manager is not running")
	}
	if err == nil {
		err = work()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// locked runs work that uses the index or the kernel.
func (d *Driver) locked(work func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return work()
}

// Traits implements fabric.Ports.
func (d *Driver) Traits() fabric.Traits {
	traits := fabric.Traits{Enforcement: fabric.AtPort, Isolates: true, HearsSystems: true, IPv6: true, PeerGroups: true}
	if d.settings.Switching != nil {
		traits.Enforcement, traits.Bonds, traits.Tags = fabric.AtGateway, true, true
	}
	return traits
}

// SegmentRange implements fabric.Segments.
func (d *Driver) SegmentRange() (first, last int) {
	if s := d.settings.Switching; s != nil {
		return s.VLANs.First, s.VLANs.Last
	}
	return 0, 0
}

// SegmentsInUse implements fabric.Segments.
func (d *Driver) SegmentsInUse(ctx context.Context) (map[int]bool, error) {
	return d.panel.segmentsInUse(ctx)
}
