package metal3

import (
	"context"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// Claim implements backend.Claims.
func (d *Driver) Claim(ctx context.Context, id string, owner api.Owner) (err error) {
	defer backend.Measure(ctx, "claim")(&err)
	return d.change(ctx, id, func(t *draft) error {
		if t.host.ownedBy(owner) {
			return nil
		}
		found, err := d.checkFree(ctx, t.host)
		if err != nil {
			return err
		}
		// Someone may have ended an earlier claim by hand, and left its Secrets.
		t.dropSecrets()
		t.marks = marks{Cleaning: t.spec.Cleaning}
		t.spec.Consumer, t.spec.Cleaning, t.hold = consumerFor(owner), new(cleanMetadata), false
		t.pinRoot(found)
		return nil
	})
}

// checkFree gives the hardware of a host that can be claimed, or else ErrNotOurs.
func (d *Driver) checkFree(ctx context.Context, h *bareMetalHost) (*hardware, error) {
	found, err := d.hardwareAfresh(ctx, h)
	if err != nil {
		return nil, err
	}
	switch host := d.describe(h, found); {
	case host.Stamp != nil:
		return nil, fmt.Errorf("host %s has another consumer: %w", host.ID, backend.ErrNotOurs)
	case host.Unusable != "":
		return nil, fmt.Errorf("host %s is one %s: %w", host.ID, host.Unusable, backend.ErrNotOurs)
	case !host.Selected:
		return nil, fmt.Errorf("host %s is outside the filter: %w", host.ID, backend.ErrNotOurs)
	case !host.Idle:
		return nil, fmt.Errorf("host %s is %s: %w", host.ID, host.State, backend.ErrNotOurs)
	}
	return found, nil
}

// Release implements backend.Claims.
func (d *Driver) Release(ctx context.Context, id string, owner api.Owner) (err error) {
	defer backend.Measure(ctx, "release")(&err)
	return d.change(ctx, id, func(t *draft) error {
		if !t.host.ownedBy(owner) {
			t.dropSecretsOf(owner)
			return nil
		}
		m := t.marks
		untouched := m.Deploy == nil || m.Deploy.Failure != nil && m.Deploy.Failure.Untouched
		unused, wiped := untouched && m.Wipe == nil, m.Wipe != nil && m.Wipe.Done
		if t.host.inUse() || !unused && !wiped || m.Unclean {
			return fmt.Errorf("host %s is not released, since it is not wiped", id)
		}
		if m.Deploy != nil && unused && !t.host.available() {
			return fmt.Errorf("host %s is %s: %w", id, t.host.state(), backend.ErrBusy)
		}
		t.dropSecrets()
		t.spec.Consumer, t.spec.Cleaning, t.hold = nil, m.Cleaning, false
		t.restoreRoot()
		return nil
	})
}

// Sign implements backend.Claims.
func (d *Driver) Sign(ctx context.Context, id string, owner api.Owner, signature string) (err error) {
	defer backend.Measure(ctx, "sign")(&err)
	return d.change(ctx, id, func(t *draft) error {
		t.signature = signature
		if owner.UID == "" {
			_, err := d.checkFree(ctx, t.host)
			return err
		}
		if !t.host.ownedBy(owner) {
			return fmt.Errorf("host %s: %w", id, backend.ErrNotOurs)
		}
		return nil
	})
}

// SetAside implements backend.Claims. An owner may hold any number of hosts,
// so only the tenant's data has to go.
func (d *Driver) SetAside(ctx context.Context, id string, owner api.Owner) (err error) {
	defer backend.Measure(ctx, "set_aside")(&err)
	return d.change(ctx, id, func(t *draft) error {
		t.dropSecretsOf(owner)
		return nil
	})
}
