package backend

import (
	"context"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend/guestnet"
	"github.com/metalbus/metalbus/pkg/api"
)

// Rescuer boots a rescue system on a host that holds its owner's finished
// Deploy, and leaves the disks alone. Power and Wiper work on such a host as on
// any other, but it is powered on only by Rescue and Unrescue.
type Rescuer interface {
	// CheckRescue gives a *Failure if Rescue would be refused. It changes nothing.
	CheckRescue(ctx context.Context, id string, owner api.Owner, r Rescue) error
	// Rescue boots the host from the provisioning network, once for each r.Serial.
	// It is done when the rescue system runs and needs that network no more. An
	// attempt that failed gives a *Failure, and may have left the host on.
	Rescue(ctx context.Context, id string, owner api.Owner, r Rescue) (done bool, err error)
	// Unrescue turns the host back to its disk, from any point of a rescue. It may
	// start the disk's system, so the host must be on its owner's network.
	Unrescue(ctx context.Context, id string, owner api.Owner) (done bool, err error)
}

// Rescue is one start of a rescue system.
type Rescue struct {
	Serial int64
	// SSHKeys are all that may log in.
	SSHKeys []string
	// Attachments are where the host will be, once it has left the provisioning network.
	Attachments []guestnet.Attachment
}

// RescuerOf gives a Rescuer that refuses, unless d is one.
func RescuerOf(d Driver) Rescuer {
	if r, ok := d.(Rescuer); ok {
		return r
	}
	return noRescue{&Failure{Cause: "the back end " + d.Name() + " cannot boot a rescue system", Untouched: true}}
}

type noRescue struct{ refusal error }

func (n noRescue) CheckRescue(context.Context, string, api.Owner, Rescue) error { return n.refusal }

func (n noRescue) Rescue(context.Context, string, api.Owner, Rescue) (bool, error) {
	return false, n.refusal
}

func (noRescue) Unrescue(context.Context, string, api.Owner) (bool, error) { return true, nil }
