package metal3

import (
	"context"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// Claim implements backend.Claims.
func (d *Driver) Claim(ctx context.Context, id string, owner api.Owner) error {
	return d.change(ctx, id, func(t *draft) error {
		if t.host.ownedBy(owner) {
			return nil
		}
		found, err := d.hardwareAfresh(ctx, t.host)
		if err != nil {
			return err
		}
		switch host := d.describe(t.host, found); {
		case host.Stamp != nil:
			return fmt.Errorf("host %s has another consumer: %w", id, backend.ErrNotOurs)
		case host.Unusable != "":
			return fmt.Errorf("host %s is one %s: %w", id, host.Unusable, backend.ErrNotOurs)
		case !host.Selected:
			return fmt.Errorf("host %s is outside the filter: %w", id, backend.ErrNotOurs)
		case !host.Idle:
			return fmt.Errorf("host %s is %s: %w", id, host.State, backend.ErrNotOurs)
		}
		// Someone may have ended an earlier claim by hand, and left its Secrets.
		t.dropSecrets()
		t.marks = marks{Cleaning: t.spec.Cleaning}
		t.spec.Consumer, t.spec.Cleaning, t.hold = consumerFor(owner), new(cleanMetadata), false
		t.pinRoot(found)
		return nil
	})
}

// Release implements backend.Claims.
func (d *Driver) Release(ctx context.Context, id string, owner api.Owner) error {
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
		if m.RootPinned {
			t.spec.RootHints = m.RootHints
		}
		return nil
	})
}

// Sign implements backend.Claims.
func (d *Driver) Sign(ctx context.Context, id string, owner api.Owner, signature string) error {
	return d.change(ctx, id, func(t *draft) error {
		if !t.host.ownedBy(owner) {
			return fmt.Errorf("host %s: %w", id, backend.ErrNotOurs)
		}
		t.marks.Signature = signature
		return nil
	})
}

// SetAside implements backend.Claims. An owner may hold any number of hosts,
// so only the tenant's data has to go.
func (d *Driver) SetAside(ctx context.Context, id string, owner api.Owner) error {
	return d.change(ctx, id, func(t *draft) error {
		t.dropSecretsOf(owner)
		return nil
	})
}
