package networking

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// askedOf gives the wiring that provisioning asks for. A host for which it
// never asked belongs on the provisioning network.
func askedOf(h *api.Host) api.Wiring {
	return *cmp.Or(h.Status.Wiring, &api.Wiring{Mode: api.WiringProvisioning})
}

func wiredOf(h *api.Host) api.Wired { return *cmp.Or(h.Status.Wired, &api.Wired{}) }

// echoed differs from resource.Echoed for a host that was never asked for, and is not yet wired.
func echoed(h *api.Host) bool { return resource.Echoed(h) && wiredOf(h).Mode == askedOf(h).Mode }

// wanted gives false for a host that is not to be touched.
func wanted(h *api.Host) (api.Wiring, bool) {
	asked, phase := askedOf(h), h.Status.Phase
	taken := resource.Unavailable(h, resource.ReasonTaken)
	if resource.Leaving(h) || resource.Disputed(h) || h.Status.Adopting || asked.Mode == api.WiringKept || taken && resource.OnSubnets(asked.Mode) {
		return asked, false
	}
	// A host that is being recovered may run a tenant's system until the recovery asks for a wiring.
	if taken || resource.Recovering(h) && asked.Owner != *h.Status.Owner {
		phase = api.PhaseQuarantined
	}
	if h.Status.Wiring == nil {
		return asked, phase == api.PhaseAvailable || phase == api.PhaseClaimed
	}
	idle := phase == api.PhaseUnavailable || phase == api.PhaseQuarantined || phase == api.PhaseMaintenance
	return asked, !idle || asked.Mode != api.WiringProvisioning || !echoed(h)
}

// hostParty goes by name, so that a host which is found again can still
// confirm that it has left a subnet.
func hostParty(h *api.Host) claims.Party {
	return claims.Party{Kind: kindHost, Tenant: api.Fleet, Name: nameOf(h), UID: "host-" + nameOf(h)}
}

// inForceOn is empty for a host whose ports this process has not set.
func (s *networking) inForceOn(host string) layout {
	stored, _ := s.inForce.Load(host)
	l, _ := stored.(layout)
	return l
}

// hostResult shows the operator a manager's own words. They stay as they are
// while only numbers in them change, or each retry would be an event.
func hostResult(h *api.Host, err error) reconcile.Result {
	var o *obstacle
	if errors.Is(err, claims.ErrClosed) {
		return reconcile.Pause()
	}
	if !errors.As(err, &o) || o.cause == nil {
		return resultOf(err)
	}
	message := o.cause.Error()
	words := func(text string) []string { return strings.FieldsFunc(text, unicode.IsDigit) }
	if shown := h.Status.Condition(api.ConditionWired).Message; slices.Equal(words(shown), words(message)) {
		message = shown
	}
	return reconcile.Retry(o.cause, o.reason, "%s", message)
}

// stillWanted keeps a sweep off a host that has left the inventory, or is not to be touched.
func (s *networking) stillWanted(key resource.Key) bool {
	if key.Kind != resource.KeyFor[*api.Host]("", "").Kind {
		return true
	}
	h, ok := eventlog.Get[*api.Host](s.Log, key.Tenant, key.Name)
	if ok {
		_, ok = wanted(h)
	}
	return ok
}
