package crash

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/flat"
	"github.com/metalbus/metalbus/internal/drivers/networks/simnet"
)

// gateway is what the linux manager does. No other is a Keeper.
type gateway interface {
	fabric.Networks
	fabric.Ports
	fabric.Translations
	fabric.Segments
	fabric.Runner
	fabric.Auditor
	fabric.Keeper
	fabric.Namer
}

// watchCalls makes each call an effect, for the managers that work on the
// kernel or a file, where no proxy fits.
func (r *run) watchCalls(_ string, env *service.Env) {
	for i, m := range env.Managers {
		switch d := m.Driver.(type) {
		case *flat.Driver:
			env.Managers[i].Driver = flatCalls{calls{r, "flat ", d, d}, d}
		case *simnet.Driver:
			env.Managers[i].Driver = notedWiring{d, r}
		case gateway:
			env.Managers[i].Driver = gatewayCalls{calls{r, "linux ", d, d}, d, d, d, d, d, d}
		}
	}
}

// notedWiring is not struck.
type notedWiring struct {
	*simnet.Driver
	run *run
}

func (n notedWiring) Wire(ctx context.Context, w fabric.Wiring) error {
	err := n.Driver.Wire(ctx, w)
	n.run.mu.Lock()
	defer n.run.mu.Unlock()
	n.run.wired = n.run.wired || err == nil && !n.run.dead
	return err
}

type calls struct {
	run      *run
	prefix   string
	networks fabric.Networks
	fabric.Ports
}

func call[T any](ctx context.Context, c calls, name string, method func(context.Context, T) error, argument T) error {
	return c.run.effect(c.prefix+name, func() error { return method(ctx, argument) })
}

func (c calls) EnsureNetwork(ctx context.Context, n fabric.Network) error {
	return call(ctx, c, "EnsureNetwork", c.networks.EnsureNetwork, n)
}

func (c calls) RemoveNetwork(ctx context.Context, id string) error {
	return call(ctx, c, "RemoveNetwork", c.networks.RemoveNetwork, id)
}

func (c calls) EnsureSubnet(ctx context.Context, s fabric.Subnet) error {
	return call(ctx, c, "EnsureSubnet", c.networks.EnsureSubnet, s)
}

func (c calls) RemoveSubnet(ctx context.Context, s fabric.Subnet) error {
	return call(ctx, c, "RemoveSubnet", c.networks.RemoveSubnet, s)
}

func (c calls) Wire(ctx context.Context, w fabric.Wiring) error {
	return call(ctx, c, "Wire", c.Ports.Wire, w)
}

type flatCalls struct {
	calls
	reader fabric.LeaseReader
}

func (c flatCalls) Leases(ctx context.Context) (leases []fabric.Lease, _ error) {
	err := c.run.effect(c.prefix+"Leases", func() (err error) { leases, err = c.reader.Leases(ctx); return err })
	if err != nil {
		return nil, err
	}
	return leases, nil
}

type gatewayCalls struct {
	calls
	translations fabric.Translations
	fabric.Segments
	fabric.Runner
	fabric.Auditor
	fabric.Keeper
	fabric.Namer
}

func (c gatewayCalls) EnsureTranslation(ctx context.Context, t fabric.Translation) error {
	return call(ctx, c.calls, "EnsureTranslation", c.translations.EnsureTranslation, t)
}

func (c gatewayCalls) RemoveTranslation(ctx context.Context, id string) error {
	return call(ctx, c.calls, "RemoveTranslation", c.translations.RemoveTranslation, id)
}
