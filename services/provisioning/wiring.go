package provisioning

import (
	"context"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const attachingText = "the ports are being attached"

// modeOf is where the host's ports were last asked to be. Networking keeps a
// host that was never asked for on the provisioning network.
func modeOf(h *api.Host) api.WiringMode {
	if h.Status.Wiring == nil {
		return api.WiringProvisioning
	}
	return h.Status.Wiring.Mode
}

func offTenantNetworks(h *api.Host) bool {
	return modeOf(h) == api.WiringProvisioning && resource.Echoed(h)
}

// askWiring starts a hand-over for the host's owner, unless it is the last one.
func askWiring(h *api.Host, mode api.WiringMode, interfaces []string) {
	if modeOf(h) != mode {
		forceWiring(h, mode, interfaces)
	}
}

func forceWiring(h *api.Host, mode api.WiringMode, interfaces []string) {
	next := &api.Wiring{Epoch: 1, Mode: mode, Owner: *h.Status.Owner}
	if h.Status.Wiring != nil {
		next.Epoch = h.Status.Wiring.Epoch + 1
	}
	if resource.OnSubnets(mode) {
		next.Interfaces = slices.Clone(interfaces)
	}
	h.Status.Wiring = next
}

// confirmed reports whether the host is in mode, and the instance has been
// told so if it asked for it.
func confirmed(h *api.Host, i *api.Instance, mode api.WiringMode) bool {
	asked, told := h.Status.Wiring, i.Status.Wiring
	if modeOf(h) != mode || !resource.Echoed(h) {
		return false
	}
	if asked == nil || asked.Owner.UID != i.Metadata.UID {
		return mode == api.WiringProvisioning
	}
	return told != nil && told.Handover == api.Handover{Host: h.Metadata.Name, Epoch: asked.Epoch}
}

// move takes the instance's host to mode, with its power confirmed off: no
// running system is carried from one network to another. The exception is a
// host that is being imaged, which runs nothing of the tenant's and only
// leaves the tenant's network.
func (p *provisioner) move(ctx context.Context, i *api.Instance, mode api.WiringMode) (wait reconcile.Result, moved bool) {
	h := p.ownHost(i)
	if h == nil {
		return reconcile.Error(errHostLost), false
	}
	from := modeOf(h)
	if from != mode && (from != api.WiringImaging || mode != api.WiringProvisioning) {
		if wait, off := p.powerOff(ctx, i); !off {
			return wait, false
		}
	}
	return p.rewire(ctx, i, from, mode)
}

// rewire asks for mode if the host is still in from, and awaits the echo.
func (p *provisioner) rewire(ctx context.Context, i *api.Instance, from, mode api.WiringMode) (wait reconcile.Result, moved bool) {
	// The view is enough to go on waiting. Only the log itself lets a step go on.
	h, err := p.ownHost(i), error(nil)
	if h == nil || modeOf(h) != mode || confirmed(h, i, mode) {
		h, err = p.updateOwnHost(ctx, i, i.Status.Host, func(h *api.Host) (events.What, error) {
			if modeOf(h) == from && i.Status.Install != nil {
				askWiring(h, mode, i.Status.Install.Interfaces)
			}
			return events.Progressed, nil
		})
	}
	switch {
	case err != nil:
		return reconcile.Error(err), false
	case confirmed(h, i, mode):
		return reconcile.Next(), true
	case resource.OnSubnets(mode):
		return awaitNetworking(i, "Attaching", attachingText), false
	case h.Status.Condition(api.ConditionWired).Status == api.False:
		p.deploys.releaseUnused(i)
		return reconcile.Waiting("DetachFailed", "cannot detach the ports: the network equipment failed, and is asked again"), false
	}
	return reconcile.Waiting("Detaching", "the ports are being detached").Brief(), false
}

// awaitNetworking waits, and passes on what networking says that it waits for.
func awaitNetworking(i *api.Instance, reason, message string) reconcile.Result {
	return awaitCondition(i, api.ConditionNetworkAttachmentsReady, reason, withCause(i, api.ConditionAttachmentsChanged, message))
}

func awaitCondition(i *api.Instance, conditionType, reason, message string) reconcile.Result {
	return reconcile.Waiting(reason, "%s", withCause(i, conditionType, message)).Brief()
}

// withCause adds to message what another service's condition says while it is false.
func withCause(i *api.Instance, conditionType, message string) string {
	if c := i.Status.Condition(conditionType); c.Status == api.False && c.Message != "" {
		return message + ": " + c.Message
	}
	return message
}

func (p *provisioner) isAttached(i *api.Instance) bool {
	h := p.ownHost(i)
	return h != nil && (confirmed(h, i, api.WiringAttached) || keepsPorts(h, i))
}

func (p *provisioner) attach(ctx context.Context, i *api.Instance) reconcile.Result {
	if h := p.ownHost(i); h != nil && modeOf(h) == api.WiringKept {
		return p.attachAdopted(ctx, i)
	}
	result, _ := p.move(ctx, i, api.WiringAttached)
	return result
}
