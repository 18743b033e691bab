// Package simnet is the network manager of a simulated rack without packets.
// It tells the rack what exists and where each port is, and passes on the
// leases that the rack's hosts take.
package simnet

import (
	"context"
	"errors"
	"net/netip"
	"net/url"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/control"
)

// Settings say where the rack is.
type Settings struct {
	URL string `json:"url"`
}

// Driver is the manager. All its state is in the rack.
type Driver struct {
	rack *control.Client
	log  *zap.Logger
}

var _ interface {
	fabric.Networks
	fabric.Ports
	fabric.Segments
	fabric.Namer
	fabric.Translations
	fabric.Runner
	fabric.Auditor
} = (*Driver)(nil)

// New checks the settings. It contacts nothing.
func New(s Settings, log *zap.Logger) (*Driver, error) {
	if u, err := url.Parse(s.URL); err != nil || u.Scheme != "http" || u.Host == "" {
		return nil, errors.New("url: must be the simulated rack's, such as http://127.0.0.1:40000")
	}
	return &Driver{rack: control.NewClient(s.URL), log: log}, nil
}

func tell[In any](ctx context.Context, d *Driver, call control.Call[In, control.None], in In) error {
	_, err := call.Do(ctx, d.rack, in)
	return err
}

// EnsureNetwork implements fabric.Networks.
func (d *Driver) EnsureNetwork(ctx context.Context, n fabric.Network) error {
	return tell(ctx, d, control.EnsureNetwork, n)
}

// RemoveNetwork implements fabric.Networks.
func (d *Driver) RemoveNetwork(ctx context.Context, id string) error {
	return tell(ctx, d, control.RemoveNetwork, id)
}

// EnsureSubnet implements fabric.Networks.
func (d *Driver) EnsureSubnet(ctx context.Context, s fabric.Subnet) error {
	return tell(ctx, d, control.EnsureSubnet, s)
}

// RemoveSubnet implements fabric.Networks.
func (d *Driver) RemoveSubnet(ctx context.Context, s fabric.Subnet) error {
	return tell(ctx, d, control.RemoveSubnet, s.ID)
}

// Wire implements fabric.Ports.
func (d *Driver) Wire(ctx context.Context, w fabric.Wiring) error {
	return tell(ctx, d, control.Wire, w)
}

// Traits implements fabric.Ports. With no packets there is nothing to filter.
func (*Driver) Traits() fabric.Traits {
	return fabric.Traits{Enforcement: fabric.Nowhere, Isolates: true, HearsSystems: true, Bonds: true, MultiSwitchLACP: true, Tags: true, IPv6: true, PeerGroups: true}
}

// Resolvers implements fabric.Namer.
func (*Driver) Resolvers(s fabric.Subnet) []netip.Addr { return []netip.Addr{s.Gateway} }

// SegmentRange implements fabric.Segments. A tagged subnet needs a VLAN.
func (*Driver) SegmentRange() (first, last int) { return 100, fabric.UsableVLANs.Last }

// SegmentsInUse implements fabric.Segments.
func (d *Driver) SegmentsInUse(ctx context.Context) (map[int]bool, error) {
	return control.Segments.Do(ctx, d.rack, control.None{})
}

// EnsureTranslation implements fabric.Translations.
func (d *Driver) EnsureTranslation(ctx context.Context, t fabric.Translation) error {
	return tell(ctx, d, control.EnsureTranslation, t)
}

// RemoveTranslation implements fabric.Translations.
func (d *Driver) RemoveTranslation(ctx context.Context, id string) error {
	return tell(ctx, d, control.RemoveTranslation, id)
}

// Audit implements fabric.Auditor.
func (d *Driver) Audit(ctx context.Context) ([]fabric.Stamped, error) {
	return control.Audit.Do(ctx, d.rack, control.None{})
}
