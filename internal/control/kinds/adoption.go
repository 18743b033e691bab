package kinds

import (
	"cmp"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// adoption checks spec.adopt, and sets what follows from it. It comes before the rest of the spec.
func (r *Review) adoption(next, stored *api.Instance) {
	spec := &next.Spec
	var was *api.Adoption
	if stored != nil && stored.Spec.Adopt != nil {
		was = stored.Spec.Adopt
		spec.Adopt = cmp.Or(spec.Adopt, was)
	}
	adopt := spec.Adopt
	switch {
	case adopt == nil || was != nil && *adopt == *was:
		return
	case !r.Operator:
		r.Add("spec.adopt", events.CodeForbidden, "only the operator can have a host adopted: leave it out")
		return
	case stored == nil:
		r.newAdoption(spec)
	case was == nil || adopt.Host != was.Host:
		r.Add("spec.adopt.host", events.CodeImmutable, "is set only on a new instance")
	case was.Attach && !adopt.Attach:
		r.Add("spec.adopt.attach", events.CodeImmutable, "cannot be unset, since the ports have left the place where they were found")
	case !was.Attach && adopt.Attach && !resource.NeedsNoAddress(stored):
		r.Add("spec.adopt.attach", events.CodeInvalid, "cannot be set once a reinstall or a replacement has been asked for")
	}
	if adopt.Address != "" {
		r.address("spec.adopt.address", adopt.Address)
	}
}

func (r *Review) newAdoption(spec *api.InstanceSpec) {
	const field = "spec.adopt.host"
	spec.DeletionProtection = cmp.Or(spec.DeletionProtection, new(true))
	if r.name(field, spec.Adopt.Host); r.Has(field) {
		return
	}
	host, known := r.Catalog.Lookup(resource.KeyFor[*api.Host](api.Fleet, spec.Adopt.Host)).(*api.Host)
	switch {
	case !known:
		r.Add(field, events.CodeNotFound, "host %s does not exist: enrol it with `metalbus host import --adopt`", spec.Adopt.Host)
	case resource.Unadoptable(host) != "":
		r.Add(field, events.CodeConflict, "host %s cannot be adopted, as %s", spec.Adopt.Host, resource.Unadoptable(host))
	case host.Status.HostType == "":
		r.Add(field, events.CodeConflict, "host %s has no type: give it one in the back end", spec.Adopt.Host)
	case spec.HostType != "" && spec.HostType != host.Status.HostType:
		r.Add("spec.hostType", events.CodeInvalid, "host %s is of type %s", spec.Adopt.Host, host.Status.HostType)
	default:
		spec.HostType = host.Status.HostType
	}
}

// adoptedSpec checks the rest of an adopting instance's spec, once that has its defaults.
func (r *Review) adoptedSpec(spec *api.InstanceSpec, stored *api.Instance) {
	if spec.Adopt == nil {
		return
	}
	if stored == nil || resource.Adopting(stored) {
		if !resource.IsSet(spec.DeletionProtection) {
			r.Add("spec.deletionProtection", events.CodeInvalid, "stays on until the host is adopted; until then the instance can be deleted all the same, which leaves the host as it is")
		}
		if spec.ReinstallTrigger != 0 || spec.ReplaceTrigger != 0 {
			r.Add("spec.adopt", events.CodeInvalid, "cannot be combined with reinstallTrigger or replaceTrigger until the host is adopted")
		}
	}
	if !spec.Adopt.Attach {
		r.unused("spec.autoExternalIP", spec.AutoExternalIP, "the ports stay where they are: set spec.adopt.attach, or leave it out")
		return
	}
	if stored != nil && stored.Status.Wiring != nil && !resource.PortsKept(stored) {
		return // it is attached, and what is added from now on is new to its system
	}
	for i, a := range spec.NetworkAttachments {
		if a.Address == "" {
			r.Add(problem.Item("spec.networkAttachments", i)+".address", events.CodeRequired, "is required with spec.adopt.attach, since the running system keeps the address that it has")
		}
	}
}

// installsNothing is true of an adopted instance for which no image can come to be written.
func installsNothing(spec *api.InstanceSpec) bool {
	return spec.Adopt != nil && spec.ReinstallTrigger == 0 && spec.ReplaceTrigger == 0 && !spec.AllowReplace
}

// awaitsFirstInstall is true of an adopted instance whose image and keys only say
// what a reinstall would write, and so can change freely.
func awaitsFirstInstall(i *api.Instance) bool {
	return resource.RunsAdopted(i) && i.Spec.ReinstallTrigger == 0 && i.Spec.ReplaceTrigger == 0 && i.Status.NextHost == nil
}

// subnetVLAN lets the operator put a new subnet on a VLAN that has servers in it.
func (r *Review) subnetVLAN(spec *api.SubnetSpec, stored *api.Subnet) {
	const field = "spec.vlan"
	switch {
	case stored != nil:
		spec.VLAN = cmp.Or(spec.VLAN, stored.Spec.VLAN)
		r.immutable(field, spec.VLAN, stored.Spec.VLAN)
	case spec.VLAN == 0:
	case !r.Operator:
		r.Add(field, events.CodeForbidden, "only the operator can choose a VLAN: leave it out")
	default:
		r.between(field, int64(spec.VLAN), int64(fabric.UsableVLANs.First), int64(fabric.UsableVLANs.Last))
	}
}
