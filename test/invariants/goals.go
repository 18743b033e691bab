package invariants

import (
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

// checkGoals holds each resource's summary against the equipment. Only an idle
// system must have taken up every request.
func checkGoals(e Evidence, h *history, r *rack, v *violations) {
	nodes, forwarded := map[string]backend.Host{}, map[string]bool{}
	for _, node := range e.Hosts {
		nodes[node.ID] = node
	}
	for _, thing := range e.Fabric {
		forwarded[thing.ID] = thing.Kind == "translation"
	}
	for uid, o := range h.last {
		if _, isHost := o.(*api.Host); isHost || resource.Deleted(o) {
			continue
		}
		key, status := resource.KeyOf(o), o.Common()
		ready := status.Condition(api.ConditionReady)
		if ready.Status == api.False && (ready.Reason == "" || ready.Message == "") {
			v.add(6, "%s is not ready and does not say why", key)
		}
		if !e.Idle {
			continue
		}
		if generation := o.Head().Metadata.Generation; ready.Status == "" || status.ObservedGeneration != generation {
			v.add(6, "%s says nothing of its generation %d", key, generation)
		}
		switch o := o.(type) {
		case *api.Instance:
			if resource.AtGoal(o) && o.Status.Condition(api.ConditionHostManageable).Status != api.False {
				checkInstance(o, nodes[o.Status.Host.ExternalID], r.machines[o.Status.Host.Name], v)
			}
		case *api.ExternalIPAttachment, *api.NATGateway:
			if e.Manager != "" && h.forwarderOf(o) == e.Manager && status.Phase == api.PhaseReady && !forwarded[uid] {
				v.add(6, "%s is ready, and the network manager forwards nothing for it", key)
			}
		}
	}
}

// forwarderOf names the fabric manager of the external address that o uses.
func (h *history) forwarderOf(o api.Object) string {
	var address string
	switch o := o.(type) {
	case *api.ExternalIPAttachment:
		address = o.Spec.ExternalIP
	case *api.NATGateway:
		address = o.Spec.ExternalIP
	}
	if ip, ok := find[*api.ExternalIP](h, o.Head().Metadata.Tenant, address); ok {
		if pool, ok := find[*api.ExternalIPPool](h, api.Fleet, ip.Status.Pool); ok {
			return h.managerOfClass(pool.Status.NetworkClass)
		}
	}
	return ""
}

func isPlaceOf(a api.AttachmentStatus, p hardware.Place) bool {
	return p.Address.String() == a.ReservedAddress && p.Tag == a.VLAN && p.Bond == resource.ShownLink(a).Mode
}

func checkInstance(i *api.Instance, node backend.Host, m machine, v *violations) {
	key, phase, want := resource.KeyOf(i), i.Status.Phase, api.PowerOn
	if i.Spec.RunStrategy == api.RunHalted {
		want = api.PowerOff
	}
	if node.Stamp == nil || node.Stamp.UID != i.Metadata.UID {
		v.add(6, "%s is %s, and its node does not have its stamp", key, phase)
	}
	if node.Power != want || i.Status.Power != want {
		v.add(6, "%s is %s and should be %s, and its node is %s", key, phase, want, node.Power)
	}
	if phase == api.PhaseReady && m.last != nil && m.last.Running == hardware.Firmware {
		v.add(6, "%s is ready, and its host has found nothing to boot", key)
	}
	if m.last == nil || len(m.last.Places) == 0 {
		return // the rack does not know where the ports are
	}
	for _, a := range i.Status.NetworkAttachments {
		if !slices.ContainsFunc(m.last.Places, func(p hardware.Place) bool { return isPlaceOf(a, p) }) {
			v.add(6, "%s is %s, and no port of its host has %s on subnet %s", key, phase, a.ReservedAddress, a.Subnet)
		}
	}
	for _, p := range m.last.Places {
		if onSubnet(p) && !slices.ContainsFunc(i.Status.NetworkAttachments, func(a api.AttachmentStatus) bool { return isPlaceOf(a, p) }) {
			v.add(5, "%s is %s, and its host still has %s, which no attachment shows", key, phase, p.Address)
		}
	}
}
