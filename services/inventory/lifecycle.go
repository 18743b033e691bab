package inventory

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

type hostStep = reconcile.Step[*api.Host]

// registrarWrites has a new host's first type and ports. From then on provisioning follows the back end.
var registrarWrites = eventlog.Writes{
	Fields: []string{
		"status.stage", "status.enrolment", "status.inspection.due", "status.observedGeneration",
		"status.backend", "status.externalID", "status.hostType", "status.interfaces",
	},
	Conditions: []string{api.ConditionEnrolled, api.ConditionRetired},
}

// registrar adds hosts to the back end and takes them out.
type registrar struct {
	service.Env
	loop   *reconcile.Loop[*api.Host]
	census *census
	// refusals has the last refusal of each host's BMC, by uid.
	refusals sync.Map
}

func runRegistrar(ctx context.Context, env service.Env) {
	r := &registrar{Env: env, census: newCensus(env)}
	const enrolled, retired = api.ConditionEnrolled, api.ConditionRetired
	stay := []hostStep{
		{Name: "retire", Condition: retired, Done: noRetirement, Run: r.retire, Aside: true},
		{Name: "begin enrolment", Condition: enrolled, Done: enrolmentBegun, Run: beginEnrolment},
		{Name: "register", Condition: enrolled, Done: isRegistered, Run: r.register},
		{Name: "take up request", Done: requestTakenUp, Run: takeUpRequest},
		{Name: "end wait for adoption", Done: notAdopted, Run: noteAdoption},
		{Name: "amend", Condition: enrolled, Done: r.backendIsCurrent, Run: r.amend},
		{Name: "verify", Condition: enrolled, Done: isVerified, Run: r.verify},
		{Name: "report", Condition: enrolled, Done: nothingToReport, Run: reportEnrolment},
	}
	remove := []hostStep{{Name: "remove", Condition: retired, Run: r.removeRetired}}
	withdraw := []hostStep{{Name: "withdraw", Condition: enrolled, Run: r.withdraw}}
	r.loop = reconcile.New(reconcile.Spec[*api.Host]{Log: env.Log, Logger: env.Logger, Writes: registrarWrites, Plan: func(h *api.Host) []hostStep {
		switch {
		case resource.Deleting(h) && resource.Held(h, service.Inventory):
			return withdraw
		case resource.Deleting(h), resource.Disputed(h), h.Status.Stage == api.StageRetired:
			return nil
		case h.Status.Stage == api.StageRemoving:
			return remove
		}
		return stay
	}})
	r.loop.Run(ctx)
}

// poll is the pause before another look at work that the back end has begun.
func (r *registrar) poll() time.Duration { return time.Duration(r.Config.Provisioning.PollInterval) }

func (r *registrar) backendFailed(doing string, err error) reconcile.Result {
	switch {
	case errors.Is(err, backend.ErrBusy):
		return reconcile.Pause().After(r.poll())
	case errors.Is(err, backend.ErrMaintenance):
		return reconcile.Retry(err, resource.ReasonMaintenance, "cannot %s: it is in maintenance in the back end", doing)
	}
	return reconcile.Retry(err, resource.ReasonBackendError, "cannot %s: the back end failed, and is asked again", doing)
}
