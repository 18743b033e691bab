package provisioning

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonConsent = "ConsentMissing"

// awaitPrerequisites keeps an instance from taking a host that it could not use yet, or may not have.
func (p *provisioner) awaitPrerequisites(i *api.Instance) (wait reconcile.Result, lacking bool) {
	if _, lack := p.attachesFirst(i); lack != "" {
		return reconcile.Waiting("NetworkMissing", "%s", lack), true
	}
	if lack := p.unsupportedLink(i); lack != "" {
		return reconcile.Waiting("NotSupported", "%s", lack), true
	}
	if _, _, lack := p.driveDigests(i); lack != "" {
		return reconcile.Waiting(reasonSecretMissing, "%s", lack), true
	}
	if lack := p.missingConsent(i); lack != "" {
		return reconcile.Waiting(reasonConsent, "%s", lack), true
	}
	if p.joinsSharedNetwork(i) && p.sharedNetworkTaken(i) {
		return reconcile.Waiting("SharedNetworkInUse", "its network isolates nothing, and another tenant has a host there; "+
			"the operator can offer another network manager, or set api.unisolatedTenants"), true
	}
	return p.wipes.await(i)
}

// missingConsent says what the operator must accept before this back end may
// serve the instance, if anything. It is asked before a host is given or stopped.
func (p *provisioner) missingConsent(i *api.Instance) string {
	return consentText(p.Hosts.MissingConsent(writesImage(i)))
}

func consentText(err error) string {
	if missing, ok := errors.AsType[*backend.ConsentError](err); ok {
		return missing.Error()
	}
	return ""
}

// attachesFirst reports whether the class of one of the instance's networks has
// attachBeforeImaging, and what those networks lack, if anything.
func (p *provisioner) attachesFirst(i *api.Instance) (attachFirst bool, missing string) {
	for n, attachment := range i.Spec.NetworkAttachments {
		class, lack := p.classOf(p.instances.Reader(i), i.Metadata.Tenant, attachment)
		if lack != "" {
			missing = cmp.Or(missing, fmt.Sprintf("spec.networkAttachments[%d]: %s", n, lack))
		} else if class.Spec.AttachBeforeImaging {
			attachFirst = true
		}
	}
	return attachFirst, missing
}

func (p *provisioner) classOf(r *eventlog.Reader, tenant string, attachment api.NetworkAttachment) (class *api.NetworkClass, lack string) {
	subnet, lack := usable[*api.Subnet](r, tenant, attachment.Subnet)
	if lack != "" {
		return nil, lack
	}
	for _, group := range attachment.SecurityGroups {
		if _, lack := usable[*api.SecurityGroup](r, tenant, group); lack != "" {
			return nil, lack
		}
	}
	network, lack := usable[*api.VirtualNetwork](r, tenant, subnet.Spec.VirtualNetwork)
	if lack != "" {
		return nil, lack
	}
	if name := cmp.Or(network.Status.NetworkClass, network.Spec.NetworkClass); name != "" {
		if class, ok := eventlog.Follow[*api.NetworkClass](r, api.Fleet, name); ok {
			return class, ""
		}
		return nil, fmt.Sprintf("NetworkClass %q does not exist", name)
	}
	if class = resource.DefaultClass(p.classes.Follow(r, "")); class == nil {
		return nil, "there is no default NetworkClass"
	}
	return class, ""
}

func usable[T api.Object](r *eventlog.Reader, tenant, name string) (o T, lack string) {
	o, ok := eventlog.Follow[T](r, tenant, name)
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
