//go:build linux

package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
)

// switchPanel is switch mode: a subnet is a VLAN, which the gateway reaches
// through its trunk bridge.
type switchPanel struct {
	*Driver
	trunk    *ovs.Trunk
	switches []*rackSwitch
	byKey    map[string]*rackSwitch
	// claiming makes the check that a VLAN is free, and its use, one step.
	claiming sync.Mutex
}

type rackSwitch struct {
	fabric.Switch
	label            string
	provisioningVLAN int
}

func newSwitchPanel(d *Driver) (*switchPanel, error) {
	trunk, err := ovs.NewTrunk(d.settings.Switching.Trunk)
	if err != nil {
		return nil, fmt.Errorf("switching.trunk.%w", err)
	}
	p := &switchPanel{Driver: d, trunk: trunk, byKey: map[string]*rackSwitch{}}
	for i, s := range d.settings.Switching.Switches {
		driver, err := s.driver()
		if err != nil {
			return nil, fmt.Errorf("switching.switches[%d].%w", i, err)
		}
		sw := &rackSwitch{Switch: driver, label: "switch " + cmp.Or(s.Name, s.ID), provisioningVLAN: cmp.Or(s.ProvisioningVLAN, d.settings.Switching.ProvisioningVLAN)}
		p.switches = append(p.switches, sw)
		for _, key := range switchKeys(s.ID, s.Name) {
			p.byKey[key] = sw
		}
	}
	return p, nil
}

// switchOf never guesses: the same port of another switch is another host's.
func (s *switchPanel) switchOf(p fabric.Link) (*rackSwitch, error) {
	var found *rackSwitch
	for _, key := range switchKeys(p.SwitchID, p.SwitchName) {
		sw := s.byKey[key]
		if found != nil && sw != nil && sw != found {
			return nil, fmt.Errorf("its switch id means %s, but its switch name means %s: mend its local_link_connection", found.label, sw.label)
		}
		found = cmp.Or(found, sw)
	}
	if found == nil {
		return nil, fmt.Errorf("no switch has id %q or name %q: add it to switching.switches", p.SwitchID, p.SwitchName)
	}
	return found, nil
}

func (sw *rackSwitch) access(hostID string, p fabric.Link) fabric.Access {
	switch {
	case p.Untagged() != nil:
		return fabric.Access{HostID: hostID, VLAN: p.Untagged().Subnet.Segment, SubnetID: p.Untagged().Subnet.ID}
	case p.OnProvisioning:
		return fabric.Access{HostID: hostID, VLAN: sw.provisioningVLAN}
	}
	return fabric.Access{HostID: hostID}
}

func (s *switchPanel) entry(p fabric.Link) string {
	_, onBridge := trunkNames(p.Untagged().Subnet.ID)
	return onBridge
}

func (s *switchPanel) leave(ctx context.Context, hostID string, p fabric.Link) error {
	sw, err := s.switchOf(p)
	if err != nil {
		return err
	}
	if want := sw.access(hostID, p); want.VLAN != 0 {
		is, err := sw.Port(ctx, p.SwitchPort)
		if err != nil {
			return failed(sw.label, err)
		}
		// A lost stamp is no reason to cut a port off; join puts it back.
		if is.VLAN == want.VLAN && len(is.Tagged) == 0 && (is.HostID == "" || is.HostID == hostID && is.SubnetID == want.SubnetID) {
			return nil
		}
	}
	return failed(sw.label, sw.SetPort(ctx, p.SwitchPort, fabric.Access{HostID: hostID}))
}

func (s *switchPanel) join(ctx context.Context, hostID string, p fabric.Link) error {
	sw, err := s.switchOf(p)
	if err != nil {
		return err
	}
	return failed(sw.label, sw.SetPort(ctx, p.SwitchPort, sw.access(hostID, p)))
}

func (s *switchPanel) sweep(ctx context.Context, w fabric.Wiring) error {
	return s.eachPort(ctx, func(sw *rackSwitch, port fabric.SwitchPort) error {
		if port.HostID != w.HostID || slices.ContainsFunc(w.Links, func(p fabric.Link) bool {
			on, _ := s.switchOf(p)
			return on == sw && p.SwitchPort == port.Name
		}) {
			return nil
		}
		return failed(sw.label, sw.SetPort(ctx, port.Name, fabric.Access{HostID: w.HostID}))
	})
}

// eachPort visits the ports of all switches.
func (s *switchPanel) eachPort(ctx context.Context, visit func(*rackSwitch, fabric.SwitchPort) error) error {
	var problems []error
	for _, sw := range s.switches {
		ports, err := sw.Ports(ctx)
		problems = append(problems, failed(sw.label, err))
		for _, port := range ports {
			problems = append(problems, visit(sw, port))
		}
	}
	return errors.Join(problems...)
}

// placedPort is a port of a switch or of the trunk bridge.
type placedPort struct {
	fabric.SwitchPort
	where string
}

func (p placedPort) vlans() []int { return append([]int{p.VLAN}, p.Tagged...) }

// allPorts fails unless every switch answers: what one does not show may be in use.
func (s *switchPanel) allPorts(ctx context.Context) ([]placedPort, error) {
	onTrunk, err := s.trunk.Ports(ctx)
	if err != nil {
		return nil, failed("trunk bridge", err)
	}
	var all []placedPort
	for _, port := range onTrunk {
		all = append(all, placedPort{port, "port " + port.Name + " of the trunk bridge"})
	}
	err = s.eachPort(ctx, func(sw *rackSwitch, port fabric.SwitchPort) error {
		all = append(all, placedPort{port, "port " + port.Name + " of " + sw.label})
		return nil
	})
	return all, err
}

func (s *switchPanel) segmentsInUse(ctx context.Context) (map[int]bool, error) {
	ports, err := s.allPorts(ctx)
	if err != nil {
		return nil, err
	}
	used := map[int]bool{}
	for _, port := range ports {
		for _, vlan := range port.vlans() {
			used[vlan] = true
		}
	}
	delete(used, 0)
	return used, nil
}

func (s *switchPanel) audit(ctx context.Context) ([]fabric.Stamped, error) {
	ports, err := s.allPorts(ctx)
	if err != nil {
		return nil, err
	}
	var stamps []fabric.Stamped
	// The trunk bridge may be one of the switches too.
	seen := map[[3]string]bool{}
	for _, port := range slices.Backward(ports) {
		key := [3]string{port.SubnetID, port.HostID, port.Name}
		if port.SubnetID == "" || seen[key] {
			continue
		}
		seen[key] = true
		kind := "port"
		if port.HostID == "" {
			kind = "subnet"
		}
		stamps = append(stamps, fabric.Stamped{Kind: kind, ID: port.SubnetID, Where: fmt.Sprintf("%s, in VLAN %d", port.where, port.VLAN)})
	}
	return stamps, nil
}
