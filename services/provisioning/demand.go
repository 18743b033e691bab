package provisioning

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const obstacleTried = "failed this instance"

// demand is what an instance needs of a host.
type demand struct {
	hostType string
	selector map[string]string
	// interfaces has one name for each attachment. Empty is any.
	interfaces  []string
	attachFirst bool
	tried       []string
	// unprovenWipe is true while the operator accepts less than a full erase.
	unprovenWipe bool
}

// demandOf also says what the instance's networks lack, if anything: it is
// given no host that it could not use yet.
func (p *provisioner) demandOf(i *api.Instance) (d demand, missing string) {
	d = demand{hostType: i.Spec.HostType, selector: i.Spec.HostSelector, unprovenWipe: p.Hosts.AcceptsUnprovenWipe()}
	for _, failure := range failuresOf(i) {
		d.tried = append(d.tried, failure.Host)
	}
	for n, attachment := range i.Spec.NetworkAttachments {
		d.interfaces = append(d.interfaces, attachment.Interface)
		class, lack := p.classOf(i.Metadata.Tenant, attachment)
		if lack != "" {
			missing = cmp.Or(missing, fmt.Sprintf("spec.networkAttachments[%d]: %s", n, lack))
		} else if class.Spec.AttachBeforeImaging {
			d.attachFirst = true
		}
	}
	return d, missing
}

func (p *provisioner) classOf(tenant string, attachment api.NetworkAttachment) (class *api.NetworkClass, lack string) {
	subnet, lack := usable[*api.Subnet](p.Log, tenant, attachment.Subnet)
	if lack != "" {
		return nil, lack
	}
	for _, group := range attachment.SecurityGroups {
		if _, lack := usable[*api.SecurityGroup](p.Log, tenant, group); lack != "" {
			return nil, lack
		}
	}
	network, lack := usable[*api.VirtualNetwork](p.Log, tenant, subnet.Spec.VirtualNetwork)
	if lack != "" {
		return nil, lack
	}
	if name := cmp.Or(network.Status.NetworkClass, network.Spec.NetworkClass); name != "" {
		if class, ok := eventlog.Get[*api.NetworkClass](p.Log, api.Fleet, name); ok {
			return class, ""
		}
		return nil, fmt.Sprintf("NetworkClass %q does not exist", name)
	}
	for _, class := range eventlog.List[*api.NetworkClass](p.Log) {
		if class.Spec.Default {
			return class, ""
		}
	}
	return nil, "there is no default NetworkClass"
}

func usable[T api.Object](log *eventlog.Log, tenant, name string) (o T, lack string) {
	o, ok := eventlog.Get[T](log, tenant, name)
	switch {
	case !ok:
		lack = "does not exist"
	case resource.Deleting(o):
		lack = "is being deleted"
	case o.Common().Phase == api.PhaseFailed:
		lack = "has failed"
	default:
		return o, ""
	}
	return o, fmt.Sprintf("%s %q %s", api.KindOf(o).Name, name, lack)
}

// obstacle says, in words that follow a count, why the host cannot be claimed
// for the demand. It is empty if the host can. Lasting obstacles come first.
func (d demand) obstacle(h *api.Host) string {
	status := &h.Status
	if status.HostType != d.hostType || !resource.Matches(d.selector, h.Metadata.Labels) {
		return "not matching the selector"
	}
	if _, problem := d.interfacesOn(h); problem != "" {
		return problem
	}
	if slices.Contains(d.tried, h.Metadata.Name) {
		return obstacleTried
	}
	if awaitsErase(h, d.unprovenWipe) {
		return resource.ObstacleUnerased
	}
	return resource.Obstacle(h)
}

// interfacesOn picks the host's interface for each attachment.
func (d demand) interfacesOn(h *api.Host) (names []string, problem string) {
	ports := h.Status.Interfaces
	for _, name := range d.interfaces {
		at := slices.IndexFunc(ports, func(port api.Interface) bool { return port.Name == name || name != "" && port.Bond == name })
		if name == "" {
			// Where hosts are imaged over a port of their own, take another.
			if at = slices.IndexFunc(ports, func(port api.Interface) bool { return port.Bond == "" && port.Provisioning != d.attachFirst }); at < 0 {
				at = slices.IndexFunc(ports, func(port api.Interface) bool { return port.Bond == "" })
			}
		}
		switch {
		case at < 0 && name == "":
			return nil, "without a usable interface"
		case at < 0:
			return nil, "without interface " + name
		case ports[at].Bond != "":
			return nil, fmt.Sprintf("with interface %s in the bond %s (bonds are not supported)", ports[at].Name, ports[at].Bond)
		}
		names = append(names, ports[at].Name)
	}
	return names, ""
}
