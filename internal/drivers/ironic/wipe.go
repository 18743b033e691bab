package ironic

import (
	"context"
	"errors"
	"net/http"

	"github.com/metalbus/metalbus/pkg/api"
)

// wipeStep is the next thing that a wipe needs.
type wipeStep string

// The first four are Ironic's verbs.
const (
	wipeUndeploy wipeStep = "deleted"
	wipeManage   wipeStep = "manage"
	wipeProvide  wipeStep = "provide"
	wipeAbort    wipeStep = "abort"

	wipeMark            wipeStep = "mark"
	wipeEndMaintenance  wipeStep = "end maintenance"
	wipeWait            wipeStep = "wait"
	wipeRefuse          wipeStep = "refuse"
	wipeFail            wipeStep = "fail"
	wipeRepeatFailure   wipeStep = "repeat failure"
	wipeConfirm         wipeStep = "confirm"
	wipeConfirmUndeploy wipeStep = "confirm undeploy"
)

// markedSteps has the states from which cleaning is the only way to available.
// Only there is a wipe marked, so a marked node that is available was cleaned.
var markedSteps = map[string]wipeStep{
	stateManageable: wipeProvide,
	stateActive:     wipeUndeploy, stateDeployFailed: wipeUndeploy, stateError: wipeUndeploy,
	"rescue": wipeUndeploy, "rescue failed": wipeUndeploy, "unrescue failed": wipeUndeploy, "service failed": wipeUndeploy,
}

// unmarkedSteps lead out of the states in which a mark would prove nothing, or
// in which Ironic takes no patch.
var unmarkedSteps = map[string]wipeStep{
	stateAvailable: wipeManage, stateCleanFailed: wipeManage, "inspect failed": wipeManage, "adopt failed": wipeManage,
	stateDeployWait: wipeUndeploy, "rescue wait": wipeUndeploy, "service wait": wipeUndeploy,
	stateDeployHold: wipeAbort, "service hold": wipeAbort,
}

func nextWipeStep(n *node, s *stamp, attempt int64) wipeStep {
	marked := s.Wipe.is(attempt)
	// An undeploy that broke off a deploy has no mark. It shows in what only an
	// undeploy removes, and it always goes on to cleaning.
	undeployed := s.Wipe == nil && s.Deploy != nil && n.left(s.Deploy) && n.lostHold(s) && len(n.InstanceInfo) == 0
	begun := undeployed || marked && n.left(s.Wipe)
	cleaned := n.State == stateAvailable && n.cleans()
	step, needsMark := markedSteps[n.State]
	switch {
	case marked && s.Wipe.Failure != nil:
		return wipeRepeatFailure
	case cleaned && marked:
		return wipeConfirm
	case cleaned && undeployed:
		return wipeConfirmUndeploy
	case n.Maintenance && !n.setAsideByCleaning():
		return wipeRefuse
	case begun && (n.State == stateCleanFailed || n.State == stateError):
		return wipeFail
	case n.Maintenance && !n.moving():
		return wipeEndMaintenance
	case needsMark && (!marked || n.Protected || !n.cleans()):
		return wipeMark
	case needsMark:
		return step
	case unmarkedSteps[n.State] != "":
		return unmarkedSteps[n.State]
	case n.moving():
		return wipeWait
	}
	return wipeFail
}

// Wipe implements backend.Actions.
func (d *Driver) Wipe(ctx context.Context, id string, owner api.Owner, attempt int64) (bool, error) {
	// Steps that take effect at once follow one another, each on a fresh read.
	// The longest row ends a maintenance, manages, marks and provides.
	for range 4 {
		n, s, err := d.readOwned(ctx, id, owner)
		if err != nil {
			return false, err
		}
		step := nextWipeStep(n, s, attempt)
		if err := d.takeWipeStep(ctx, n, s, attempt, step); err != nil {
			return false, unlessBusy(err)
		}
		if step != wipeEndMaintenance && step != wipeManage && step != wipeMark {
			return step == wipeConfirm || step == wipeConfirmUndeploy, nil
		}
	}
	return false, nil
}

func (d *Driver) takeWipeStep(ctx context.Context, n *node, s *stamp, attempt int64, step wipeStep) (err error) {
	fail := func(detail string) error {
		s.Wipe = n.mark(attempt)
		return d.giveUp(ctx, n, s, s.Wipe, wipeFailure(detail))
	}
	switch step {
	case wipeWait, wipeConfirm:
	case wipeRefuse:
		err = n.setAside()
	case wipeRepeatFailure:
		err = s.Wipe.Failure.err()
	case wipeFail:
		err = fail(d.complaint(ctx, n))
	case wipeEndMaintenance:
		err = d.send(ctx, request{version: versionPower, method: http.MethodDelete, path: "nodes/" + n.UUID + "/maintenance"})
	case wipeMark, wipeConfirmUndeploy:
		// For an undeploy, the mark keeps a later attempt from counting the same cleaning.
		s.Wipe = n.mark(attempt)
		_, err = d.restamp(ctx, n, s, set("/protected", false), set("/automated_clean", true))
	default:
		if err = d.move(ctx, n.UUID, string(step)); errors.Is(err, errHopeless) {
			err = fail(err.Error())
		}
	}
	return err
}
