package ironic

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// wipeStep is the next thing that a wipe needs.
type wipeStep string

// The first five are Ironic's verbs.
const (
	wipeUndeploy wipeStep = "deleted"
	wipeManage   wipeStep = "manage"
	wipeClean    wipeStep = "clean"
	wipeProvide  wipeStep = "provide"
	wipeAbort    wipeStep = "abort"

	wipeMark           wipeStep = "mark"
	wipePark           wipeStep = "park"
	wipeEndMaintenance wipeStep = "end maintenance"
	wipeJudge          wipeStep = "judge the manual cleaning"
	wipeTrust          wipeStep = "trust the automated cleaning"
	wipeWait           wipeStep = "wait"
	wipeRefuse         wipeStep = "refuse"
	wipeFail           wipeStep = "fail"
	wipeRepeatFailure  wipeStep = "repeat failure"
	wipeConfirm        wipeStep = "confirm"
)

// parkingReason marks the maintenance that keeps Ironic's other users off a node
// while it passes through available with its disks not yet erased.
const parkingReason = "Metalbus is about to erase this node"

// undeployable has the states in which a wipe is marked before its undeploy.
var undeployable = []string{stateActive, stateDeployFailed, stateError, "rescue", "rescue failed", "unrescue failed", "service failed"}

// unmarkedSteps are taken before the wipe's mark is written. In these states a mark
// could not show later that the erase ran, or Ironic refuses the patch.
var unmarkedSteps = map[string]wipeStep{
	stateAvailable: wipeManage, stateCleanFailed: wipeManage, stateInspectFailed: wipeManage, "adopt failed": wipeManage,
	stateDeployWait: wipeUndeploy, "rescue wait": wipeUndeploy, "service wait": wipeUndeploy,
	stateDeployHold: wipeAbort, "service hold": wipeAbort,
}

// nextWipeStep leads a manual wipe through an undeploy without cleaning, a manual
// cleaning and provide. Any other is Ironic's automated cleaning.
func nextWipeStep(n *node, s *stamp, attempt int64, manual bool) wipeStep {
	marked := s.Wipe.is(attempt)
	// A running deploy takes no mark, so our undeploy of it shows only in the empty instance_uuid
	// and instance_info. A finished deploy that is gone without a mark was undeployed by someone else.
	undeployed := s.Wipe == nil && s.Deploy != nil && !s.Deploy.Done && n.left(s.Deploy) && n.lostInstanceUUID(s) && len(n.InstanceInfo) == 0
	begun := undeployed || marked && n.left(s.Wipe)
	erased := marked && s.Wipe.Erased != nil
	// Ironic leaves a retired node manageable.
	rested := n.State == stateAvailable || n.State == stateManageable && n.Retired
	switch {
	case marked && s.Wipe.Failure != nil:
		return wipeRepeatFailure
	case rested && erased:
		return wipeConfirm
	case rested && begun && !manual && n.cleans():
		return wipeTrust
	case n.Maintenance && !n.maintenanceAfterCleaning():
		return wipeRefuse
	case begun && (n.State == stateCleanFailed || n.State == stateError):
		return wipeFail
	case n.Maintenance && !n.moving(), n.parked && n.State == stateManageable:
		return wipeEndMaintenance
	case n.State == stateManageable:
		return nextCleaningStep(n, s.Wipe, marked, manual)
	}
	step := unmarkedSteps[n.State]
	if n.State == stateRescueWait && n.Protected {
		return wipeAbort // it takes no undeploy, and no patch that would allow one
	}
	if slices.Contains(undeployable, n.State) {
		if step = wipeUndeploy; !marked || n.Protected || !manual && !n.cleans() {
			return wipeMark
		}
	}
	switch {
	case (step == wipeUndeploy || step == wipeAbort) && n.skipsCleaning() && !n.parked:
		return wipePark
	case step != "":
		return step
	case n.moving():
		return wipeWait
	}
	return wipeFail
}

// nextCleaningStep is nextWipeStep for a node that is manageable.
func nextCleaningStep(n *node, m *mark, marked, manual bool) wipeStep {
	switch {
	case marked && m.Erased != nil, marked && !manual && n.cleans():
		return wipeProvide
	case !marked || !manual || m.Steps == nil:
		return wipeMark
	case n.left(m):
		return wipeJudge
	}
	return wipeClean
}

// Wipe implements backend.Wiper.
func (d *Driver) Wipe(ctx context.Context, id string, owner api.Owner, attempt int64) (_ bool, err error) {
	defer backend.Measure(ctx, "wipe")(&err)
	// Steps follow one another, each on a fresh read, for as long as they take effect at once.
	var last wipeStep
	for range longestWipe {
		n, s, err := d.readForAction(ctx, id, owner)
		if err != nil {
			return false, unlessBusy(err)
		}
		if why := n.unerasable(); why != "" && !d.accept.UnprovenWipe {
			return false, &backend.ConsentError{Missing: []backend.Weakness{{Setting: consentSetting, Effect: "the wipe cannot be proven, as " + why}}}
		}
		if s.Wipe != nil && s.Wipe.Erased != nil && s.Wipe.Erased.Unproven && !d.accept.UnprovenWipe {
			s.Wipe = &mark{} // the consent has been taken back since
		}
		step := nextWipeStep(n, s, attempt, len(d.stepsOfWipe()) > 0)
		if step == wipeWait && d.cleansInVain(n) {
			step = wipeAbort
		}
		if step == last || step == wipeWait || step == wipeConfirm {
			return step == wipeConfirm, nil
		}
		if err := d.takeWipeStep(ctx, n, s, attempt, step); err != nil {
			return false, unlessBusy(err)
		}
		last = step
	}
	return false, nil
}

// cleansInVain is true if a cleaning's agent is overdue, with no step running that an abort would break off.
func (d *Driver) cleansInVain(n *node) bool {
	return n.State == stateCleanWait && d.overdue(n) && len(n.CleanStep) == 0
}

// longestWipe is more steps than any wipe has.
const longestWipe = 12

func (d *Driver) takeWipeStep(ctx context.Context, n *node, s *stamp, attempt int64, step wipeStep) (err error) {
	maintenance := request{version: versionPower, method: http.MethodDelete, path: "nodes/" + n.UUID + "/maintenance"}
	switch step {
	case wipeRefuse:
		return n.maintenanceError()
	case wipeRepeatFailure:
		return s.Wipe.Failure
	case wipeFail:
		return d.giveUpWipe(ctx, n, s, attempt, d.errorText(ctx, n))
	case wipePark:
		maintenance.method, maintenance.body = http.MethodPut, map[string]string{"reason": parkingReason}
		return d.send(ctx, maintenance)
	case wipeEndMaintenance:
		return d.send(ctx, maintenance)
	case wipeMark:
		return d.markWipe(ctx, n, s, attempt)
	case wipeTrust:
		s.Wipe = n.mark(attempt)
		s.Wipe.Erased = &api.Erasure{Unproven: true}
		_, err = d.restamp(ctx, n, s)
		return err
	case wipeJudge:
		return d.judgeCleaning(ctx, n, s)
	case wipeClean:
		if !slices.Equal(s.Wipe.Steps, stepNames(d.stepsOfWipe())) {
			return d.markWipe(ctx, n, s, attempt) // the settings have changed since the mark
		}
		err = d.provision(ctx, n.UUID, versionVerbs, map[string]any{"target": step, "clean_steps": d.stepsOfWipe()})
	default:
		err = d.move(ctx, n.UUID, string(step))
	}
	if errors.Is(err, errHopeless) {
		return d.giveUpWipe(ctx, n, s, attempt, err.Error())
	}
	return err
}

func (d *Driver) markWipe(ctx context.Context, n *node, s *stamp, attempt int64) error {
	steps := d.stepsOfWipe()
	again := s.Wipe != nil && (s.Wipe.Again || s.Wipe.Failure != nil)
	s.Wipe = n.mark(attempt)
	s.Wipe.Again = again
	if n.State == stateManageable {
		s.Wipe.Steps, s.Wipe.Agent = stepNames(steps), n.Internal.Cleaned
	}
	_, err := d.restamp(ctx, n, s, set("/protected", false), set(cleaningPath, len(steps) == 0))
	return err
}

// giveUpWipe turns cleaning on again, for an operator who takes the node back by hand.
func (d *Driver) giveUpWipe(ctx context.Context, n *node, s *stamp, attempt int64, detail string) error {
	s.Wipe = n.mark(attempt)
	return d.giveUp(ctx, n, s, s.Wipe, ExplainWipe(detail), set(cleaningPath, true))
}
