package backend

import "errors"

// What a driver's errors may wrap. Any other error is worth a retry. An
// error's text may name addresses, so it is for the operator only; it never
// holds credentials or user data.
var (
	ErrNotFound    = errors.New("the back end has no such host")
	ErrNotOurs     = errors.New("the host is not this owner's in the back end")
	ErrMaintenance = errors.New("the host is in maintenance")
	ErrBMCLost     = errors.New("the back end cannot reach the host's BMC")
	// ErrPower is a request for power that the back end took and the BMC failed.
	ErrPower = errors.New("the host's BMC did not carry out the request")
	// ErrBusy is a passing lock, or work under way, met by a method that has no done.
	ErrBusy     = errors.New("the back end has the host locked")
	ErrNoHealth = errors.New("this version of the back end does not report health")
)

// Failure is a deploy or wipe that the back end has given up on.
type Failure struct {
	// Cause is fit for the tenant: it names no address or credential.
	Cause string `json:"cause"`
	// Detail is the back end's own text, for the operator.
	Detail string `json:"detail"`
	// Blame is empty where the back end's text does not tell.
	Blame Blame `json:"blame,omitempty"`
	// Untouched is true if no agent ran for this deploy, so that the disks hold
	// what they held.
	Untouched bool `json:"untouched,omitempty"`
	// Stray is true if the host was booted and its agent never called back. It
	// may be running what was on its disk.
	Stray bool `json:"stray,omitempty"`
}

// Blame is what a failure is evidence against.
type Blame string

// The values of Blame.
const (
	// BlameImage is for anything that the tenant gave. No other host would do better.
	BlameImage Blame = "image"
	BlameHost  Blame = "host"
)

func (f *Failure) Error() string { return f.Cause }
