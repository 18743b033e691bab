package inventory

import (
	"context"
	"errors"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func noRetirement(h *api.Host) bool {
	return !resource.IsSet(h.Spec.Retired) && h.Status.Condition(api.ConditionRetired).Status == ""
}

// retire waits until provisioning has erased the host for the last time, and records that it is to be removed.
func (r *registrar) retire(ctx context.Context, h *api.Host) reconcile.Result {
	s := &h.Status
	switch {
	case !resource.IsSet(h.Spec.Retired):
		resource.RemoveCondition(h, api.ConditionRetired)
		return reconcile.Next()
	case s.Owner != nil && !resource.Recovering(h):
		return reconcile.Waiting("AwaitingTenant", "instance %s/%s still holds it", s.Owner.Tenant, s.Owner.Name)
	case resource.AwaitsAdoption(h):
		return reconcile.Waiting("AwaitingAdoption", "it may run a system, and is erased only by `metalbus host recover`")
	case !resource.FinallyErased(h) || s.Unavailable != nil || resource.HasMaintenance(h):
		return awaitErase(h)
	}
	found, err := r.Hosts.Get(ctx, s.ExternalID)
	switch {
	case err != nil:
		return r.backendFailed("retire it", err)
	case found.Foreign || found.Stamp != nil || found.Maintenance:
		return reconcile.Waiting("HostUnavailable", "it is not free in the back end").After(r.poll())
	}
	s.Stage = api.StageRemoving
	resource.SetCondition(h, api.Condition{Type: api.ConditionRetired, Status: api.False, Reason: "Removing", Message: "it is being removed from the back end"})
	return reconcile.Again()
}

func (r *registrar) removeRetired(ctx context.Context, h *api.Host) reconcile.Result {
	done, err := r.remove(ctx, h.Status.ExternalID)
	switch {
	case errors.Is(err, backend.ErrNotOurs):
		h.Status.Stage = ""
		return reconcile.Waiting("HostUnavailable", "someone else has taken it in the back end").After(r.poll())
	case err != nil:
		return r.backendFailed("remove it", err)
	case !done:
		return reconcile.Pause().After(r.poll())
	}
	h.Status.Stage, h.Status.ExternalID = api.StageRetired, ""
	resource.LetGo(h, service.Inventory)
	resource.RemoveCondition(h, api.ConditionEnrolled)
	return reconcile.Done("Retired", "it is erased and has left the back end; %s", resource.Evidence(h)).As(events.Retired)
}

func (r *registrar) remove(ctx context.Context, id string) (bool, error) {
	if err := r.CheckLease(); err != nil {
		return false, err
	}
	return r.Hosts.Remove(ctx, id)
}

// withdraw undoes an enrolment whose Host is deleted. It removes only a server that
// was registered for this Host, and leaves one that is in use by now.
func (r *registrar) withdraw(ctx context.Context, h *api.Host) reconcile.Result {
	id, err := r.census.serverFor(ctx, h)
	done := id == ""
	if !done {
		done, err = r.remove(ctx, id)
	}
	switch {
	case errors.Is(err, backend.ErrNotOurs):
	case err != nil:
		return r.backendFailed("remove it", err)
	case !done:
		return reconcile.Pause().After(r.poll())
	}
	r.refusals.Delete(h.Metadata.UID)
	resource.LetGo(h, service.Inventory)
	return reconcile.Next()
}
