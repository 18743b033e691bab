package ironic

import (
	"context"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// Claim implements backend.Claims.
func (d *Driver) Claim(ctx context.Context, id string, owner api.Owner) (err error) {
	defer backend.Measure(ctx, "claim")(&err)
	n, err := d.read(ctx, id)
	if err != nil {
		return err
	}
	if _, err := n.stampOf(owner); err == nil {
		return nil
	}
	if why := d.unusable(n); why != "" {
		return fmt.Errorf("node %s is among those %s: %w", id, why, backend.ErrNotOurs)
	}
	// A node that was made for a Host stays manageable until that Host has had it erased.
	awaited := func() bool { return n.enrolledFor() == owner.UID && n.State == stateManageable && !n.Maintenance }
	if d.free(n) || awaited() && n.stamp() == nil && !n.foreign() {
		// With cleaning on, an undeploy by someone else does not free the tenant's data.
		n, err = d.occupy(ctx, n, &stamp{Owner: owner, AutomatedClean: n.AutomatedClean, Pristine: true}, set(cleaningPath, true))
		if err != nil || n.usable() || awaited() {
			return err
		}
	}
	// Ironic grants a claim in any state, so one that raced with a change is undone.
	if s := n.stamp(); s != nil && s.UID == owner.UID && s.Deploy == nil && n.heldFor(owner.UID) {
		if _, err := d.patch(ctx, id, n.unstamp(owner.UID)); err != nil {
			return err
		}
	}
	return fmt.Errorf("node %s is not free: %w", id, backend.ErrNotOurs)
}

// free is true of a node that Claim would take.
func (d *Driver) free(n *node) bool {
	return d.filter.selects(n) && d.unusable(n) == "" && n.usable() && n.stamp() == nil && !n.foreign()
}

func (n *node) usable() bool { return n.State == stateAvailable && !n.Maintenance && !n.parked }

// Release implements backend.Claims.
func (d *Driver) Release(ctx context.Context, id string, owner api.Owner) (err error) {
	defer backend.Measure(ctx, "release")(&err)
	n, err := d.read(ctx, id)
	if errors.Is(err, backend.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	s := n.stamp()
	if s == nil && !n.heldFor(owner.UID) || s != nil && s.UID != owner.UID {
		return nil
	}
	if s != nil && (s.unused() || n.unreached(s)) && !n.foreign() {
		if n, err = d.undoDeploy(ctx, n, s); err != nil {
			return err
		}
	}
	if s != nil && s.Inspect != nil && !n.foreign() {
		if n, err = d.undoInspection(ctx, n, s); err != nil {
			return err
		}
	}
	if (s == nil || !n.foreign()) && (n.deployed() || n.State == stateError || n.parked) {
		return fmt.Errorf("node %s is in the state %s and may hold its owner's data: wipe it before releasing it", id, n.State)
	}
	if _, err = d.patch(ctx, id, n.unstamp(owner.UID)); err == nil && n.ConsoleEnabled && n.ConsoleInterface == serialInterface && !n.foreign() {
		// A conductor that restarts would open it again. That must not keep the host from the next tenant.
		_ = d.askConsole(ctx, id, false)
	}
	return err
}

// undoDeploy takes a node whose disks were never written back to available, without cleaning.
func (d *Driver) undoDeploy(ctx context.Context, n *node, s *stamp) (_ *node, err error) {
	if n.State == stateDeployFailed || n.State == stateDeployWait || n.State == stateError {
		if err := n.maintenanceError(); err != nil {
			return nil, err
		}
		if !n.skipsCleaning() {
			if _, err := d.restamp(ctx, n, s, set(cleaningPath, false)); err != nil {
				return nil, err
			}
		}
		if err := d.move(ctx, n.UUID, string(wipeUndeploy)); err != nil {
			return nil, err
		}
		if n.State == stateError {
			return nil, fmt.Errorf("node %s could not be undeployed, which is tried again: %s", n.UUID, shorten(n.LastError))
		}
		if n, err = d.read(ctx, n.UUID); err != nil {
			return nil, err
		}
	}
	if n.moving() {
		return nil, fmt.Errorf("node %s is being undeployed: %w", n.UUID, backend.ErrBusy)
	}
	return n, nil
}

// SetAside implements backend.Claims. It swaps the owner's uid for a stand-in.
func (d *Driver) SetAside(ctx context.Context, id string, owner api.Owner) (err error) {
	defer backend.Measure(ctx, "set_aside")(&err)
	n, s, err := d.readOwned(ctx, id, owner)
	switch {
	case errors.Is(err, backend.ErrNotOurs), errors.Is(err, backend.ErrNotFound):
		return nil
	case err != nil, n.InstanceUUID != "" && n.InstanceUUID != owner.UID:
		return err
	case n.moving():
		// Ironic takes no patch now, maybe for ever. The next node gets the stand-in.
		return nil
	case n.InstanceUUID != "":
		if _, err := d.vacate(ctx, n, s); err != nil {
			return err
		}
	}
	_, err = d.stampAs(ctx, n, s, n.standIn(owner.UID), nil)
	return err
}

// Sign implements backend.Claims.
func (d *Driver) Sign(ctx context.Context, id string, owner api.Owner, signature string) (err error) {
	defer backend.Measure(ctx, "sign")(&err)
	n, err := d.read(ctx, id)
	if err != nil {
		return err
	}
	if _, err := n.stampOf(owner); err != nil && (owner.UID != "" || !d.free(n)) {
		return err
	}
	_, err = d.patch(ctx, id, []edit{set("/extra/"+signatureKey, signature)})
	return err
}

// unstamp lists the edits that remove what we put on the node, and nothing that
// someone else now relies on.
func (n *node) unstamp(uid string) []edit {
	var edits []edit
	if n.heldFor(uid) {
		edits = append(edits, remove("/instance_uuid"))
	}
	s := n.stamp()
	if s == nil {
		return edits
	}
	edits = append(edits, remove(stampPath))
	ours := n.heldFor(uid) || !n.foreign()
	if ours && s.AutomatedClean == nil {
		edits = append(edits, set(cleaningPath, nil))
	} else if ours {
		edits = append(edits, set(cleaningPath, *s.AutomatedClean))
	}
	if s.Check.open() {
		edits = append(edits, set(keepPowerPath, false))
	}
	if s.Deploy != nil && !n.foreign() {
		edits = append(edits, n.forgetImage()...)
	}
	for _, path := range s.Added {
		if n.has(path) && (!n.foreign() || path == forcedOffPath) {
			edits = append(edits, remove(path))
		}
	}
	return edits
}
