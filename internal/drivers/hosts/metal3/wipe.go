package metal3

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/pkg/api"
)

// leftoverErrors is how many errors Metal3 may report before it has cleaned anew:
// that of a cleaning which was under way, and the same again once it has taken
// the node out of maintenance.
const leftoverErrors = 2

// Wipe implements backend.Wiper. Metal3 cleans only as it deprovisions, so a
// host that never had an image is given back as it is.
func (d *Driver) Wipe(ctx context.Context, id string, owner api.Owner, attempt int64) (_ bool, err error) {
	defer backend.Measure(ctx, "wipe")(&err)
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
	case h.state() == stateDeprovisioning && h.Status.ErrorCount > r.Errors && h.trouble() == nil:
		// Saving the count also ends Metal3's back-off.
		r.Leftover, r.Errors = r.Leftover-(h.Status.ErrorCount-r.Errors), h.Status.ErrorCount
		if r.Leftover < 0 {
			r.Failure = ironic.ExplainWipe(cmp.Or(h.Status.ErrorMessage, clearedError))
		}
	case !t.cleans() && !r.Aborting:
		m.Unclean = true
		r.Failure = ironic.ExplainWipe("someone set automatedCleaningMode to disabled during the wipe")
	case !h.available():
		return false, h.trouble()
	case m.Unclean && m.Written != nil:
		// A reinstall that did not end has left the host available and not cleaned.
		// Metal3 cleans it only after another provisioning.
		r.Aborting, t.spec.Cleaning = false, new(cleanMetadata)
		t.setImage(r, m.Written.spoiled())
	default:
		r.Aborting, t.spec.Cleaning = false, new(cleanMetadata)
		// Cleaning leaves the ramdisk running, and without it the tenant's system runs.
		if off, err := t.switchOff(cut); !off {
			return false, err
		}
		t.dropSecrets()
		r.Done, r.Cleaned, m.Written, m.Unclean = true, r.Cleaned || m.Written != nil, nil, false
	}
	return r.outcome()
}

func (t *draft) beginWipe(attempt int64) error {
	h, m := t.host, &t.marks
	if m.Wipe != nil && m.Wipe.Number > attempt {
		return fmt.Errorf("host %s: wipe %d was overtaken by wipe %d", h.id(), attempt, m.Wipe.Number)
	}
	// Nothing tells whether someone else's deprovisioning has cleaned.
	written, unclean := m.Written, m.Unclean || h.altered() != "" && h.state() != stateDeprovisioning || m.Written != nil && !t.cleans()
	if h.provisioned() {
		written, unclean = h.Spec.Image, false
	}
	if err := t.accept.require(t.wipeWeaknesses(written, unclean)...); err != nil {
		return err
	}
	r := &run{Number: attempt, Errors: h.Status.ErrorCount, Cleaned: m.Wipe != nil && m.Wipe.Cleaned}
	if h.state() == stateDeprovisioning && r.Errors > 0 {
		r.Leftover = leftoverErrors
	}
	// Ironic takes no new cleaning mode during a deploy, and Metal3 does nothing
	// else until it has: the deploy would run to its end.
	if r.Aborting = !t.cleans() && !h.provisioned(); !r.Aborting {
		t.spec.Cleaning = new(cleanMetadata)
	}
	m.Wipe, m.Written, m.Unclean = r, written, unclean
	t.clearImage()
	return nil
}

func (t *draft) wipeWeaknesses(written *image, unclean bool) (needed []backend.Weakness) {
	if written != nil || t.marks.Deploy != nil || !unclean && !t.accept.NoCleaningAfterNoop {
		needed = append(needed, cleansMetadata)
	}
	switch {
	case !unclean:
		return needed
	case written == nil:
		return append(needed, skipsCleaning)
	case written.Checksum == "":
		return append(needed, startsImage, runsOCI)
	}
	return append(needed, startsImage)
}

// spoiled is the image with a checksum that nothing has. Its deploy gets far
// enough to be cleaned up after, and never starts the system.
func (i image) spoiled() image {
	if i.Checksum != "" { // Metal3 takes none with an oci image
		i.Checksum, i.ChecksumType = strings.Repeat("0", 64), "sha256"
	}
	return i
}

// followRewrite takes the image off again once Ironic has worked on the host.
func (t *draft) followRewrite() {
	h, r := t.host, t.marks.Wipe
	failure := t.imagingFailure(r)
	switch {
	case h.provisioned(), failure != nil && !h.available() && imageNote.MatchString(h.Status.ErrorMessage):
		r.Errors, t.marks.Unclean = h.Status.ErrorCount, false
	case failure == nil:
		return
	case failure.Detail == clearedError:
		// Whether Ironic got that far is not known any more, so it is done again.
		r.Errors = h.Status.ErrorCount
	default:
		r.Failure = ironic.ExplainWipe("Metal3 cleans a host only after provisioning it, and the last good image failed: " + failure.Detail)
	}
	r.Imaging = false
	t.clearImage()
}

// erasure is the evidence of a wipe that is done. Metal3 does not tell which
// steps it ran, or on which disks.
func (r *run) erasure() *api.Erasure {
	switch {
	case r == nil || !r.Done:
		return nil
	case r.Cleaned:
		return &api.Erasure{Steps: []string{"metal3.deprovision"}, Unproven: true}
	}
	return &api.Erasure{Unproven: true}
}
