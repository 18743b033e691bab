package kinds

import (
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
)

// Default names the network, the subnet and the security group that each
// tenant starts with.
const Default = "default"

const (
	maxAttachments = 8
	maxGroups      = 16
	maxInterface   = 255
)

func (r *Review) attachments(list string, spec, was *api.InstanceSpec) {
	if len(spec.NetworkAttachments) == 0 {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: Default}}
	}
	all := spec.NetworkAttachments
	if !r.atMost(list, len(all), maxAttachments) {
		return
	}
	primaries := 0
	for i := range all {
		a, field := &all[i], problem.Item(list, i)
		r.name(field+".subnet", a.Subnet)
		r.text(field+".interface", a.Interface, maxInterface)
		if len(all) > 1 && a.Interface == "" {
			r.Add(field+".interface", events.CodeRequired, "is required when there are several attachments")
		}
		if a.Address != "" {
			r.hostAddress(field+".address", a.Address, a.Subnet)
		}
		for _, earlier := range all[:i] {
			if earlier.Interface == a.Interface {
				r.Add(field+".interface", events.CodeInvalid, "is the interface of an earlier attachment")
			}
			if a.Address != "" && earlier.Address == a.Address && earlier.Subnet == a.Subnet {
				r.Add(field+".address", events.CodeInvalid, "is the address of an earlier attachment")
			}
		}
		var groupsBefore []string
		if i < len(was.NetworkAttachments) {
			groupsBefore = was.NetworkAttachments[i].SecurityGroups
		}
		r.groups(field+".securityGroups", a, groupsBefore)
		if a.Primary = a.Primary || len(all) == 1; a.Primary {
			primaries++
		}
	}
	if primaries != 1 {
		r.Add(list, events.CodeInvalid, "exactly one attachment must be primary, and %d are", primaries)
	}
}

func (r *Review) groups(list string, a *api.NetworkAttachment, before []string) {
	if !r.atMost(list, len(a.SecurityGroups), maxGroups) {
		return
	}
	subnet, subnetKnown := referenced[*api.Subnet](r, a.Subnet)
	for i, name := range a.SecurityGroups {
		field := problem.Item(list, i)
		r.name(field, name)
		if slices.Contains(a.SecurityGroups[:i], name) {
			r.Add(field, events.CodeInvalid, "is given twice")
		}
		group, known := referenced[*api.SecurityGroup](r, name)
		if known && subnetKnown && group.Spec.VirtualNetwork != subnet.Spec.VirtualNetwork && !slices.Contains(before, name) {
			r.Add(field, events.CodeInvalid, "group %s belongs to network %s, and subnet %s to network %s", name, group.Spec.VirtualNetwork, a.Subnet, subnet.Spec.VirtualNetwork)
		}
	}
	if len(a.SecurityGroups) == 0 && a.Subnet == Default {
		a.SecurityGroups = []string{Default}
	}
}

func (r *Review) sameAttachments(next, stored []api.NetworkAttachment) {
	const list = "spec.networkAttachments"
	if len(next) != len(stored) {
		r.immutable(list, len(next), len(stored))
		return
	}
	for i, a := range next {
		field := problem.Item(list, i)
		r.immutable(field+".subnet", a.Subnet, stored[i].Subnet)
		r.immutable(field+".interface", a.Interface, stored[i].Interface)
		r.immutable(field+".primary", a.Primary, stored[i].Primary)
		r.immutable(field+".address", a.Address, stored[i].Address)
	}
}
