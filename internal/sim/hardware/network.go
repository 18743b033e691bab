package hardware

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/store"
)

// network is what simnet has built. No packet crosses it, but it refuses what
// real equipment would.
type network struct {
	networks     map[string]*virtualNetwork
	subnets      map[string]*subnet
	translations map[string]fabric.Translation
	// external gives the translation that uses an address.
	external map[netip.Addr]string
}

type virtualNetwork struct {
	fabric.Network
	subnets      map[string]*subnet
	translations int
}

type subnet struct {
	fabric.Subnet
	// holders gives the machine that has each address.
	holders map[netip.Addr]*Machine
}

var errNoID = errors.New("it has no ID")

func (r *Rack) loadNetwork() error {
	r.network = network{
		networks: map[string]*virtualNetwork{}, subnets: map[string]*subnet{},
		translations: map[string]fabric.Translation{}, external: map[netip.Addr]string{},
	}
	return errors.Join(
		replay(r.db, "networks", r.EnsureNetwork),
		replay(r.db, "subnets", r.EnsureSubnet),
		replay(r.db, "translations", r.EnsureTranslation),
	)
}

func replay[T any](db *store.DB, bucket string, ensure func(T) error) error {
	values, err := store.Load[T](db, bucket)
	for _, v := range values {
		err = errors.Join(err, ensure(*v))
	}
	return err
}

// EnsureNetwork makes a network.
func (r *Rack) EnsureNetwork(n fabric.Network) error {
	old := r.networks[n.ID]
	switch {
	case n.ID == "":
		return fmt.Errorf("network %s: %w", n.CIDR, errNoID)
	case !n.CIDR.IsValid():
		return fmt.Errorf("network %s has no range", n.ID)
	case old == nil:
		r.networks[n.ID] = &virtualNetwork{Network: n, subnets: map[string]*subnet{}}
	case old.CIDR != n.CIDR:
		return fmt.Errorf("network %s has the range %s, which cannot change", n.ID, old.CIDR)
	case old.Network == n:
		return nil
	}
	r.networks[n.ID].Network = n
	r.db.Put("networks", n.ID, n)
	return nil
}

// RemoveNetwork removes a network that nothing uses.
func (r *Rack) RemoveNetwork(id string) error {
	n := r.networks[id]
	if n == nil {
		return nil
	}
	if len(n.subnets) > 0 || n.translations > 0 {
		return fmt.Errorf("network %s is in use by %d subnets and %d translations", id, len(n.subnets), n.translations)
	}
	delete(r.networks, id)
	r.db.Put("networks", id, nil)
	return nil
}

// EnsureSubnet makes or updates a subnet.
func (r *Rack) EnsureSubnet(s fabric.Subnet) error {
	if err := r.checkSubnet(s); err != nil {
		return fmt.Errorf("subnet %s (%s): %w", s.ID, s.CIDR, err)
	}
	stored := r.subnets[s.ID]
	if stored == nil {
		stored = &subnet{holders: map[netip.Addr]*Machine{}}
		r.subnets[s.ID], r.networks[s.Network.ID].subnets[s.ID] = stored, stored
	}
	served := stored.DHCP
	stored.Subnet = s
	r.db.Put("subnets", s.ID, s)
	if served != s.DHCP {
		for _, m := range stored.holders {
			r.leasesChanged(m)
		}
	}
	return nil
}

func (r *Rack) checkSubnet(s fabric.Subnet) error {
	n, old := r.networks[s.Network.ID], r.subnets[s.ID]
	switch {
	case s.ID == "":
		return errNoID
	case n == nil:
		return fmt.Errorf("its network %s does not exist", s.Network.ID)
	case !n.CIDR.Contains(s.CIDR.Addr()) || s.CIDR.Bits() < n.CIDR.Bits():
		return fmt.Errorf("it lies outside its network's %s", n.CIDR)
	case old != nil && (old.CIDR != s.CIDR || old.Network.ID != s.Network.ID):
		return errors.New("its range and network cannot change")
	case (old == nil || old.Segment != s.Segment) && r.Segments()[s.Segment]:
		return fmt.Errorf("another subnet has VLAN %d", s.Segment)
	}
	for _, other := range n.subnets {
		if other != old && other.CIDR.Overlaps(s.CIDR) {
			return fmt.Errorf("it overlaps subnet %s", other.ID)
		}
	}
	return nil
}

// RemoveSubnet removes a subnet that no port is on.
func (r *Rack) RemoveSubnet(id string) error {
	s := r.subnets[id]
	if s == nil {
		return nil
	}
	if len(s.holders) > 0 {
		return fmt.Errorf("subnet %s is in use by %d ports", id, len(s.holders))
	}
	delete(r.subnets, id)
	delete(r.networks[s.Network.ID].subnets, id)
	r.db.Put("subnets", id, nil)
	return nil
}

// EnsureTranslation replaces what the same ID did before.
func (r *Rack) EnsureTranslation(t fabric.Translation) error {
	n := r.networks[t.Network.ID]
	switch user := r.external[t.External]; {
	case t.ID == "":
		return fmt.Errorf("translation of %s: %w", t.External, errNoID)
	case n == nil:
		return fmt.Errorf("translation %s: its network %s does not exist", t.ID, t.Network.ID)
	case !t.External.IsValid():
		return fmt.Errorf("translation %s has no external address", t.ID)
	case user != "" && user != t.ID:
		return fmt.Errorf("translation %s: %s is in use by translation %s", t.ID, t.External, user)
	case t.Target.IsValid() && !n.CIDR.Contains(t.Target):
		return fmt.Errorf("translation %s: %s lies outside its network's %s", t.ID, t.Target, n.CIDR)
	}
	r.RemoveTranslation(t.ID)
	r.translations[t.ID], r.external[t.External] = t, t.ID
	n.translations++
	r.db.Put("translations", t.ID, t)
	return nil
}

// RemoveTranslation frees a translation's external address.
func (r *Rack) RemoveTranslation(id string) {
	t, ok := r.translations[id]
	if !ok {
		return
	}
	delete(r.translations, id)
	delete(r.external, t.External)
	r.networks[t.Network.ID].translations--
	r.db.Put("translations", id, nil)
}

// Translations gives every translation, by external address.
func (r *Rack) Translations() []fabric.Translation {
	return slices.SortedFunc(maps.Values(r.translations), func(a, b fabric.Translation) int { return a.External.Compare(b.External) })
}

// Segments gives the VLANs that subnets are in.
func (r *Rack) Segments() map[int]bool {
	used := map[int]bool{}
	for _, s := range r.subnets {
		if s.Segment != 0 {
			used[s.Segment] = true
		}
	}
	return used
}

// Audit lists all that simnet has built.
func (r *Rack) Audit() []fabric.Stamped {
	var found []fabric.Stamped
	for id, n := range r.networks {
		stamped := fabric.Stamped{Kind: "network", ID: id, Where: "simulated network " + n.CIDR.String()}
		if n.Routed {
			stamped.External = n.CIDR6.Addr()
		}
		found = append(found, stamped)
	}
	for id, s := range r.subnets {
		found = append(found, fabric.Stamped{Kind: "subnet", ID: id, Where: "simulated subnet " + s.CIDR.String()})
	}
	for id, t := range r.translations {
		found = append(found, fabric.Stamped{Kind: "translation", ID: id, Where: "simulated translation of " + t.External.String(), External: t.External})
	}
	for _, m := range r.machines {
		for _, p := range m.allPorts() {
			if p.Subnet != "" {
				found = append(found, fabric.Stamped{Kind: "port", ID: p.Subnet, Where: p.Name + " of " + m.Name})
			}
		}
	}
	slices.SortFunc(found, func(a, b fabric.Stamped) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Where, b.Where))
	})
	return found
}
