package provisioning

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// linksOf keeps of each attachment what matters to a host. A subnet counts only as the
// same as another or not, so that instances on different ones have equal demands.
func linksOf(attachments []api.NetworkAttachment) (links []api.NetworkAttachment) {
	for _, a := range attachments {
		first := slices.IndexFunc(attachments, func(other api.NetworkAttachment) bool { return other.Subnet == a.Subnet })
		links = append(links, api.NetworkAttachment{Subnet: fmt.Sprint(first), Interface: a.Interface, Bond: a.Bond, Tagged: a.Tagged, Primary: a.Primary})
	}
	return links
}

// linksOn chooses the host's link for each attachment, and gives the part of an install that records it.
func (d demand) linksOn(h *api.Host, attachFirst bool) (chosen api.Install, problem string) {
	ports := h.Status.Interfaces
	chosen.AttachFirst = attachFirst
	chosen.DefaultInterface = resource.LinkChoice{AttachFirst: attachFirst, LinkLimits: d.Limits}.Default(ports, d.Links)
	links, amiss := resource.LinksOn(ports, d.Links, chosen.DefaultInterface)
	if amiss != nil {
		return chosen, amiss.Host
	}
	for _, link := range links {
		chosen.Interfaces, problem = append(chosen.Interfaces, link.Name), cmp.Or(problem, d.Limits.Refuse(ports, link))
	}
	return chosen, problem
}

// demandFor is demandOf with what the instance's networks add to it.
func (p *provisioner) demandFor(i *api.Instance) demand {
	d := demandOf(i)
	for _, a := range i.Spec.NetworkAttachments {
		class, _ := p.classOf(p.instances.Reader(i), i.Metadata.Tenant, a)
		if class != nil { // all have one manager
			d.Limits = resource.LinkLimits{NoBonds: lacks(class, api.CapabilityBonds), NoMultiSwitchLACP: lacks(class, api.CapabilityMultiSwitchLACP)}
		}
	}
	return d
}

// lacks is false for a class that networking has yet to describe.
func lacks(class *api.NetworkClass, capability string) bool {
	return class != nil && len(class.Status.Capabilities) > 0 && !slices.Contains(class.Status.Capabilities, capability)
}

// unsupportedLink says what an attachment asks for that its network's manager lacks, if anything.
func (p *provisioner) unsupportedLink(i *api.Instance) string {
	for n, a := range i.Spec.NetworkAttachments {
		switch class, _ := p.classOf(p.instances.Reader(i), i.Metadata.Tenant, a); {
		case a.Bond != nil && lacks(class, api.CapabilityBonds):
			return fmt.Sprintf("spec.networkAttachments[%d].bond: the manager %q has no bonds", n, class.Spec.FabricManager)
		case a.Tagged && lacks(class, api.CapabilityTags):
			return fmt.Sprintf("spec.networkAttachments[%d].tagged: the manager %q has no tagged subnets", n, class.Spec.FabricManager)
		}
	}
	return ""
}

// attachmentsOf gives what the config drive is to say, or errNoAddress until networking has
// settled that. An attachment that takes all by DHCP needs nothing of networking's, so
// the usual install does not wait for it.
func (p *provisioner) attachmentsOf(i *api.Instance) ([]api.AttachmentStatus, error) {
	h := p.ownHost(i)
	if h == nil {
		return nil, errHostLost
	}
	shown := i.Status.NetworkAttachments
	settled := len(shown) > 0 && !slices.ContainsFunc(shown, func(a api.AttachmentStatus) bool {
		port, _ := resource.PortNamed(h.Status.Interfaces, resource.ShownLink(a).Ports[0])
		return a.Enforcement == "" || a.MAC == "" || a.MAC != port.MAC
	})
	links, problem := resource.LinksOf(i, h)
	// An image that is being written has its drive already, and must not wait for a later edit.
	if settled && (resource.ShowsSpec(i, links) || i.Status.Install.State == api.InstallWriting) {
		return shown, nil
	}
	if settled || problem != nil {
		return nil, errNoAddress
	}
	plain := make([]api.AttachmentStatus, len(links))
	for n, a := range i.Spec.NetworkAttachments {
		subnet, ok := eventlog.Follow[*api.Subnet](p.instances.Reader(i), i.Metadata.Tenant, a.Subnet)
		if !ok || a.Tagged || subnet.Spec.IPv6CIDR != "" || subnet.Spec.DHCP != nil && !*subnet.Spec.DHCP {
			return nil, errNoAddress
		}
		plain[n] = api.AttachmentStatus{Subnet: a.Subnet, Primary: n == resource.PrimaryOf(i.Spec.NetworkAttachments)}
		resource.ShowLink(&plain[n], links[n], h.Status.Interfaces)
	}
	return plain, nil
}
