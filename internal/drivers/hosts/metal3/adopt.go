package metal3

import (
	"context"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ backend.Adopter = (*Driver)(nil)

// Adopt implements backend.Adopter. It changes only the consumer and what a claim
// remembers, so Metal3 has nothing to do.
func (d *Driver) Adopt(ctx context.Context, id string, owner api.Owner) (_ bool, err error) {
	defer backend.Measure(ctx, "adopt")(&err)
	err = d.change(ctx, id, func(t *draft) error {
		h := t.host
		if h.ownedBy(owner) {
			return nil
		}
		if err := h.maintenance(); err != nil {
			return err
		}
		if why := d.unadoptable(h, owner); why != "" {
			return backend.Unadoptable(why)
		}
		// Its deletion will need this.
		if err := t.accept.require(cleansMetadata); err != nil {
			return err
		}
		if h.stamp() == nil {
			t.marks = marks{Cleaning: t.spec.Cleaning, PowerErrors: h.Status.ErrorCount}
		}
		if h.Status.PoweredOn {
			t.marks.PowerReadIn = stateProvisioned
		}
		t.marks.Deploy = &run{Number: backend.AdoptedSerial, Imaging: true, Done: true, Began: h.provisioningBegan()}
		t.marks.Written, t.marks.Unclean = h.Spec.Image, false
		t.spec.Consumer, t.spec.Cleaning = consumerFor(owner), new(cleanMetadata)
		return nil
	})
	return err == nil, err
}

func (d *Driver) unadoptable(h *bareMetalHost, owner api.Owner) string {
	switch stamp, unusable := h.stamp(), h.unusable(hardwareOf(h, nil)); {
	case !d.sees(h):
		return "the back end's filter does not select it"
	case stamp == nil && h.Spec.Consumer != nil:
		return "another controller manages it: stop that, and remove the BareMetalHost's consumerRef"
	case stamp != nil && stamp.Tenant != owner.Tenant:
		return "it holds another tenant's system"
	case h.Spec.ExternallyProvisioned || h.Spec.CustomDeploy != nil:
		return "Metal3 has written no image on it, and so could never clean it"
	case !h.provisioned() || stamp != nil && h.marks().Wipe != nil:
		return "its state in Metal3 is " + h.state() + ", and not provisioned with the image of its spec"
	case unusable != "":
		return "it is a host " + unusable
	case stamp != nil:
		return h.altered()
	}
	return ""
}
