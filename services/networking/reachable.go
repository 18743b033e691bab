package networking

import (
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// noteUnreachable tells of an external address that the instance's security groups make useless for coming in.
func (s *networking) noteUnreachable(i *api.Instance) {
	if i.Status.ExternalAddress == "" || resource.Deleting(i) || s.admitsOutsiders(i) {
		resource.RemoveCondition(i, api.ConditionExternallyReachable)
		return
	}
	setCondition(i, api.ConditionExternallyReachable, false, "NoIngressRule",
		"no rule lets anything reach "+i.Status.ExternalAddress+" from outside: add an ingress rule to one of the primary attachment's security groups")
}

func (s *networking) admitsOutsiders(i *api.Instance) bool {
	slot := primarySlot(i)
	if slot >= len(i.Status.NetworkAttachments) || i.Status.NetworkAttachments[slot].Enforcement == string(fabric.Nowhere) {
		return true
	}
	return slices.ContainsFunc(i.Spec.NetworkAttachments[slot].SecurityGroups, func(name string) bool {
		group, ok := eventlog.Follow[*api.SecurityGroup](s.reader(i), tenant(i), name)
		if !ok {
			return false
		}
		// A network's range cannot change, and it outlasts its groups.
		network, ok := eventlog.Get[*api.VirtualNetwork](s.Log, tenant(i), group.Spec.VirtualNetwork)
		return ok && slices.ContainsFunc(group.Spec.Ingress, func(r api.Rule) bool { return reachesBeyond(r.CIDR, network.Spec.IPv4CIDR) })
	})
}

// reachesBeyond reports whether a rule's range, which is anywhere if empty, has addresses outside the network's.
func reachesBeyond(rule, network string) bool {
	from, err := netip.ParsePrefix(rule)
	own, _ := netip.ParsePrefix(network) // api has checked it
	return err != nil || from.Bits() < own.Bits() || !own.Contains(from.Addr())
}
