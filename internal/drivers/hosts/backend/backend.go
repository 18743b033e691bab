// Package backend is what provisioning and health-watcher need of a system
// that drives hosts, such as Ironic.
//
// Every method that changes a host is safe to repeat, reads the back end
// first, and refuses a host that does not carry the owner's stamp. None waits
// for the hardware: it starts the next thing that is due and returns false
// until the goal is confirmed. In maintenance, those that change the hardware
// give ErrMaintenance or ErrBMCLost, unless the goal is already confirmed.
package backend

import (
	"context"
	"strconv"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Driver is what every back end does. What only some do is in optional.go.
// Each method that contacts the back end defers Measure.
type Driver interface {
	// Name is the back end's name in a Host's status.
	Name() string
	Consent
	Inventory
	Enroller
	Claims
	Inspector
	Installer
	Power
	Wiper
	HealthSource
}

// Consent is what the operator has accepted. Its methods contact nothing.
type Consent interface {
	// MissingConsent gives a *ConsentError if the life of an instance, with an
	// image or without, would weaken a promise of this package and the operator
	// has not accepted that. Deploy, SetPower and Wipe give the same error.
	MissingConsent(imaged bool) error
	// AcceptsUnprovenWipe is true while the operator consents to less than a full
	// erase. Without that no Wipe ends Unproven.
	AcceptsUnprovenWipe() bool
}

// Inventory reads hosts. It sees those that the configured filter selects and
// those that carry a Metalbus stamp. A failed read gives an error, never a
// shorter list.
type Inventory interface {
	// List gives every host, without its interfaces.
	List(ctx context.Context) ([]Host, error)
	// Interfaces gives every host's ports, by host ID, sorted by name.
	Interfaces(ctx context.Context) (map[string][]api.Interface, error)
	// Get gives one host, or ErrNotFound.
	Get(ctx context.Context, id string) (Host, error)
	// Busy polls many hosts at once. The keys of last are their IDs, and the values
	// what the call before gave, or "". It gives the state of those that the back
	// end still works on, which changes when it is worth repeating the call that
	// waits. It may leave out one that has moved on and is busy again.
	Busy(ctx context.Context, last map[string]string) (map[string]string, error)
}

// Claims stamps hosts with their owner.
type Claims interface {
	// Claim stamps a free, selected host. A host that is neither that nor
	// already the owner's gives ErrNotOurs.
	Claim(ctx context.Context, id string, owner api.Owner) error
	// Release removes all that Claim and Deploy put on a host that was wiped,
	// or never used, as after a first deploy that failed Untouched. It gives
	// ErrBusy while the back end undoes that deploy. With no stamp of the owner's
	// there, it does nothing.
	Release(ctx context.Context, id string, owner api.Owner) error
	// SetAside keeps the stamp on a host that stays unwiped, but lets the owner
	// claim another: a back end may allow an owner only one. The host does not
	// become free, and the owner can still power, wipe and release it. It works
	// in maintenance, and does nothing on a host that is not the owner's.
	SetAside(ctx context.Context, id string, owner api.Owner) error
	// Sign writes a word on the owner's host or, with a zero owner, on one that Claim
	// would take. Host.Signature gives it, whoever claims or releases the host later.
	// An installation that finds a word it never wrote knows of a copy, or that its
	// store has gone back.
	Sign(ctx context.Context, id string, owner api.Owner, signature string) error
}

// Installer writes images.
type Installer interface {
	// CheckImage gives a *Failure if the back end can tell that d would fail. It
	// leaves the host's power and disks alone, so the old system runs meanwhile.
	// It gives ErrBusy until the back end has judged.
	CheckImage(ctx context.Context, id string, owner api.Owner, d Deployment) error
	// Deploy writes the image once for each d.Serial, without starting it. On
	// a host that holds an earlier serial it rewrites the root disk only. A
	// deploy that failed, or can never start, gives a *Failure for that serial.
	Deploy(ctx context.Context, id string, owner api.Owner, d Deployment) (done bool, err error)
}

// Power switches hosts on and off.
type Power interface {
	// SetPower is done when the back end confirms the state. An attempt that
	// failed gives one error, and the next call tries again.
	SetPower(ctx context.Context, id string, owner api.Owner, want api.Power) (done bool, err error)
	// Shutdown asks the running system to shut down, and is done when the host
	// is off. The caller keeps the time limit, and then calls SetPower. A BMC
	// that cannot ask gives ErrPower.
	Shutdown(ctx context.Context, id string, owner api.Owner) (done bool, err error)
}

// Wiper erases hosts.
type Wiper interface {
	// Wipe cleans the host from any state, a running deploy included, and also
	// if it was never deployed. It is done only on evidence that cleaning ran
	// for this attempt. A failed attempt gives a *Failure until the caller
	// names another.
	Wipe(ctx context.Context, id string, owner api.Owner, attempt int64) (done bool, err error)
}

// HealthSource reads hardware health.
type HealthSource interface {
	// Health gives every host's health, by host ID, or ErrNoHealth.
	Health(ctx context.Context) (map[string]Health, error)
}

// Host is a host as the back end sees it.
type Host struct {
	ID string
	// Name may be empty, or no DNS label.
	Name string
	Type string
	// Facts become labels under metalbus.io/.
	Facts map[string]string
	// InspectedAt is when the last inspection ended, if the back end knows.
	InspectedAt time.Time
	// Selected is true if the configured filter gives the host to Metalbus.
	Selected bool
	// EnrolledFor is the uid of the Host that Register made it for, if any.
	EnrolledFor string
	// Idle is true in the state from which a host can be deployed.
	Idle bool
	// Used is true if the back end shows that the host was ever booted for a deploy.
	// It does not tell whether the disks were erased since.
	Used bool
	// Unusable says why no instance could work on the host, in words that
	// follow a count, such as "that cannot be powered off".
	Unusable string
	// State is the back end's own word, for messages.
	State string
	Power api.Power
	// Maintenance is true if an operator, or a fault, has put the host aside.
	Maintenance bool
	// BMCLost is true if the back end can no longer reach the host's BMC.
	BMCLost bool
	// Stamp is the Metalbus owner that the host carries.
	Stamp *api.Owner
	// Serial is that of the stamp's last Deploy, and WipeBegun is true once Wipe
	// has acted since. A restored record is compared with them.
	Serial    int64
	WipeBegun bool
	// Rescued is true from the stamp's first Rescue until Unrescue is done.
	Rescued bool
	// Signature is the last one that Sign wrote, with or without a stamp.
	Signature string
	// Altered says what someone else did to a host that holds the stamp's
	// finished Deploy, such as "it was undeployed".
	Altered string
	// Erased is the evidence of the stamp's last Wipe, once that is done.
	Erased *api.Erasure
	// Foreign is true if someone else holds the host. It overrides Stamp.
	Foreign bool
}

// Deployment is an image and its config drive.
type Deployment struct {
	// Serial tells this deploy from the same owner's earlier ones.
	Serial int64
	Image  api.Image
	// RootDevice picks the disk, and is the same in all of an owner's deploys on a
	// host. Without it the back end picks. Release leaves no trace of it.
	RootDevice *api.RootDevice
	// SSHKeys go in the metadata, with the owner's name and uid as host name
	// and instance id.
	SSHKeys  []string
	UserData string
	// NetworkData is a JSON object, or empty.
	NetworkData []byte
	// Pool and Index go in the metadata of a pool's member.
	Pool  string
	Index int
}

// MetaData is the config drive's meta_data.json.
func (d Deployment) MetaData(owner api.Owner) map[string]any {
	meta := map[string]any{"uuid": owner.UID, "name": owner.Name, "hostname": owner.Name}
	if len(d.SSHKeys) > 0 {
		keys := map[string]string{}
		for i, key := range d.SSHKeys {
			keys[strconv.Itoa(i)] = key
		}
		meta["public_keys"] = keys
	}
	if d.Pool != "" {
		meta["meta"] = map[string]string{"pool": d.Pool, "index": strconv.Itoa(d.Index)}
	}
	return meta
}

// Health is one host's hardware health.
type Health struct {
	// Value is OK, Warning, Critical, another word, or empty if it is not known.
	Value string
	// BMCLost is true if Value is stale because the BMC does not answer.
	BMCLost bool
}
