package hardware

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Place is where a port is. The zero value is isolated.
type Place struct {
	Provisioning bool `json:"provisioning,omitempty"`
	// Subnet is a subnet's ID, and Address the port's on it.
	Subnet  string     `json:"subnet,omitempty"`
	Address netip.Addr `json:"address,omitzero"`
}

func (m *Machine) places() []Place {
	places := make([]Place, len(m.Ports))
	for i, p := range m.Ports {
		places[i] = p.Place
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
	places, err := r.plan(m, w.Links)
	if err != nil {
		return err
	}
	moved := m.Handover == nil || !slices.Equal(places, m.places())
	if !moved && *m.Handover == w.Handover {
		return nil
	}
	for i, p := range m.Ports {
		if p.Subnet != "" {
			delete(r.subnets[p.Subnet].holders, p.Address)
		}
		m.Ports[i].Place = places[i]
	}
	m.Handover = &w.Handover
	r.occupy(m)
	if moved {
		m.record(Actor{}, Move)
	}
	m.save()
	r.leasesChanged(m)
	return nil
}

func (r *Rack) plan(m *Machine, ports []fabric.Link) ([]Place, error) {
	places := make([]Place, len(m.Ports))
	for _, want := range ports {
		i := slices.IndexFunc(m.Ports, func(p Port) bool { return p.MAC == want.MAC })
		if i < 0 {
			return nil, fmt.Errorf("%s has no port with the MAC %s", m.Name, want.MAC)
		}
		if want.Untagged() == nil {
			places[i] = Place{Provisioning: want.OnProvisioning}
			continue
		}
		place := Place{Subnet: want.Untagged().Subnet.ID, Address: want.Untagged().Address}
		switch s := r.subnets[place.Subnet]; {
		case s == nil:
			return nil, fmt.Errorf("%s of %s: subnet %s does not exist", want.Name, m.Name, place.Subnet)
		case !s.CIDR.Contains(place.Address) || place.Address == s.Gateway:
			return nil, fmt.Errorf("%s of %s: %s is no host address in %s", want.Name, m.Name, place.Address, s.CIDR)
		case slices.Contains(places, place) || s.holders[place.Address] != nil && s.holders[place.Address] != m:
			return nil, fmt.Errorf("%s of %s: another port has %s", want.Name, m.Name, place.Address)
		}
		places[i] = place
	}
	return places, nil
}

func (r *Rack) occupy(m *Machine) {
	for _, p := range m.Ports {
		if p.Subnet != "" {
			r.subnets[p.Subnet].holders[p.Address] = m
		}
	}
}
