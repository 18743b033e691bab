package backend

import (
	"context"
	"errors"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Enroller adds servers to the back end, and takes them out. No method reboots
// or erases one.
type Enroller interface {
	// Servers gives every server of the back end, also those outside the filter.
	Servers(ctx context.Context) ([]Server, error)
	// Register adds a server once for each r.Host, and gives its ID. Nobody but
	// r.Host can claim it until it has been wiped.
	Register(ctx context.Context, r Registration) (id string, err error)
	// Amend gives a host the BMC and the ports of r. One that Register did not make for
	// r.Host gets at most the password.
	Amend(ctx context.Context, id string, r Registration) error
	// Verify is done once the back end has logged in to a registered host's BMC. An
	// attempt that failed gives one *Refusal, and the next call tries again.
	Verify(ctx context.Context, id string) (done bool, err error)
	// Remove is done when the back end no longer has the host. One that is claimed or
	// deployed gives ErrNotOurs.
	Remove(ctx context.Context, id string) (done bool, err error)
}

// Inspector has the back end look at a host's hardware.
type Inspector interface {
	// Inspect boots a claimed host that holds no deploy, once for each attempt. It is
	// done when it gives a result, or a *Failure. Wipe or Release follows it.
	Inspect(ctx context.Context, id string, owner api.Owner, attempt int64) (*Inspected, error)
}

// Inspected is what an inspection has found that bears on a wipe.
type Inspected struct {
	// Disks are named as in an api.Erasure.
	Disks []string
}

// BMC is a host's BMC with its login. Printing it shows only the address.
type BMC struct {
	resource.BMCAddress
	Username, Password string `json:"-"`
	CABundle           string
	Insecure           bool
}

// Registration is a server as the operator describes it.
type Registration struct {
	Host api.Owner
	Type string
	BMC  BMC
	// Revision changes with the login, and tells nothing about it.
	Revision string
	// Ports may be empty if the BMC tells them.
	Ports []api.HostPort
	// Running is true for a server that is to be adopted.
	Running bool
}

// Server is enough of a host to tell whether a new one is the same machine.
type Server struct {
	ID, Name, EnrolledFor string
	// BMCs are its BMC's addresses, as the back end spells them. A Port may be empty.
	BMCs  []resource.BMCAddress
	Ports []api.Interface
}

// The reasons of a Refusal.
const (
	ReasonWrongPassword  = "WrongPassword"
	ReasonBadCertificate = "BadCertificate"
	ReasonBMCUnreachable = resource.ReasonBMCLost
	ReasonDuplicate      = resource.ReasonDuplicate
	ReasonRefused        = "RegistrationRefused"
)

// Refusal is why a server cannot be enrolled until the operator mends something.
type Refusal struct{ Reason, Message string }

func (r *Refusal) Error() string { return r.Message }

// ErrCannotInspect means that the back end is not set up to inspect the host, which was left alone.
var ErrCannotInspect = errors.New("the back end cannot inspect the host")
