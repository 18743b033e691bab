package ironic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// softTimeout is for how many seconds Ironic waits for a shutdown. It keeps the
// node locked meanwhile, so the wait is short and is asked for again and again.
const softTimeout = 20

const softOff = "soft power off"

// SetPower implements backend.Power.
func (d *Driver) SetPower(ctx context.Context, id string, owner api.Owner, want api.Power) (_ bool, err error) {
	defer backend.Measure(ctx, "set_power")(&err)
	target, known := powerStates[want]
	if !known {
		return false, fmt.Errorf("node %s: %q is no power state", id, want)
	}
	return d.switchPower(ctx, id, owner, want, target)
}

// Shutdown implements backend.Power.
func (d *Driver) Shutdown(ctx context.Context, id string, owner api.Owner) (_ bool, err error) {
	defer backend.Measure(ctx, "set_power")(&err)
	return d.switchPower(ctx, id, owner, api.PowerOff, softOff)
}

func (d *Driver) switchPower(ctx context.Context, id string, owner api.Owner, want api.Power, target string) (bool, error) {
	n, s, err := d.readForAction(ctx, id, owner)
	if err != nil {
		return false, unlessBusy(err)
	}
	// A running deploy or rescue switches the power itself, so its state confirms nothing.
	settled := n.TargetPower == "" && n.State != stateDeploying && n.State != stateRescuing && n.State != stateUnrescuing
	// A host whose wipe failed must be able to go off, or it could not be wiped again.
	allowed := !n.Maintenance || want == api.PowerOff && n.maintenanceAfterCleaning()
	// A deploy that waits for its agent can be broken off; other work must end first.
	interruptible := !n.moving() || want == api.PowerOff && n.deployed()
	switch {
	case settled && n.Power == powerStates[want]:
		d.powerAsked.Delete(id)
		return true, nil
	case !allowed:
		return false, n.maintenanceError()
	case want == api.PowerOff && d.cleansInVain(n):
		// After a forced deletion, no call of Wipe is left to end it.
		return false, unlessBusy(d.move(ctx, id, string(wipeAbort)))
	case !settled || !interruptible:
		return false, nil
	case d.powerAsked.CompareAndDelete(id, owner.UID+target) && (target != softOff || n.refusedShutdown()):
		return false, fmt.Errorf("node %s: %s: %w: %s", id, target, backend.ErrPower, shorten(cmp.Or(n.LastError, "see its history in Ironic")))
	}
	if want == api.PowerOn && (s.Wipe != nil || s.Pristine || n.InstanceUUID == "") {
		// Once the host runs again, no earlier cleaning may count as its wipe.
		s.Wipe, s.Pristine = nil, false
		if _, err := d.occupy(ctx, n, s); err != nil {
			return false, unlessBusy(err)
		}
	}
	if err = d.askPower(ctx, n, target); err == nil {
		d.powerAsked.Store(id, owner.UID+target)
	}
	return false, unlessBusy(err)
}

// refusedShutdown tells a BMC that could not pass the request on from a system that takes its time.
func (n *node) refusedShutdown() bool {
	return n.LastError != "" && !strings.Contains(n.LastError, "Failed to set node power state to")
}

func (d *Driver) askPower(ctx context.Context, n *node, target string) error {
	version, body := versionPower, map[string]any{"target": target}
	if target == softOff {
		version, body["timeout"] = versionSoftPower, softTimeout
	}
	err := d.send(ctx, request{version: version, method: http.MethodPut, path: "nodes/" + n.UUID + "/states/power", body: body})
	if errors.Is(err, errHopeless) {
		return fmt.Errorf("%w: %w", backend.ErrPower, err)
	}
	return err
}
