package inventory

import (
	"cmp"
	"context"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func isRegistered(h *api.Host) bool   { return h.Status.ExternalID != "" }
func enrolmentBegun(h *api.Host) bool { return isRegistered(h) || h.Status.Stage != "" }
func isVerified(h *api.Host) bool     { return h.Status.Stage != api.StageVerifying }

func beginEnrolment(_ context.Context, h *api.Host) reconcile.Result {
	resource.Hold(h, service.Inventory)
	h.Status.Stage, h.Status.HostType = api.StageRegistering, h.Spec.HostType
	resource.SetCondition(h, api.Condition{Type: api.ConditionEnrolled, Status: api.False, Reason: "Registering", Message: "it is being added to the back end"})
	return reconcile.Again()
}

func (r *registrar) register(ctx context.Context, h *api.Host) reconcile.Result {
	// That the other has gone from the back end later is no leave to erase the server.
	if e := h.Status.Enrolment; e != nil && e.Found && e.Digest == resource.IdentityDigest(h) {
		h.Status.ObservedGeneration = h.Metadata.Generation
		return reconcile.Pause()
	}
	return r.withBMC(ctx, h, "register it", func(bmc backend.BMC, told api.Enrolment) (reconcile.Result, error) {
		h.Status.Enrolment = nil
		wanted, seen, err := probe(ctx, h, bmc, told)
		if err != nil {
			return reconcile.Result{}, err
		}
		known, err := r.census.reserve(ctx, wanted, seen)
		if err != nil {
			return reconcile.Result{}, err
		}
		if known != "" {
			h.Status.Enrolment, h.Status.ObservedGeneration = &api.Enrolment{Found: true, Digest: told.Digest}, h.Metadata.Generation
			return reconcile.Waiting(backend.ReasonDuplicate, "%s, so it is not enrolled again and is left as it is", known), nil
		}
		if err := r.CheckLease(); err != nil {
			return reconcile.Error(err), nil
		}
		id, err := r.Hosts.Register(ctx, wanted)
		if err != nil {
			return reconcile.Result{}, err
		}
		s := &h.Status
		s.Stage, s.Enrolment, s.Backend, s.ExternalID = api.StageVerifying, &told, r.Hosts.Name(), id
		s.HostType, s.Interfaces = h.Spec.HostType, resource.WithStatedPorts(nil, h.Spec.Ports)
		resource.SetCondition(h, verifying)
		return reconcile.Again().As(events.Registered), nil
	})
}

var verifying = api.Condition{Type: api.ConditionEnrolled, Status: api.False, Reason: "Verifying", Message: "the BMC and its login are being checked"}

func (r *registrar) verify(ctx context.Context, h *api.Host) reconcile.Result {
	return r.withBMC(ctx, h, "check the BMC", func(backend.BMC, api.Enrolment) (reconcile.Result, error) {
		done, err := r.Hosts.Verify(ctx, h.Status.ExternalID)
		if err != nil || !done {
			return reconcile.Pause().After(r.poll()), err
		}
		if h.Status.Stage, h.Status.Enrolment.As = api.StageToErase, h.Spec.Enrol; h.Spec.Enrol == api.EnrolAdopt {
			h.Status.Stage = api.StageToAdopt
		}
		return reportEnrolment(ctx, h), nil
	})
}

func requestTakenUp(h *api.Host) bool {
	e := h.Status.Enrolment
	return h.Spec.BMC == nil || !isVerified(h) || e != nil && e.As == h.Spec.Enrol
}

// takeUpRequest is for a host that was found in the back end, or whose spec.enrol has
// changed. It never leads to an erase, and adopt stops one that has not begun.
func takeUpRequest(_ context.Context, h *api.Host) reconcile.Result {
	s := &h.Status
	s.Enrolment = cmp.Or(s.Enrolment, &api.Enrolment{Found: true})
	s.Enrolment.As = h.Spec.Enrol
	blank := s.LastWipe != nil && !s.Used && s.Quarantine == nil
	if h.Spec.Enrol == api.EnrolAdopt && !inUse(h) && s.Wipe == "" && !blank {
		s.Stage = api.StageToAdopt
	}
	return reconcile.Again()
}

func inUse(h *api.Host) bool {
	return h.Status.Owner != nil && !resource.Recovering(h) && !h.Status.Adopting
}

func notAdopted(h *api.Host) bool {
	return !inUse(h) || h.Status.Stage != api.StageToAdopt && h.Status.Stage != api.StageToErase
}

// noteAdoption leaves the inspection, which needs a reboot, until the host is free.
func noteAdoption(_ context.Context, h *api.Host) reconcile.Result {
	h.Status.Stage = ""
	resource.AskInspection(h)
	return reconcile.Again()
}

func (r *registrar) backendIsCurrent(h *api.Host) bool {
	e := h.Status.Enrolment
	return h.Spec.BMC == nil || e.Digest == resource.IdentityDigest(h) && e.LoginDigest == r.loginDigest(h)
}

// amend passes on a new password, address or port. What the BMC itself refuses never
// replaces a login that works.
func (r *registrar) amend(ctx context.Context, h *api.Host) reconcile.Result {
	h.Status.Enrolment.Amending = true
	return r.withBMC(ctx, h, "pass on its BMC and ports", func(bmc backend.BMC, told api.Enrolment) (reconcile.Result, error) {
		e := h.Status.Enrolment
		wanted, seen, err := probe(ctx, h, bmc, told)
		if err != nil {
			return reconcile.Result{}, err
		}
		if !e.Found && e.Digest != told.Digest {
			known, err := r.census.reserve(ctx, wanted, seen)
			if err != nil {
				return reconcile.Result{}, err
			}
			if known == "" && isAnotherServer(h, seen) {
				known = "the BMC lists none of this host's MAC addresses"
			}
			if known != "" {
				return reconcile.Result{}, &backend.Refusal{Reason: backend.ReasonDuplicate, Message: known + ", so the change is not passed on"}
			}
		}
		if e.Found && e.Digest != told.Digest && isAnotherServer(h, seen) {
			// A BMC may list only the cards on the board, so its address has to differ too.
			same, err := r.census.hasBMC(ctx, h.Status.ExternalID, bmc.BMCAddress)
			if err == nil && !same {
				err = &backend.Refusal{Reason: backend.ReasonRefused, Message: "it is another server's BMC: the back end has another for this host, " +
					"and it lists none of this host's MAC addresses; apply this host's own spec.bmc, and enrol that server under another name"}
			}
			if err != nil {
				return reconcile.Result{}, err
			}
		}
		// A found host's first login may be a mistake that nothing can check, so it replaces only one that fails.
		if !e.Found || e.LoginDigest != "" && e.LoginDigest != told.LoginDigest || resource.Unavailable(h, resource.ReasonBMCLost) {
			if err := r.CheckLease(); err != nil {
				return reconcile.Error(err), nil
			}
			if err := r.Hosts.Amend(ctx, h.Status.ExternalID, wanted); err != nil {
				return reconcile.Result{}, err
			}
		}
		if e.Digest, e.LoginDigest, e.Amending = told.Digest, told.LoginDigest, false; !isVerified(h) {
			resource.SetCondition(h, verifying)
		}
		return reconcile.Again(), nil
	})
}

// isAnotherServer catches a mistyped address, by which the next wipe would reboot a stranger.
func isAnotherServer(h *api.Host, seen []string) bool {
	ports := resource.WithStatedPorts(h.Status.Interfaces, h.Spec.Ports)
	listed := func(port api.Interface) bool { return slices.Contains(seen, port.MAC) }
	return !resource.NewToBackend(h) && len(seen) > 0 && len(ports) > 0 && !slices.ContainsFunc(ports, listed)
}

func nothingToReport(h *api.Host) bool {
	return h.Status.Enrolment == nil || h.Status.Stage == "" && h.Status.IsTrue(api.ConditionEnrolled)
}

func reportEnrolment(_ context.Context, h *api.Host) reconcile.Result {
	s := &h.Status
	s.Enrolment.Amending = false // the change may have been taken back
	if s.Stage == api.StageToAdopt {
		return reconcile.Waiting("AwaitingAdoption", "it is left as it is until an instance adopts it")
	}
	if s.Stage == api.StageToErase {
		return awaitErase(h)
	}
	what := events.Progressed
	if resource.Held(h, service.Inventory) {
		resource.LetGo(h, service.Inventory)
		what = events.Enrolled
	}
	if s.Enrolment.Found {
		return reconcile.Done("AlreadyKnown", "the back end had the server already, so enrolling has not touched it")
	}
	return reconcile.Done("Enrolled", "the host is part of the fleet").As(what)
}

// awaitErase says how far provisioning has come with a host that is to be erased.
func awaitErase(h *api.Host) reconcile.Result {
	switch s := &h.Status; {
	case s.Owner != nil && s.Wipe == "" && resource.InspectionDue(h):
		return reconcile.Waiting("Inspecting", "it is being inspected")
	case s.Owner != nil:
		return reconcile.Waiting("Wiping", "its disks are being erased")
	case s.Quarantine != nil:
		return reconcile.Waiting("Quarantined", "it is erased only by `metalbus host recover`, since %s", s.Quarantine.Message)
	case resource.HasMaintenance(h):
		return reconcile.Waiting("AwaitingRestore", "it is not booted until its maintenance is over")
	case s.Unavailable != nil:
		return reconcile.Waiting("HostUnavailable", "it cannot be erased now: %s", s.Unavailable.Message)
	}
	return reconcile.Waiting("EraseDue", "it waits for its turn to be erased")
}
