package metal3

import (
	"context"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// SetPower implements backend.Actions.
func (d *Driver) SetPower(ctx context.Context, id string, owner api.Owner, want api.Power) (bool, error) {
	if want == api.PowerOn {
		return d.act(ctx, id, owner, (*draft).powerOn)
	}
	return d.act(ctx, id, owner, func(t *draft) (bool, error) { return t.powerOff(false) })
}

// Shutdown implements backend.Actions. Metal3 asks the system first whenever `online` is unset.
func (d *Driver) Shutdown(ctx context.Context, id string, owner api.Owner) (bool, error) {
	return d.SetPower(ctx, id, owner, api.PowerOff)
}

// HoldOff implements backend.Actions.
func (d *Driver) HoldOff(ctx context.Context, id string, owner api.Owner) (bool, error) {
	return d.act(ctx, id, owner, func(t *draft) (bool, error) { return t.powerOff(true) })
}

func (t *draft) powerOn() (bool, error) {
	h := t.host
	if !h.atRest() {
		return false, h.trouble()
	}
	if !h.provisioned() {
		if err := t.accept.require(skipsCleaning); err != nil {
			return false, err
		}
		t.marks.Unclean, t.marks.Wipe = true, nil
	}
	// Before an earlier "off" is carried out, an "on" in the status is about to go stale.
	if !t.wantsOn() && h.Status.PoweredOn && h.trouble() == nil {
		return false, nil
	}
	asked := t.wantsOn()
	t.spec.Online, t.hold = true, false
	return t.confirm(asked, true)
}

func (t *draft) powerOff(restart bool) (bool, error) {
	h, m := t.host, &t.marks
	switch {
	case m.Wipe == nil && m.Deploy.open() && m.Deploy.Imaging:
		t.stopDeploy()
		return false, h.trouble()
	case m.Wipe != nil && h.inUse():
		t.clearImage()
		m.Wipe.Imaging = false
		return false, nil
	case h.state() == stateDeprovisioning && (m.Wipe != nil || m.Deploy != nil && !m.Deploy.Done):
		// The deprovisioning that we asked for has stopped the tenant's system. Metal3
		// takes no power request until cleaning succeeds, which may need the move
		// that the caller is about to make.
		return true, nil
	case !h.atRest():
		return false, h.trouble()
	case t.wantsOn() && !h.Status.PoweredOn && h.trouble() == nil && !h.heldOffByAnother():
		// The host is being powered on, so the "off" in the status is about to go stale.
		return false, nil
	}
	asked := !t.wantsOn()
	// Metal3 heeds the annotation on a provisioned host only.
	t.hold = restart && t.spec.Online && h.provisioned()
	t.spec.Online = t.hold
	return t.confirm(asked, false)
}

// stopDeploy takes the image off, since Metal3 ignores `online` while it
// provisions. A deploy that has ended is only recorded.
func (t *draft) stopDeploy() {
	r := t.marks.Deploy
	if t.followDeploy(); r.open() && !t.host.provisioned() {
		r.Failure = &backend.Failure{Cause: "the host was powered off", Detail: "a request to power off has cancelled the deploy"}
		t.clearImage()
	}
}

func (t *draft) wantsOn() bool { return t.spec.Online && !t.hold }

// confirm goes by a status that was read after the request had been stored. An
// error from before the request is not its outcome.
func (t *draft) confirm(asked, on bool) (bool, error) {
	if !asked || t.host.Status.PoweredOn == on {
		return asked, nil
	}
	return false, t.host.trouble()
}
