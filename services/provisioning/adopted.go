package provisioning

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// statedRootDevice leaves out the host type's, which says nothing of where someone
// else has put a system.
func (p *provisioner) statedRootDevice(i *api.Instance) *api.RootDevice {
	return cmp.Or(i.Spec.RootDevice, cmp.Or(p.ownHost(i), &api.Host{}).Spec.RootDevice)
}

// An adopted system's disk can be named until it is first rewritten.
func (p *provisioner) rootDeviceNamed(i *api.Instance) bool {
	return !resource.RunsAdopted(i) || reflect.DeepEqual(i.Status.Install.RootDevice, p.statedRootDevice(i))
}

func (p *provisioner) nameRootDevice(_ context.Context, i *api.Instance) reconcile.Result {
	i.Status.Install.RootDevice = p.statedRootDevice(i)
	return reconcile.Next()
}

// keptInterfaces chooses for an adopted host, whose attachments can change until
// its ports are first moved.
func (p *provisioner) keptInterfaces(i *api.Instance) (chosen api.Install, problem string, kept bool) {
	h := p.ownHost(i)
	if h == nil || modeOf(h) != api.WiringKept {
		return chosen, "", false
	}
	attachFirst, _ := p.attachesFirst(i)
	chosen, problem = p.demandFor(i).linksOn(h, attachFirst)
	return chosen, problem, true
}

func (p *provisioner) interfacesChosen(i *api.Instance) bool {
	chosen, _, kept := p.keptInterfaces(i)
	install := i.Status.Install
	return !kept || slices.Equal(chosen.Interfaces, install.Interfaces) && chosen.DefaultInterface == install.DefaultInterface && chosen.AttachFirst == install.AttachFirst
}

func (p *provisioner) chooseInterfaces(_ context.Context, i *api.Instance) reconcile.Result {
	if chosen, _, kept := p.keptInterfaces(i); kept {
		install := i.Status.Install
		install.Interfaces, install.DefaultInterface, install.AttachFirst = chosen.Interfaces, chosen.DefaultInterface, chosen.AttachFirst
	}
	return reconcile.Next()
}

// awaitInterfaces keeps an adopted host's ports where they are while they could not be attached.
func (p *provisioner) awaitInterfaces(i *api.Instance) (wait reconcile.Result, lacking bool) {
	_, problem, kept := p.keptInterfaces(i)
	if problem != "" {
		return reconcile.Waiting("InterfaceMissing", "spec.networkAttachments cannot be put on a host %s", problem), true
	}
	if _, lack := p.attachesFirst(i); kept && lack != "" {
		return reconcile.Waiting("NetworkMissing", "%s", lack), true
	}
	return reconcile.Pause(), !p.interfacesChosen(i)
}

// keepsPorts reports whether the host's ports are confirmed to stay, as the spec asks.
func keepsPorts(h *api.Host, i *api.Instance) bool {
	return confirmed(h, i, api.WiringKept) && !i.Spec.Adopt.Attach
}

// attachAdopted is the one move that is made while a system runs.
func (p *provisioner) attachAdopted(ctx context.Context, i *api.Instance) reconcile.Result {
	if !i.Spec.Adopt.Attach {
		return reconcile.Waiting("Adopting", "networking has yet to take note of the host's ports").Brief()
	}
	if wait, lacking := p.awaitInterfaces(i); lacking {
		return wait
	}
	result, _ := p.rewire(ctx, i, api.WiringKept, api.WiringAttached)
	return result
}
