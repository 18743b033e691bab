package jobswitch

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Inputs is the variable `metalbus`. Port and Link have different names so that a
// playbook for plain ports fails on a bond or a tag, where it would else ignore it.
type Inputs struct {
	Switch string `json:"switch"`
	// IsolationVLAN comes with Link, for the members that are left over from a bond.
	IsolationVLAN int      `json:"isolation_vlan,omitempty"`
	Port          *Setting `json:"port,omitempty"`
	Link          *Setting `json:"link,omitempty"`
}

// Setting is what a port is to be.
type Setting struct {
	Name string `json:"name"`
	// VLAN is 0 for a link that takes tagged frames only.
	VLAN int `json:"vlan"`
	// Isolated ports are protected: the switch forwards nothing between them.
	Isolated bool `json:"isolated"`
	// Protected is set on the provisioning network, whose hosts must reach the
	// uplinks but not one another.
	Protected bool   `json:"protected,omitempty"`
	HostID    string `json:"host_id"`
	SubnetID  string `json:"subnet_id"`
	// Gateways are whom the host must not pose as.
	Gateways []Gateway `json:"gateways,omitempty"`

	// Members and Tagged are only in a Link. Several members are an LACP bond.
	Members []string `json:"members,omitzero"`
	Tagged  []Tag    `json:"tagged,omitzero"`
}

// Tag is a subnet whose frames carry a tag.
type Tag struct {
	VLAN     int    `json:"vlan"`
	SubnetID string `json:"subnet_id"`
}

// Gateway is the router in one of a port's VLANs.
type Gateway struct {
	VLAN      int          `json:"vlan"`
	MAC       string       `json:"mac"`
	Addresses []netip.Addr `json:"addresses"`
}

func (s *Switch) inputs(name string, to fabric.Access, asLink bool) Inputs {
	want := &Setting{Name: name, VLAN: to.VLAN, Protected: !to.OnSubnet(), HostID: to.HostID, SubnetID: to.SubnetID}
	if to.Isolated() {
		want = &Setting{Name: name, VLAN: s.isolationVLAN, Isolated: true, HostID: to.HostID}
	}
	for _, vlan := range slices.Sorted(maps.Keys(to.Gateways)) {
		want.Gateways = append(want.Gateways, Gateway{VLAN: vlan, MAC: to.Gateways[vlan].MAC.String(), Addresses: to.Gateways[vlan].Addresses})
	}
	if !asLink {
		return Inputs{Switch: s.settings.Host, Port: want}
	}
	want.Members, want.Tagged = members(name, to), []Tag{}
	for _, vlan := range slices.Sorted(maps.Keys(to.Tagged)) {
		want.Tagged = append(want.Tagged, Tag{VLAN: vlan, SubnetID: to.Tagged[vlan]})
	}
	return Inputs{Switch: s.settings.Host, IsolationVLAN: s.isolationVLAN, Link: want}
}

func members(name string, to fabric.Access) []string {
	if len(to.Bond) > 1 {
		return to.Bond
	}
	return []string{name}
}

// setting is empty for a port that was never set.
func (in Inputs) setting() *Setting { return cmp.Or(in.Link, in.Port, &Setting{}) }

// outcome is how the switch shows a member once the job has succeeded.
func (in Inputs) outcome(member string) Port {
	s := in.setting()
	p := Port{Name: member, VLAN: s.VLAN, SubnetID: s.SubnetID, TaggedSubnets: s.Tagged}
	for _, tag := range s.Tagged {
		p.Tagged = append(p.Tagged, tag.VLAN)
	}
	if len(s.Members) > 1 {
		p.Bond = s.Members
	}
	if s.SubnetID != "" || len(s.Tagged) > 0 {
		p.HostID = s.HostID
	}
	return p
}

// Port is an item of the artifact `ports`. A bond is listed as its members.
type Port struct {
	Name          string   `json:"name"`
	VLAN          int      `json:"vlan"`
	Tagged        []int    `json:"tagged"`
	Bond          []string `json:"bond,omitempty"`
	HostID        string   `json:"host_id"`
	SubnetID      string   `json:"subnet_id"`
	TaggedSubnets []Tag    `json:"tagged_subnets,omitempty"`
	// Guarded says whether the port has its guards. Playbooks that set none leave it out.
	Guarded *bool `json:"guarded,omitempty"`
}

func (p Port) described() fabric.SwitchPort {
	port := fabric.SwitchPort{Name: p.Name, VLAN: p.VLAN, Bond: slices.Sorted(slices.Values(p.Bond)), HostID: p.HostID, SubnetID: p.SubnetID}
	for _, vlan := range slices.Sorted(slices.Values(p.Tagged)) {
		if vlan != p.VLAN {
			port.Tagged = append(port.Tagged, vlan)
		}
	}
	if len(p.TaggedSubnets) > 0 {
		port.TaggedSubnets = map[int]string{}
	}
	for _, tag := range p.TaggedSubnets {
		port.TaggedSubnets[tag.VLAN] = tag.SubnetID
	}
	return port
}

// checkPorts refuses an empty list, which would make every VLAN look free.
func checkPorts(ports []Port) error {
	if len(ports) == 0 || slices.ContainsFunc(ports, func(p Port) bool { return p.Name == "" }) {
		return errors.New("it must list the switch's ports, each with a name")
	}
	return nil
}
