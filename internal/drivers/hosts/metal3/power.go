package metal3

import (
	"context"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// manner is how a host is switched off.
type manner int

const (
	// shutDown asks the system. Metal3 cuts the power by itself after three minutes.
	shutDown manner = iota
	cut
	// cutToRestart leaves `online` set.
	cutToRestart
)

// SetPower implements backend.Power.
func (d *Driver) SetPower(ctx context.Context, id string, owner api.Owner, want api.Power) (_ bool, err error) {
	defer backend.Measure(ctx, "set_power")(&err)
	if want == api.PowerOn {
		return d.act(ctx, id, owner, (*draft).powerOn)
	}
	return d.act(ctx, id, owner, func(t *draft) (bool, error) { return t.powerOff(cut) })
}

// Shutdown implements backend.Power.
func (d *Driver) Shutdown(ctx context.Context, id string, owner api.Owner) (_ bool, err error) {
	defer backend.Measure(ctx, "set_power")(&err)
	return d.act(ctx, id, owner, func(t *draft) (bool, error) { return t.powerOff(shutDown) })
}

// HoldOff implements backend.Restarter.
func (d *Driver) HoldOff(ctx context.Context, id string, owner api.Owner) (_ bool, err error) {
	defer backend.Measure(ctx, "set_power")(&err)
	return d.act(ctx, id, owner, func(t *draft) (bool, error) { return t.powerOff(cutToRestart) })
}

func (t *draft) powerOn() (bool, error) {
	h := t.host
	if !h.atRest() {
		return false, h.trouble()
	}
	if !h.provisioned() {
		// After a failed reinstall the old system may start again, and its wipe still cleans.
		if err := t.accept.require(skipsCleaning); err != nil && t.marks.Written == nil {
			return false, err
		}
		t.marks.Unclean, t.marks.Wipe = true, nil
	}
	if !t.wantsOn() {
		// Before an earlier "off" is carried out, an "on" in the status is about to go stale.
		if (h.Status.PoweredOn || t.probe) && h.trouble() == nil {
			return false, nil
		}
		t.spec.Online, t.hold = true, false
		t.marks.PowerErrors, t.marks.FirstBoot = h.Status.ErrorCount, false
		return false, nil
	}
	if h.Status.PoweredOn {
		return true, nil
	}
	return false, t.powerError()
}

func (t *draft) powerOff(how manner) (bool, error) {
	h, m := t.host, &t.marks
	switch {
	case m.Wipe == nil && m.Deploy.open() && m.Deploy.Imaging:
		t.stopDeploy()
		return false, h.trouble()
	case m.Wipe != nil && h.inUse():
		t.clearImage()
		m.Wipe.Imaging = false
		return false, nil
	case h.state() == stateDeprovisioning && t.cleans() && (m.Wipe != nil || m.Deploy != nil && !m.Deploy.Done):
		// Metal3 takes no power request until cleaning succeeds, which may need the move
		// to the provisioning network that the caller is about to make. The tenant's
		// system has stopped, and the host is not attached again before it is at rest.
		return true, nil
	case !h.atRest():
		return false, h.trouble()
	case t.wantsOn() && !h.Status.PoweredOn && h.trouble() == nil && !h.heldOffByAnother():
		// The host is being powered on, so the "off" in the status is about to go stale.
		return false, nil
	case how == cut && m.FirstBoot && h.provisioned():
		// The caller never started this system, and a cut would leave it half set up.
		how = shutDown
	}
	return t.switchOff(how)
}

// switchOff is for a host at rest. It goes by a status that was read after the
// request had been stored.
func (t *draft) switchOff(how manner) (bool, error) {
	h, asked := t.host, !t.wantsOn()
	t.spec.Online = how == cutToRestart && t.spec.Online && h.provisioned()
	t.hold = t.spec.Online || h.Status.PoweredOn && (how != shutDown || t.hold)
	if h.confirmedOff() {
		return asked, nil
	}
	if !h.Status.PoweredOn && t.marks.PowerReadIn != h.state() {
		t.probe = true
	}
	if t.marks.PowerReadIn = h.state(); t.changed() {
		t.marks.PowerErrors = h.Status.ErrorCount
		return false, nil
	}
	return false, t.powerError()
}

// powerError gives each failed attempt once, and none from before the request.
// Saving the count ends Metal3's back-off, so that it tries again.
func (t *draft) powerError() error {
	status := &t.host.Status
	if status.ErrorType != powerError {
		return t.host.trouble()
	}
	if status.ErrorCount == t.marks.PowerErrors {
		return nil
	}
	t.marks.PowerErrors = status.ErrorCount
	return fmt.Errorf("host %s: %w: %s", t.host.id(), backend.ErrPower, status.ErrorMessage)
}

// confirmedOff does not take status.poweredOn at its word. Metal3 reads the power
// only at rest, so a host comes out of a deploy or a cleaning with the value from
// before it. A false is current if it has followed a true, or if Metal3 has taken
// the probe away, which it does once it has read the power and found it off.
func (h *bareMetalHost) confirmedOff() bool {
	nothingToOutdateIt := len(h.Status.History) == 0
	return h.atRest() && !h.Status.PoweredOn && (nothingToOutdateIt || h.marks().PowerReadIn == h.state() && !h.annotated(probeKey))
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
