package ironic

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/metalbus/metalbus/pkg/api"
)

// SetPower implements backend.Actions.
func (d *Driver) SetPower(ctx context.Context, id string, owner api.Owner, want api.Power) (bool, error) {
	return d.switchPower(ctx, id, owner, want, "")
}

// Shutdown implements backend.Actions.
func (d *Driver) Shutdown(ctx context.Context, id string, owner api.Owner) (bool, error) {
	return d.switchPower(ctx, id, owner, api.PowerOff, "soft ")
}

func (d *Driver) switchPower(ctx context.Context, id string, owner api.Owner, want api.Power, manner string) (bool, error) {
	target, known := powerStates[want]
	if !known {
		return false, fmt.Errorf("node %s: %q is no power state", id, want)
	}
	n, s, err := d.readOwned(ctx, id, owner)
	if err != nil {
		return false, err
	}
	// A running deploy switches the power itself, so its state confirms nothing.
	settled := n.TargetPower == "" && n.State != stateDeploying
	// A host whose wipe failed must be able to go off, or it could not be wiped again.
	allowed := !n.Maintenance || want == api.PowerOff && n.setAsideByCleaning()
	// A deploy that waits for its agent can be broken off; other work must end first.
	interruptible := !n.moving() || want == api.PowerOff && n.deployed()
	switch {
	case settled && n.Power == target:
		d.powerAsked.Delete(id)
		return true, nil
	case !allowed:
		return false, n.setAside()
	case !settled || !interruptible:
		return false, nil
	case d.powerAsked.CompareAndDelete(id, owner.UID+target):
		return false, fmt.Errorf("node %s did not %s: %s", id, target, shorten(cmp.Or(n.LastError, "see its history in Ironic")))
	}
	if want == api.PowerOn && (s.Wipe != nil || n.InstanceUUID == "") {
		// Once the host runs again, no earlier cleaning may count as its wipe.
		s.Wipe = nil
		if _, err := d.hold(ctx, n, s); err != nil {
			return false, unlessBusy(err)
		}
	}
	err = d.send(ctx, request{version: versionPower, method: http.MethodPut, path: "nodes/" + id + "/states/power", body: map[string]string{"target": manner + target}})
	if err == nil {
		d.powerAsked.Store(id, owner.UID+target)
	}
	return false, unlessBusy(err)
}

// HoldOff implements backend.Actions.
func (d *Driver) HoldOff(ctx context.Context, id string, owner api.Owner) (bool, error) {
	return d.SetPower(ctx, id, owner, api.PowerOff)
}
