package kinds

import (
	"reflect"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Default names the network, the subnet and the security group that each
// tenant starts with.
const Default = "default"

const (
	maxAttachments = 8
	maxGroups      = 16
	maxInterface   = 255
	maxBondPorts   = 8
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
		r.bond(field+".bond", a)
		if a.Address != "" {
			r.hostAddress(field+".address", a.Address, a.Subnet)
		}
		if a.Address != "" && slices.ContainsFunc(all[:i], func(earlier api.NetworkAttachment) bool {
			return earlier.Address == a.Address && earlier.Subnet == a.Subnet
		}) {
			r.Add(field+".address", events.CodeInvalid, "is the address of an earlier attachment")
		}
		var groupsBefore []string
		for _, before := range was.NetworkAttachments {
			if before.Subnet == a.Subnet {
				groupsBefore = append(groupsBefore, before.SecurityGroups...)
			}
		}
		r.groups(field+".securityGroups", a, groupsBefore)
		if a.Primary = a.Primary || len(all) == 1; a.Primary {
			primaries++
		}
	}
	r.sharedLinks(list, all)
	if primaries != 1 {
		r.Add(list, events.CodeInvalid, "exactly one attachment must be primary, and %d are", primaries)
	}
}

func (r *Review) bond(field string, a *api.NetworkAttachment) {
	bond := a.Bond
	if bond == nil {
		return
	}
	if bond.Mode != "" {
		oneOf(r, field+".mode", bond.Mode, api.BondLACP, api.BondActiveBackup)
	}
	list := field + ".interfaces"
	switch {
	case !r.atMost(list, len(bond.Interfaces), maxBondPorts):
		bond.Interfaces = nil
	case len(bond.Interfaces) == 1:
		r.Add(list, events.CodeInvalid, "needs at least two ports: name a single one in interface")
	case len(bond.Interfaces) > 0 && a.Interface != "":
		r.Add(list, events.CodeInvalid, "cannot be combined with interface: give the ports here, or a port group there")
	}
	for i, port := range bond.Interfaces {
		r.required(problem.Item(list, i), port)
		r.text(problem.Item(list, i), port, maxInterface)
		if port != "" && slices.Contains(bond.Interfaces[:i], port) {
			r.Add(problem.Item(list, i), events.CodeInvalid, "is given twice")
		}
	}
}

// sharedLinks refuses attachments that no host could carry together.
func (r *Review) sharedLinks(list string, all []api.NetworkAttachment) {
	link := func(n int) resource.Link { return resource.NamedLink(resource.LinkChooser(all, n)) }
	for n := range all {
		for earlier := range n {
			if clash := resource.Clash(all[earlier], all[n], link(earlier), link(n)); clash != "" {
				r.Add(problem.Item(list, n)+".interface", events.CodeInvalid, "the attachment %s: give it another interface, or the same link and a tagged subnet of its own", clash)
				break
			}
		}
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

// attachmentsGiven keeps a request that has only forgotten the attachments from moving a
// server to the default subnet.
func (r *Review) attachmentsGiven(spec *api.InstanceSpec, stored *api.Instance) {
	if stored == nil || len(spec.NetworkAttachments) > 0 || resource.NeedsNoAddress(stored) {
		return
	}
	was := stored.Spec.NetworkAttachments
	if len(was) > 0 && !samePlaces(was, []api.NetworkAttachment{{Subnet: Default, Primary: true}}) {
		r.Add("spec.networkAttachments", events.CodeRequired, "is required, since leaving it out would move the instance to the subnet %s: give the attachments that it is to have", Default)
	}
}

// externalAddressGiven keeps a request that has only forgotten autoExternalIP from releasing
// the address for good. One that names the generation is an edit of what was read, and
// so has left the field out on purpose, which is how Go and Terraform say false.
func (r *Review) externalAddressGiven(was *api.InstanceSpec) {
	_, given := r.Given.Object("spec")["autoExternalIP"]
	if was.AutoExternalIP && !given && r.Given.Object("metadata")["generation"] == nil {
		r.Add("spec.autoExternalIP", events.CodeRequired, "is required, since leaving it out would release the external address: give true to keep that, or false to give it up (in Go, with metadata.generation)")
	}
}

// samePlaces compares all but the security groups.
func samePlaces(a, b []api.NetworkAttachment) bool {
	return slices.EqualFunc(a, b, func(a, b api.NetworkAttachment) bool {
		a.SecurityGroups = b.SecurityGroups
		return reflect.DeepEqual(a, b)
	})
}

// changedAttachments refuses at once what the instance's host cannot carry. Networking
// defers a change for whatever else is in its way.
func (r *Review) changedAttachments(spec *api.InstanceSpec, stored *api.Instance) {
	const list = "spec.networkAttachments"
	status := &stored.Status
	if len(r.List) > 0 || samePlaces(spec.NetworkAttachments, stored.Spec.NetworkAttachments) ||
		status.Host == nil && status.NextHost == nil || resource.NeedsNoAddress(stored) && status.NextHost == nil {
		return
	}
	r.staysIsolated(list, spec, stored)
	if status.Host == nil || spec.ReplaceTrigger > status.ReplaceTrigger {
		return // the next host is chosen to fit
	}
	if host, known := r.Catalog.Lookup(resource.KeyFor[*api.Host](api.Fleet, status.Host.Name)).(*api.Host); known {
		if _, amiss := resource.LinksOf(&api.Instance{Spec: *spec, Status: *status}, host); amiss != nil {
			r.Add(problem.Item(list, amiss.Attachment), events.CodeInvalid, "cannot be put on %s, a host %s (it has: %s)", status.Host.Name, amiss.Host, portsOf(host))
		}
	}
}

func portsOf(h *api.Host) string {
	var all []string
	for _, port := range h.Status.Interfaces {
		if port.Bond != "" {
			port.Name += " in " + port.Bond
		}
		all = append(all, port.Name)
	}
	return strings.Join(all, ", ")
}

// staysIsolated keeps an instance that has a host from joining a network that isolates
// nothing, since who may be there is decided when a host is claimed. Once it has an
// address, networking keeps it with that subnet's manager.
func (r *Review) staysIsolated(list string, spec *api.InstanceSpec, stored *api.Instance) {
	isolated := func(a api.NetworkAttachment) (isolated, known bool) {
		subnet, known := referenced[*api.Subnet](r, a.Subnet)
		known = known && subnet.Status.IsTrue(api.ConditionReady)
		return known && subnet.Status.Condition(api.ConditionIsolated).Status != api.False, known
	}
	if slices.ContainsFunc(stored.Status.NetworkAttachments, func(a api.AttachmentStatus) bool { return a.Enforcement != "" }) ||
		slices.ContainsFunc(stored.Spec.NetworkAttachments, func(a api.NetworkAttachment) bool { is, known := isolated(a); return known && !is }) {
		return
	}
	for n, a := range spec.NetworkAttachments {
		if is, _ := isolated(a); !is {
			r.Add(problem.Item(list, n)+".subnet", events.CodeInvalid, "must be a subnet that is ready and isolated, while the instance has a host and no address")
		}
	}
}
