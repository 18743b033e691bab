package metal3

import (
	"cmp"
	"context"
	"fmt"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/drivers/ironic"
	"github.com/metalbus/metalbus/pkg/api"
)

// Wipe implements backend.Actions. Metal3 cleans only as it deprovisions, so a
// host that never had an image is given back as it is.
func (d *Driver) Wipe(ctx context.Context, id string, owner api.Owner, attempt int64) (bool, error) {
	return d.act(ctx, id, owner, func(t *draft) (bool, error) { return t.wipe(attempt) })
}

func (t *draft) wipe(attempt int64) (bool, error) {
	h, m := t.host, &t.marks
	r := m.Wipe
	switch {
	case !r.is(attempt):
		return false, t.beginWipe(attempt)
	case !r.open():
	case r.Imaging:
		t.followRewrite()
	case h.inUse():
		t.clearImage()
	case h.Spec.Cleaning != nil && *h.Spec.Cleaning == cleanNothing:
		m.Unclean = true
		r.Failure = new(ironic.ExplainWipe("someone set automatedCleaningMode to disabled during the wipe"))
	case h.state() == stateDeprovisioning && h.Status.ErrorCount > r.Errors && h.trouble() == nil:
		r.Failure = new(ironic.ExplainWipe(cmp.Or(h.Status.ErrorMessage, clearedError)))
	case !h.available():
		return false, h.trouble()
	case m.Unclean && m.Written != nil:
		// A reinstall that did not end has left the host available and not cleaned.
		// Metal3 cleans it only after another provisioning.
		t.setImage(r, *m.Written)
	case m.Unclean && h.Status.PoweredOn:
		// What is on the disks stays there, and must at least not run.
		return false, h.trouble()
	default:
		t.dropSecrets()
		r.Done, m.Written, m.Unclean = true, nil, false
	}
	return r.outcome()
}

func (t *draft) beginWipe(attempt int64) error {
	h, m := t.host, &t.marks
	if m.Wipe != nil && m.Wipe.Number > attempt {
		return fmt.Errorf("host %s: wipe %d was overtaken by wipe %d", h.id(), attempt, m.Wipe.Number)
	}
	written, unclean := m.Written, m.Unclean
	if h.provisioned() {
		written, unclean = h.Spec.Image, false
	}
	var needed []backend.Weakness
	if written != nil || m.Deploy != nil {
		needed = append(needed, cleansMetadata)
	}
	if unclean && written != nil {
		needed = append(needed, startsImage)
	} else if unclean {
		needed = append(needed, skipsCleaning)
	}
	if err := t.accept.require(needed...); err != nil {
		return err
	}
	m.Wipe, m.Written, m.Unclean = &run{Number: attempt, Errors: h.Status.ErrorCount}, written, unclean
	t.spec.Cleaning = new(cleanMetadata)
	t.clearImage()
	return nil
}

// followRewrite takes the image off again once it is written, or has failed.
func (t *draft) followRewrite() {
	h, r := t.host, t.marks.Wipe
	if failure := h.imagingFailure(r); failure != nil {
		r.Failure = new(ironic.ExplainWipe("Metal3 cleans a host only after provisioning it, and the last good image failed: " + failure.Detail))
	} else if h.provisioned() {
		r.Errors, t.marks.Unclean = h.Status.ErrorCount, false
	} else {
		return
	}
	r.Imaging = false
	t.clearImage()
}
