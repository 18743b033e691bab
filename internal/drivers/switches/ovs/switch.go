package ovs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// Switch is a bridge that hosts are cabled to. The site adds their ports.
type Switch struct {
	bridge
	isolationVLAN int
	// rulesAt is where the bridge took rules, or should have, when it was last asked.
	rulesAt atomic.Pointer[ovsdb.Address]
}

var _ fabric.Switch = (*Switch)(nil)

// NewSwitch contacts nothing. Isolated ports become protected ports in
// isolationVLAN, which no other port of any switch may be in.
func NewSwitch(s Settings, isolationVLAN int) (*Switch, error) {
	b, err := newBridge(s)
	if err != nil {
		return nil, err
	}
	return &Switch{bridge: b, isolationVLAN: isolationVLAN}, nil
}

// Port implements fabric.Switch.
func (s *Switch) Port(ctx context.Context, name string) (fabric.SwitchPort, error) {
	return s.port(ctx, name, ovsdb.EveryRow)
}

func (s *Switch) isolated() access { return access{vlan: s.isolationVLAN, protected: true} }

func (s *Switch) access(to fabric.Access) access {
	switch {
	case to.Isolated():
		return s.isolated()
	case !to.OnSubnet():
		return access{vlan: to.VLAN, protected: true}
	}
	return access{vlan: to.VLAN, tagged: to.Tagged, subnetID: to.SubnetID, hostID: to.HostID}
}

// SetPort implements fabric.Switch. The new guards are added before the port changes,
// and the old ones go after.
func (s *Switch) SetPort(ctx context.Context, name string, to fabric.Access) error {
	names, want := []string{name}, s.access(to)
	if len(to.Bond) > 1 {
		names, want.primary = to.Bond, name
	}
	var unsettled []string
	err := s.session(ctx, func(c *ovsdb.Conn) error {
		var marked []string
		guards := map[string][]match{}
		err := s.change(c, names, ovsdb.EveryRow, func(all ports) ([]ovsdb.Op, error) {
			old, err := s.takeOver(all, names, to)
			if err != nil {
				return nil, err
			}
			for _, p := range old {
				for _, member := range p.memberNames() {
					if guards[member] = nil; slices.Contains(names, member) {
						guards[member] = forbidden(to)
					}
				}
			}
			writes := want.update(old[0])
			if len(old) > 1 || len(old[0].members) != len(names) {
				writes = s.regroup(old, names, want)
			}
			if len(writes) > 0 || old[0].unsettled() {
				// Each member is now in a port of its own name, in the old one, or in a new bond.
				marked = append(slices.Sorted(maps.Keys(guards)), old[0].Name, bondPrefix+name)
			}
			if len(writes) == 0 {
				return nil, nil
			}
			if !to.Isolated() {
				err = s.guard(ctx, c, guards, addRules)
			}
			return append(writes, markUnsettled(marked, true)...), err
		})
		if err != nil {
			return err
		}
		unsettled = marked
		return s.guard(ctx, c, guards, replaceRules)
	})
	if len(unsettled) > 0 {
		err = errors.Join(err, s.settle(ctx, names, unsettled))
	}
	return err
}

// takeOver finds the ports that have the named members, unless one may not be set.
func (s *Switch) takeOver(all ports, names []string, to fabric.Access) (found ports, err error) {
	for _, name := range names {
		p, _, err := all.with(name)
		if err != nil {
			return nil, err
		}
		if why := s.objection(p, slices.Concat(names, to.HostPorts), to); why != "" {
			return nil, fmt.Errorf("port %s is left alone, as %s: check the host's local_link_connection", name, why)
		}
		if !slices.Contains(found, p) {
			found = append(found, p)
		}
	}
	return found, nil
}

// objection says why a port cannot be set for a host, if there is a reason.
func (s *Switch) objection(p *port, hostPorts []string, to fabric.Access) string {
	stamp := readStamp(p.ExternalIDs)
	subnets := slices.Sorted(maps.Values(stamp.TaggedSubnets))
	if stamp.SubnetID != "" {
		subnets = slices.Insert(subnets, 0, stamp.SubnetID)
	}
	switch {
	case s.isUplink(p):
		return "it is an uplink"
	case stamp.HostID != "" && stamp.HostID == to.HostID:
		return "" // Whatever was done to it since, it is this host's.
	case stamp.HostID != "":
		return fmt.Sprintf("it is on subnet %s for host %s", strings.Join(subnets, ", "), stamp.HostID)
	case stamp.SubnetID != "":
		return "it is the gateway's port on subnet " + stamp.SubnetID
	}
	for _, member := range p.members {
		if !slices.Contains(hostPorts, member.Name) {
			return fmt.Sprintf("it is in bond %s with %s, which is not the host's", p.Name, member.Name)
		}
		if !slices.Contains([]string{"", "system", "dpdk", "afxdp"}, member.Type) {
			return "it is of type " + member.Type
		}
	}
	// A trunk of nothing but the host's own VLANs has lost its stamp, or is being adopted.
	isTrunk := len(p.Trunks) > 0 || p.Mode.One() != "" && p.Mode.One() != "access"
	isOwn := len(p.Trunks) > 0 && to.OnSubnet() &&
		!slices.ContainsFunc(slices.Concat(p.Tag, p.Trunks), func(vlan int) bool { return vlan != to.VLAN && to.Tagged[vlan] == "" })
	if isTrunk && !isOwn {
		return "it is set up as a trunk"
	}
	return ""
}
