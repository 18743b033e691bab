package provisioning

import (
	"context"
	"errors"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonScheduled = "Scheduled"

var maintenanceWrites = eventlog.Writes{
	Fields: []string{"status.maintenance", "status.maintainedAt", "status.inspection"}, Conditions: []string{api.ConditionMaintenance},
}

// maintainer takes hosts through their maintenance. An instance follows its host's
// status.maintenance, and answers in its own.
type maintainer struct {
	*provisioner
	loop *reconcile.Loop[*api.Host]
}

func (p *provisioner) runMaintenance(ctx context.Context) {
	m := &maintainer{provisioner: p}
	steps := []hostStep{
		{Name: "end maintenance", Condition: api.ConditionMaintenance, Done: noMaintenanceToEnd, Run: m.end},
		{Name: "announce maintenance", Condition: api.ConditionMaintenance, Done: noMaintenanceAsked, Run: announceMaintenance},
		{Name: "await rest", Condition: api.ConditionMaintenance, Done: noMaintenanceAsked, Run: m.awaitRest},
		{Name: "leave host alone", Condition: api.ConditionMaintenance, Done: noMaintenanceToStart, Run: m.start},
	}
	m.loop = reconcile.New(reconcile.Spec[*api.Host]{
		Log: p.Log, Logger: p.Logger, Writes: maintenanceWrites,
		Plan:     func(*api.Host) []hostStep { return steps },
		Concerns: func(_, now *api.Host) bool { return resource.HasMaintenance(now) },
	})
	m.loop.Run(ctx)
}

func noMaintenanceAsked(h *api.Host) bool { return h.Spec.Maintenance == nil }

func noMaintenanceToStart(h *api.Host) bool {
	return noMaintenanceAsked(h) || resource.InProgress(h.Status.Maintenance)
}

// A maintenance that has begun also ends if it is put off.
func noMaintenanceToEnd(h *api.Host) bool {
	m := h.Status.Maintenance
	return m == nil || !noMaintenanceAsked(h) && (!resource.Begun(m) || resource.UntilMaintenance(h) <= 0)
}

func (m *maintainer) end(ctx context.Context, h *api.Host) reconcile.Result {
	if resource.Begun(h.Status.Maintenance) {
		if wait, told := m.tellBackend(ctx, h, false); !told {
			return wait
		}
		h.Status.MaintainedAt = resource.Now()
		resource.AskInspection(h)
	}
	h.Status.Maintenance = nil
	resource.RemoveCondition(h, api.ConditionMaintenance)
	m.loop.Reader(h).Forget()
	return reconcile.Again().As(events.MaintenanceEnded)
}

// announceMaintenance copies the spec, and waits for its time.
func announceMaintenance(_ context.Context, h *api.Host) reconcile.Result {
	was, now := h.Status.Maintenance, &api.MaintenanceStatus{Reason: h.Spec.Maintenance.Reason, State: api.MaintenanceScheduled}
	if at := h.Spec.Maintenance.StartsAt; at != nil {
		now.StartsAt = *at
	}
	if was != nil {
		now.State = was.State
	}
	left := resource.UntilMaintenance(h)
	switch h.Status.Maintenance = now; {
	case !samePlan(was, now) && !resource.Begun(now):
		return reconcile.Waiting(reasonScheduled, "%s", scheduleText(now)).As(events.MaintenanceScheduled).After(0)
	case left > 0:
		return reconcile.Pause().After(min(left, time.Minute)) // a timer does not follow the clock
	case !resource.Begun(now):
		now.State = api.MaintenanceStarting
	}
	return reconcile.Next()
}

func samePlan(a, b *api.MaintenanceStatus) bool {
	return a != nil && b != nil && a.Reason == b.Reason && a.StartsAt.Equal(b.StartsAt)
}

func scheduleText(m *api.MaintenanceStatus) string {
	if m.StartsAt.IsZero() {
		return "the host is shut down for maintenance now: " + m.Reason
	}
	return "the host is shut down for maintenance at " + m.StartsAt.UTC().Format(time.RFC3339) + ": " + m.Reason
}

// awaitRest waits for the instance's shutdown, or for the end of work that has begun.
func (m *maintainer) awaitRest(ctx context.Context, h *api.Host) reconcile.Result {
	owner := h.Status.Owner
	switch {
	case resource.Disputed(h):
		return reconcile.Waiting(resource.ReasonDisputed, "the host is disputed since a restore, and is not shut down until it is resumed")
	case owner == nil, resource.Recovering(h) && resource.InProgress(h.Status.Maintenance):
		return reconcile.Next()
	case resource.Recovering(h):
		return reconcile.Waiting(reasonShuttingDown, "the work that has begun on the host ends first")
	}
	i, ok := eventlog.Follow[*api.Instance](m.loop.Reader(h), owner.Tenant, owner.Name)
	if !ok {
		return reconcile.Pause() // the host is about to lose this owner
	}
	if resource.InProgress(i.Status.Maintenance) {
		return reconcile.Next()
	}
	// The instance may have been started between two maintenances, and the back end must obey it.
	if wait, told := m.tellBackend(ctx, h, false); !told {
		return wait
	}
	h.Status.Maintenance.State = api.MaintenanceStarting
	return reconcile.Waiting(reasonShuttingDown, "%s", withCause(i, api.ConditionReady, "instance "+fullName(i)+" is not off yet"))
}

func (m *maintainer) start(ctx context.Context, h *api.Host) reconcile.Result {
	text := "the host is left alone until it is restored"
	if h.Status.Owner == nil && (h.Status.Quarantine != nil || h.Status.Unavailable != nil || resource.Enrolling(h)) {
		text += "; it has no instance and was not shut down, so it may be running"
	}
	if wait, told := m.tellBackend(ctx, h, true); !told {
		return wait
	}
	h.Status.Maintenance.State = api.MaintenanceInProgress
	return reconcile.Done(string(api.MaintenanceInProgress), "%s", text).As(events.MaintenanceStarted)
}

// tellBackend keeps the back end from undoing what a technician does, or ends that.
func (m *maintainer) tellBackend(ctx context.Context, h *api.Host, on bool) (wait reconcile.Result, told bool) {
	err := m.CheckLease()
	if err == nil {
		err = backend.SetMaintenance(ctx, m.Hosts, h.Status.ExternalID, on)
	}
	switch {
	case err == nil || errors.Is(err, backend.ErrNotFound):
		return reconcile.Next(), true
	case errors.Is(err, backend.ErrBusy):
		return reconcile.Pause().After(min(time.Duration(m.Config.Provisioning.PollInterval), time.Second)), false
	}
	return reconcile.Retry(err, resource.ReasonBackendError, "cannot set the host's maintenance: the back end failed, and is asked again"), false
}
