package networking

import (
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// noteUnreachable tells of an external address that the instance's security groups make useless
// for coming in. An instance that has none may have a routed IPv6 address in its place.
func (s *networking) noteUnreachable(i *api.Instance) {
	address, inside := s.outsideAddress(i)
	if address == "" || resource.Deleting(i) || s.admitsOutsiders(i, inside) {
		resource.RemoveCondition(i, api.ConditionExternallyReachable)
		return
	}
	rule := "an ingress rule"
	if inside.Addr().Is6() {
		rule += " with an IPv6 cidr, such as ::/0,"
	}
	setCondition(i, api.ConditionExternallyReachable, false, "NoIngressRule",
		"no rule lets anything reach "+address+" from outside: add "+rule+" to one of the primary attachment's security groups")
}

// outsideAddress also gives the network's range of the same family. The address is
// empty if there is none, or if nothing is filtered.
func (s *networking) outsideAddress(i *api.Instance) (address string, inside netip.Prefix) {
	primary, _, ok := s.primaryClaim(i)
	if !ok || primary.Enforcement == string(fabric.Nowhere) {
		return "", inside
	}
	// A network's ranges cannot change, and it outlasts its subnets.
	sub, ok := eventlog.Get[*api.Subnet](s.Log, tenant(i), primary.Subnet)
	if !ok {
		return "", inside
	}
	switch net, err := s.networkNamed(tenant(i), sub.Spec.VirtualNetwork); {
	case err != nil:
	case i.Status.ExternalAddress != "":
		return i.Status.ExternalAddress, net.CIDR
	case net.Routed:
		return primary.IPv6Address, net.CIDR6
	}
	return "", inside
}

func (s *networking) admitsOutsiders(i *api.Instance, inside netip.Prefix) bool {
	primary, _, _ := s.primaryClaim(i)
	return slices.ContainsFunc(primary.SecurityGroups, func(name string) bool {
		group, ok := eventlog.Follow[*api.SecurityGroup](s.reader(i), tenant(i), name)
		return ok && slices.ContainsFunc(group.Spec.Ingress, func(r api.Rule) bool { return reachesBeyond(r, inside) })
	})
}

// reachesBeyond reports whether a rule is for addresses of the range's family that lie outside it.
func reachesBeyond(r api.Rule, inside netip.Prefix) bool {
	if r.CIDR == "" {
		return r.FromGroup == "" && inside.Addr().Is4()
	}
	from, _ := netip.ParsePrefix(r.CIDR) // api has checked it
	return from.Addr().Is4() == inside.Addr().Is4() && !resource.Inside(from, inside)
}
