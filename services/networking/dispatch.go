package networking

import (
	"cmp"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// A class has these capabilities if all its managers do, and names if its fabric manager does.
const (
	capabilityIPv4      = "ipv4"
	capabilityIPv6      = "ipv6"
	capabilityDualStack = "dualStack"
	capabilityFromGroup = "fromGroup"
	capabilityNames     = "names"
)

// route is a class's managers. It has at least one.
type route struct {
	class       string
	fabric, k8s *fabric.Manager
}

// dispatch resolves a class's managers.
func dispatch(managers []fabric.Manager, class *api.NetworkClass) (r route, err error) {
	r.class = nameOf(class)
	if class.Spec.FabricManager == "" && class.Spec.K8sManager == "" {
		return r, refused("NoManager", "NetworkClass %q names no manager: it needs spec.fabricManager, spec.k8sManager or both", r.class)
	}
	if r.fabric, err = lookUp(managers, fabric.RoleFabric, class.Spec.FabricManager); err != nil {
		return r, err
	}
	if r.k8s, err = lookUp(managers, fabric.RoleK8s, class.Spec.K8sManager); err != nil {
		return r, err
	}
	for _, m := range r.all() {
		if !slices.Contains(capabilitiesOf(m), capabilityIPv4) {
			return r, refused("MissingCapability", "the %s manager %q lacks the capability %s", m.Role, m.Name, capabilityIPv4)
		}
	}
	return r, nil
}

// lookUp gives nil for an empty name.
func lookUp(managers []fabric.Manager, role fabric.Role, name string) (*fabric.Manager, error) {
	if name == "" {
		return nil, nil
	}
	var known []string
	for i, m := range managers {
		if m.Role != role {
			continue
		}
		if m.Name == name {
			return &managers[i], nil
		}
		known = append(known, m.Name)
	}
	return nil, refused("UnknownManager", "no %s manager named %q is configured (there are: %s)", role, name, cmp.Or(strings.Join(known, ", "), "none"))
}

// main is the manager of all kinds but Subnet, which goes to all, and
// NATGateway and ports, which need the fabric's.
func (r route) main() *fabric.Manager { return r.all()[0] }

func (r route) all() []*fabric.Manager {
	return slices.DeleteFunc([]*fabric.Manager{r.fabric, r.k8s}, func(m *fabric.Manager) bool { return m == nil })
}

func (r route) needFabric(purpose string) (*fabric.Manager, error) {
	if r.fabric == nil {
		return nil, refused("NoFabricManager", "NetworkClass %q has no fabric manager, which %s needs", r.class, purpose)
	}
	return r.fabric, nil
}

// capabilities are those that all the managers share.
func (r route) capabilities() []string {
	shared := capabilitiesOf(r.main())
	for _, m := range r.all() {
		own := capabilitiesOf(m)
		shared = slices.DeleteFunc(shared, func(c string) bool { return !slices.Contains(own, c) })
	}
	if r.namer() != nil {
		shared = append(shared, capabilityNames)
	}
	return shared
}

// capabilitiesOf takes the driver's word for all but IPv4, whatever the manager's registration lists.
func capabilitiesOf(m *fabric.Manager) (all []string) {
	if slices.Contains(m.Capabilities, capabilityIPv4) || slices.Contains(m.Capabilities, capabilityDualStack) {
		all = append(all, capabilityIPv4)
	}
	var traits fabric.Traits
	if ports, ok := m.Driver.(fabric.Ports); ok {
		traits = ports.Traits()
	}
	if traits.IPv6 {
		all = append(all, capabilityIPv6, capabilityDualStack)
	}
	if traits.PeerGroups {
		all = append(all, capabilityFromGroup)
	}
	return all
}

// need refuses a field unless every manager has the capability.
func (r route) need(capability, field string) error {
	for _, m := range r.all() {
		if !slices.Contains(capabilitiesOf(m), capability) {
			return refused("NotSupported", "%s: the %s manager %q lacks the capability %s", field, m.Role, m.Name, capability)
		}
	}
	return nil
}

// namer gives nil if the class's networks have no names.
func (r route) namer() fabric.Namer {
	namer, _ := r.main().Driver.(fabric.Namer)
	return namer
}

// traits gives false if the class attaches no hosts.
func (r route) traits() (fabric.Traits, bool) {
	if r.fabric != nil {
		if ports, ok := r.fabric.Driver.(fabric.Ports); ok {
			return ports.Traits(), true
		}
	}
	return fabric.Traits{}, false
}

func portsOf(m *fabric.Manager) (fabric.Ports, error) {
	return ability[fabric.Ports](m, "attach hosts")
}

func translationsOf(m *fabric.Manager) (fabric.Translations, error) {
	return ability[fabric.Translations](m, "serve external addresses")
}

func ability[I any](m *fabric.Manager, what string) (I, error) {
	able, ok := m.Driver.(I)
	if !ok {
		return able, refused("NotSupported", "the %s manager %q cannot %s", m.Role, m.Name, what)
	}
	return able, nil
}
