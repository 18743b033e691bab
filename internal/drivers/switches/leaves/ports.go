package leaves

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Port is a port of a switch, or of a bridge of the manager's own.
type Port struct {
	fabric.SwitchPort
	// Where tells the operator how to find it.
	Where string
}

// Ports is what is on the equipment at one time.
type Ports []Port

// Ports fails unless every switch answers: what one does not show may be in use.
func (l *Leaves) Ports(ctx context.Context) (all Ports, err error) {
	err = l.eachPort(ctx, func(sw *leaf, port fabric.SwitchPort) error {
		all = append(all, Port{SwitchPort: port, Where: "port " + port.Name + " of " + sw.label})
		return nil
	})
	return all, err
}

func (l *Leaves) eachPort(ctx context.Context, visit func(*leaf, fabric.SwitchPort) error) error {
	var problems []error
	for _, sw := range l.all {
		ports, err := sw.Ports(ctx)
		problems = append(problems, failed(sw.label, err))
		for _, port := range ports {
			problems = append(problems, visit(sw, port))
		}
	}
	return errors.Join(problems...)
}

// subnets has each VLAN that the port carries, with the subnet that it is stamped for there.
func (p Port) subnets() map[int]string {
	subnets := map[int]string{}
	for _, vlan := range p.Tagged {
		subnets[vlan] = p.TaggedSubnets[vlan]
	}
	subnets[p.VLAN] = p.SubnetID
	return subnets
}

// VLANs gives those that are in use, whoever put them there.
func (ports Ports) VLANs() map[int]bool {
	used := map[int]bool{}
	for _, port := range ports {
		for vlan := range port.subnets() {
			used[vlan] = true
		}
	}
	delete(used, 0)
	return used
}

// CheckFree refuses a subnet whose VLAN is another's.
func (ports Ports) CheckFree(subnet fabric.Subnet) error {
	for _, port := range ports {
		switch stamp, carried := port.subnets()[subnet.Segment]; {
		case !carried || stamp == subnet.ID:
		case stamp != "":
			return fmt.Errorf("VLAN %d is in use on %s, for subnet %s", subnet.Segment, port.Where, stamp)
		case !subnet.Inherited:
			return fmt.Errorf("VLAN %d is in use on %s, which is not ours", subnet.Segment, port.Where)
		}
	}
	return nil
}

// Stamps has one for each subnet of each port. A port without a host is a subnet's own.
// Of one that is listed twice, as on a bridge that is also a switch, the later counts.
func (ports Ports) Stamps() []fabric.Stamped {
	var stamps []fabric.Stamped
	seen := map[[3]string]bool{}
	for _, port := range slices.Backward(ports) {
		kind, subnets := "port", port.subnets()
		if port.HostID == "" {
			kind = "subnet"
		}
		for _, vlan := range slices.Sorted(maps.Keys(subnets)) {
			if key := [3]string{subnets[vlan], port.HostID, port.Name}; subnets[vlan] != "" && !seen[key] {
				seen[key] = true
				stamps = append(stamps, fabric.Stamped{Kind: kind, ID: subnets[vlan], Where: fmt.Sprintf("%s, in VLAN %d", port.Where, vlan)})
			}
		}
	}
	return stamps
}
