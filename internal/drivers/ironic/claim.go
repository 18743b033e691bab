package ironic

import (
	"context"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// Claim implements backend.Claims.
func (d *Driver) Claim(ctx context.Context, id string, owner api.Owner) error {
	n, err := d.read(ctx, id)
	if err != nil {
		return err
	}
	if _, err := n.stampOf(owner); err == nil {
		return nil
	}
	if d.filter.selects(n) && n.usable() && n.stamp() == nil && !n.foreign() {
		// Ironic's own default for cleaning cannot be read, so it is not relied on.
		n, err = d.hold(ctx, n, &stamp{Owner: owner, AutomatedClean: n.AutomatedClean}, set("/automated_clean", true))
		if err != nil || n.usable() {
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

func (n *node) usable() bool { return n.State == stateAvailable && !n.Maintenance }

// Release implements backend.Claims.
func (d *Driver) Release(ctx context.Context, id string, owner api.Owner) error {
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
	if (s == nil || !n.foreign()) && (n.deployed() || n.State == stateError) {
		return fmt.Errorf("node %s is in the state %s and may hold its owner's data: wipe it before releasing it", id, n.State)
	}
	_, err = d.patch(ctx, id, n.unstamp(owner.UID))
	return err
}

// SetAside implements backend.Claims. It swaps the owner's uid for a stand-in.
func (d *Driver) SetAside(ctx context.Context, id string, owner api.Owner) error {
	n, s, err := d.readOwned(ctx, id, owner)
	switch {
	case errors.Is(err, backend.ErrNotOurs), errors.Is(err, backend.ErrNotFound):
		return nil
	case err != nil, n.InstanceUUID == n.standIn(owner.UID):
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
func (d *Driver) Sign(ctx context.Context, id string, owner api.Owner, signature string) error {
	n, _, err := d.readOwned(ctx, id, owner)
	if err != nil {
		return err
	}
	// Only this key is patched, so a mark that is written meanwhile stays.
	_, err = d.patch(ctx, n.UUID, []edit{set(stampPath+"/signature", signature)})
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
	if n.cleans() && (n.heldFor(uid) || !n.foreign()) {
		edits = append(edits, set("/automated_clean", s.AutomatedClean))
	}
	if s.Deploy != nil && !n.foreign() {
		edits = append(edits, n.forgetImage()...)
	}
	return edits
}
