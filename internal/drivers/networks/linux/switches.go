//go:build linux

package linux

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
)

// switchPanel is switch mode: a subnet is a VLAN, which the gateway reaches
// through its trunk bridge. Bonds and tags end at the switch.
type switchPanel struct {
	*Driver
	leaves *leaves.Leaves
	trunk  *ovs.Trunk
	// claiming makes the check that a VLAN is free, and its use, one step.
	claiming sync.Mutex
}

func newSwitchPanel(d *Driver) (*switchPanel, error) {
	switches, err := leaves.New(d.settings.Switching.Settings, d.settings.Accept, func(s fabric.Subnet) net.HardwareAddr { return ownMAC(s.ID) })
	if err != nil {
		return nil, err
	}
	trunk, err := ovs.NewTrunk(d.settings.Switching.Trunk)
	if err != nil {
		return nil, fmt.Errorf("switching.trunk.%w", err)
	}
	return &switchPanel{Driver: d, leaves: switches, trunk: trunk}, nil
}

func (s *switchPanel) check(w fabric.Wiring) error { return s.leaves.Check(w) }

func (s *switchPanel) leave(ctx context.Context, w fabric.Wiring) error {
	return s.leaves.Leave(ctx, w)
}

func (s *switchPanel) join(ctx context.Context, w fabric.Wiring) error { return s.leaves.Join(ctx, w) }

func (s *switchPanel) sweep(ctx context.Context, w fabric.Wiring) error {
	return s.leaves.Sweep(ctx, w)
}

// allPorts fails unless every switch answers: what one does not show may be in use.
func (s *switchPanel) allPorts(ctx context.Context) (all leaves.Ports, err error) {
	onTrunk, err := s.trunk.Ports(ctx)
	if err != nil {
		return nil, failed("trunk bridge", err)
	}
	for _, port := range onTrunk {
		all = append(all, leaves.Port{SwitchPort: port, Where: "port " + port.Name + " of the trunk bridge"})
	}
	onSwitches, err := s.leaves.Ports(ctx)
	if err != nil {
		return nil, err
	}
	return append(all, onSwitches...), nil
}

func (s *switchPanel) segmentsInUse(ctx context.Context) (map[int]bool, error) {
	ports, err := s.allPorts(ctx)
	return ports.VLANs(), err
}

func (s *switchPanel) audit(ctx context.Context) ([]fabric.Stamped, error) {
	ports, err := s.allPorts(ctx)
	return ports.Stamps(), err
}

// Examine implements fabric.Examiner.
func (d *Driver) Examine(ctx context.Context) ([]events.Finding, error) {
	if s, ok := d.panel.(*switchPanel); ok {
		return s.leaves.Examine(ctx)
	}
	return nil, nil
}

// Watch implements fabric.Watcher.
func (d *Driver) Watch(ctx context.Context, forgot func()) {
	if s, ok := d.panel.(*switchPanel); ok {
		s.leaves.Watch(ctx, forgot)
	}
}

var _ jobs.User = (*Driver)(nil)

// UseJobs implements jobs.User.
func (d *Driver) UseJobs(manager string, t *jobs.Tracker) error {
	if s, ok := d.panel.(*switchPanel); ok {
		return s.leaves.UseJobs(manager, t)
	}
	return nil
}

// Actions implements jobs.User.
func (d *Driver) Actions() []string {
	if s, ok := d.panel.(*switchPanel); ok {
		return s.leaves.Actions()
	}
	return nil
}
