package metal3

import (
	"context"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// inspectKey asks for an inspection while it is empty, and Metal3 removes it as that starts.
	inspectKey      = "inspect.metal3.io"
	noInspection    = "disabled"
	stateInspecting = "inspecting"
	inspectionError = "inspection error"
)

// Inspect implements backend.Inspector. Its result names no disk, as no wipe here does.
func (d *Driver) Inspect(ctx context.Context, id string, owner api.Owner, attempt int64) (_ *backend.Inspected, err error) {
	defer backend.Measure(ctx, "inspect")(&err)
	if done, err := d.act(ctx, id, owner, func(t *draft) (bool, error) { return t.inspectOnce(attempt) }); !done {
		return nil, err
	}
	return &backend.Inspected{}, nil
}

func (t *draft) inspectOnce(attempt int64) (bool, error) {
	h, r := t.host, t.marks.Inspect
	disabled := h.Annotations[inspectKey] == noInspection
	switch {
	case r.is(attempt) && !r.open():
	case h.inUse():
		return false, fmt.Errorf("%w: it may hold a system", backend.ErrCannotInspect)
	case h.Spec.InspectionMode == noInspection, disabled && (r.is(attempt) || r == nil && h.Annotations[enrolledKey] == ""):
		return false, fmt.Errorf("%w: inspection is disabled on its BareMetalHost", backend.ErrCannotInspect)
	case !r.is(attempt):
		if h.available() {
			t.marks.Inspect, t.inspect = &run{Number: attempt, Errors: h.Status.ErrorCount}, new("")
		}
		return false, nil
	case h.Status.ErrorType == inspectionError && h.Status.ErrorCount > r.Errors:
		// Metal3 would boot the host again and again.
		t.inspect = new(noInspection)
		r.Failure = &backend.Failure{Cause: "the host could not be inspected", Detail: h.Status.ErrorMessage, Stray: true}
	case h.available() && !h.annotated(inspectKey):
		r.Done, t.marks.PowerReadIn = true, ""
	}
	return r.outcome()
}
