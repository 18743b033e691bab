package hardware

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// Place is where a port is. The zero value is isolated.
type Place struct {
	Provisioning bool `json:"provisioning,omitempty"`
	// Subnet is a subnet's ID, and Address the port's on it.
	Subnet  string     `json:"subnet,omitempty"`
	Address netip.Addr `json:"address,omitzero"`
	// Tag is set if the subnet's frames carry one.
	Tag int `json:"tag,omitempty"`
	// Bond is set on every port of a bond. Its subnets are shown on the first.
	Bond api.BondMode `json:"bond,omitempty"`
}

// allPorts has the ports, and after them the VLANs that are on top of them.
func (m *Machine) allPorts() []Port { return slices.Concat(m.Ports, m.VLANs) }

func (m *Machine) places() (places []Place) {
	for _, p := range m.allPorts() {
		places = append(places, p.Place)
	}
	return places
}

// Wire sets all of a machine's ports or, if one cannot be set, none.
func (r *Rack) Wire(w fabric.Wiring) error {
	if len(w.Links) == 0 {
		return nil
	}
	m := r.byMAC[w.Links[0].MAC]
	if m == nil {
		return fmt.Errorf("%w: none has the MAC %s", ErrNoMachine, w.Links[0].MAC)
	}
	ports, err := r.plan(m, w.Links)
	if err != nil {
		return err
	}
	moved := m.Handover == nil || !slices.Equal(ports, m.allPorts())
	if !moved && *m.Handover == w.Handover {
		return nil
	}
	r.vacate(m)
	m.Ports, m.VLANs = slices.Clip(ports[:len(m.Ports)]), ports[len(m.Ports):]
	m.Handover = &w.Handover
	r.occupy(m)
	if moved {
		m.record(Actor{}, Move)
	}
	m.save()
	r.leasesChanged(m)
	return nil
}

// plan gives what allPorts is to become.
func (r *Rack) plan(m *Machine, links []fabric.Link) ([]Port, error) {
	ports := slices.Clone(m.Ports)
	for i := range ports {
		ports[i].Place = Place{}
	}
	for _, link := range links {
		if bonded := link.Bonding != ""; bonded != (len(link.Others) > 0) || bonded && len(link.Attachments) == 0 {
			return nil, fmt.Errorf("%s of %s: a bond needs a mode, several ports and a subnet", link.Name, m.Name)
		}
		first := -1
		for _, want := range slices.Backward(link.Ports()) {
			if first = slices.IndexFunc(m.Ports, func(p Port) bool { return p.MAC == want.MAC }); first < 0 {
				return nil, fmt.Errorf("%s has no port with the MAC %s", m.Name, want.MAC)
			}
			ports[first].Place = Place{Provisioning: link.OnProvisioning && len(link.Attachments) == 0, Bond: link.Bonding}
		}
		for _, a := range link.Attachments {
			if err := r.checkAttachment(m, ports, a); err != nil {
				return nil, fmt.Errorf("%s of %s: %w", link.Name, m.Name, err)
			}
			port := ports[first]
			port.Subnet, port.Address = a.Subnet.ID, a.Address
			switch {
			case a.Tagged:
				port.Tag = a.Subnet.Segment
				ports = append(ports, port)
			case ports[first].Subnet != "":
				return nil, fmt.Errorf("%s of %s has two subnets without a tag", link.Name, m.Name)
			default:
				ports[first] = port
			}
		}
	}
	return ports, nil
}

func (r *Rack) checkAttachment(m *Machine, planned []Port, a fabric.Attachment) error {
	repeated := slices.ContainsFunc(planned, func(p Port) bool { return p.Subnet == a.Subnet.ID && p.Address == a.Address })
	switch s := r.subnets[a.Subnet.ID]; {
	case s == nil:
		return fmt.Errorf("subnet %s does not exist", a.Subnet.ID)
	case !s.CIDR.Contains(a.Address) || a.Address == s.Gateway:
		return fmt.Errorf("%s is no host address in %s", a.Address, s.CIDR)
	case repeated || s.holders[a.Address] != nil && s.holders[a.Address] != m:
		return fmt.Errorf("another port has %s", a.Address)
	case a.Tagged && (s.Segment == 0 || s.Segment != a.Subnet.Segment):
		return fmt.Errorf("subnet %s is not in VLAN %d", s.ID, a.Subnet.Segment)
	}
	return nil
}

func (r *Rack) occupy(m *Machine) {
	for _, p := range m.allPorts() {
		if p.Subnet != "" {
			r.subnets[p.Subnet].holders[p.Address] = m
		}
	}
}

// vacate isolates every port.
func (r *Rack) vacate(m *Machine) {
	for _, p := range m.allPorts() {
		if p.Subnet != "" {
			delete(r.subnets[p.Subnet].holders, p.Address)
		}
	}
	m.Ports, m.VLANs = slices.Clone(m.Ports), nil
	for i := range m.Ports {
		m.Ports[i].Place = Place{}
	}
}
