package metal3

import (
	"cmp"
	"context"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/pkg/api"
)

// CheckImage implements backend.Installer. Metal3 looks at a URL only as it
// provisions, so a wrong one passes.
func (d *Driver) CheckImage(ctx context.Context, id string, owner api.Owner, want backend.Deployment) (err error) {
	defer backend.Measure(ctx, "check_image")(&err)
	h, err := d.read(ctx, id)
	switch {
	case err != nil:
		return err
	case !h.ownedBy(owner):
		return fmt.Errorf("host %s: %w", id, backend.ErrNotOurs)
	}
	t := newDraft(h, d.accept)
	if err := cmp.Or(refusal(want, d.accept), d.chooseRoot(ctx, t, want)); err != nil {
		return err
	}
	return t.reinstallRefusal()
}

// Deploy implements backend.Installer, except that Metal3 starts the image.
func (d *Driver) Deploy(ctx context.Context, id string, owner api.Owner, want backend.Deployment) (_ bool, err error) {
	defer backend.Measure(ctx, "deploy")(&err)
	return d.act(ctx, id, owner, func(t *draft) (bool, error) {
		if err := d.chooseRoot(ctx, t, want); err != nil {
			return false, err
		}
		return t.deploy(want)
	})
}

func (t *draft) deploy(want backend.Deployment) (bool, error) {
	r := t.marks.Deploy
	switch {
	case r != nil && r.Number > want.Serial:
		return false, fmt.Errorf("host %s: deploy %d was overtaken by deploy %d", t.host.id(), want.Serial, r.Number)
	case r.is(want.Serial) && r.Failure == nil && t.marks.Wipe != nil:
		return false, &backend.Failure{Cause: "the host is being wiped", Detail: "a wipe has overtaken the deploy"}
	case r.is(want.Serial) && !r.open():
		return r.outcome()
	case r.open() && r.Imaging && t.marks.Wipe == nil:
		if t.followDeploy(); r.is(want.Serial) && !r.open() {
			return r.outcome()
		}
		return false, t.host.trouble()
	}
	if err := t.accept.require(startsImage, cleansMetadata); err != nil {
		return false, err
	}
	if err := refusal(want, t.accept); err != nil {
		return false, err
	}
	switch {
	case !r.is(want.Serial):
		if err := t.reinstallRefusal(); err != nil {
			return false, err
		}
		t.beginDeploy(want.Serial)
	case t.host.inUse():
		t.clearImage()
	case t.host.available():
		t.dropSecrets(secretsPrefix(t.host, want.Serial))
		t.setConfigDrive(want)
		t.setImage(r, imageOf(want.Image, r.FirstError))
	case t.host.Status.ErrorCount > r.Errors:
		return false, fmt.Errorf("host %s: Metal3 failed to take off the old image, and tries again: %s", t.host.id(), t.host.Status.ErrorMessage)
	default:
		return false, t.host.trouble()
	}
	return false, nil
}

// beginDeploy always goes by way of `available`, since Metal3 reacts to no
// change of an image but that of its URL. It names the Secrets before they exist.
func (t *draft) beginDeploy(serial int64) {
	m := &t.marks
	m.Deploy, m.Wipe = &run{Number: serial, Errors: t.host.Status.ErrorCount}, nil
	m.Secrets = append(m.Secrets, secretsPrefix(t.host, serial))
	if t.host.provisioned() {
		m.Written = t.host.Spec.Image
	}
	// A reinstall spares the other disks. Cleaning stays off to its end, because
	// Metal3 also deprovisions after a failure.
	m.Unclean = m.Unclean || m.Written != nil
	if t.spec.Cleaning = new(cleanMetadata); m.Unclean {
		t.spec.Cleaning = new(cleanNothing)
	}
	t.clearImage()
}

// followDeploy ends the deploy that has set its image, once Metal3 has.
func (t *draft) followDeploy() {
	h, r := t.host, t.marks.Deploy
	if r.Failure = t.imagingFailure(r); r.Failure != nil {
		// Some agents take a raw image only if they are told that it is one.
		if tried := h.Spec.Image; tried != nil && ironic.FormatOf(tried.asked(), r.Failure.Detail) != tried.Format {
			*r = run{Number: r.Number, Errors: h.Status.ErrorCount, FirstError: r.Failure.Detail}
		}
		t.clearImage()
		return
	}
	// status.poweredOn is as old as the deploy at first. Unless it is seen true,
	// a later false would not show that the image has been stopped.
	if h.provisioned() && h.Status.PoweredOn {
		r.Done, r.Began = true, h.provisioningBegan()
		t.marks.PowerReadIn, t.marks.FirstBoot = stateProvisioned, true
		t.marks.Written, t.marks.Unclean, t.spec.Cleaning = h.Spec.Image, false, new(cleanMetadata)
		return
	}
	t.spec.Online = true
}
