package backendtest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// patience bounds a wait for the back end. It is no speed target.
const patience = 3 * time.Minute

// Poll asks until the answer is true, for a back end that sends no events.
func Poll(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.After(patience)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 300*time.Millisecond) {
		select {
		case <-deadline:
			require.FailNow(t, "waited in vain", what)
		case <-time.After(pause):
		}
	}
}

// Finish repeats a driver's method until it is done or gives an error that is
// no passing lock.
func Finish(t *testing.T, method func() (bool, error)) (err error) {
	t.Helper()
	Poll(t, "for the driver to finish", func() (done bool) {
		done, err = method()
		return done || err != nil && !errors.Is(err, backend.ErrBusy)
	})
	return err
}

// NewOwner returns an instance that no back end has seen.
func NewOwner() api.Owner { return api.Owner{Tenant: "acme", Name: "web-1", UID: uuid.NewString()} }

// NewDeployment returns a deploy of an image on a loopback port that is closed.
func NewDeployment(serial int64) backend.Deployment {
	return backend.Deployment{
		Serial:   serial,
		Image:    api.Image{URL: "http://127.0.0.1:1/debian.qcow2", Checksum: strings.Repeat("ab", 32), Format: "qcow2"},
		UserData: "#cloud-config\npassword: top-secret\n",
	}
}

// trial is one owner's dealings with one host.
type trial struct {
	*testing.T
	bed    Bed
	driver backend.Driver
	host   Host
	owner  api.Owner
	Limits
	// run carries out one method of the driver.
	run func(method func(backend.Driver) (bool, error)) error
}

func newTrial(t *testing.T, bed Bed, kind Kind) *trial {
	return trialOn(t, bed, bed.Enrol(t, kind), NewOwner())
}

func trialOn(t *testing.T, bed Bed, host Host, owner api.Owner) *trial {
	tr := &trial{T: t, bed: bed, host: host, owner: owner, driver: bed.Driver(t, bed.URL(), host)}
	if limited, ok := bed.(interface{ Limits() Limits }); ok {
		tr.Limits = limited.Limits()
	}
	tr.run = func(method func(backend.Driver) (bool, error)) error {
		return Finish(t, func() (bool, error) { return method(tr.driver) })
	}
	return tr
}

func atOnce(err error) (bool, error) { return err == nil, err }

func (t *trial) claim() error {
	return t.run(func(d backend.Driver) (bool, error) { return atOnce(d.Claim(t.Context(), t.host.ID(), t.owner)) })
}

func (t *trial) release() error {
	return t.run(func(d backend.Driver) (bool, error) { return atOnce(d.Release(t.Context(), t.host.ID(), t.owner)) })
}

func (t *trial) setAside() error {
	return t.run(func(d backend.Driver) (bool, error) { return atOnce(d.SetAside(t.Context(), t.host.ID(), t.owner)) })
}

func (t *trial) sign(word string) error {
	return t.run(func(d backend.Driver) (bool, error) { return atOnce(d.Sign(t.Context(), t.host.ID(), t.owner, word)) })
}

func (t *trial) checkImage(serial int64) error {
	return t.run(func(d backend.Driver) (bool, error) {
		return atOnce(d.CheckImage(t.Context(), t.host.ID(), t.owner, NewDeployment(serial)))
	})
}

func (t *trial) shutdown() error {
	return t.run(func(d backend.Driver) (bool, error) { return d.Shutdown(t.Context(), t.host.ID(), t.owner) })
}

func (t *trial) deploy(serial int64) error { return t.deployThis(NewDeployment(serial)) }

func (t *trial) deployThis(want backend.Deployment) error {
	return t.run(func(d backend.Driver) (bool, error) { return d.Deploy(t.Context(), t.host.ID(), t.owner, want) })
}

func (t *trial) power(want api.Power) error {
	return t.run(func(d backend.Driver) (bool, error) { return d.SetPower(t.Context(), t.host.ID(), t.owner, want) })
}

func (t *trial) holdOff() error {
	return t.run(func(d backend.Driver) (bool, error) { return backend.HoldOff(t.Context(), d, t.host.ID(), t.owner) })
}

func (t *trial) wipe(attempt int64) error {
	return t.run(func(d backend.Driver) (bool, error) { return d.Wipe(t.Context(), t.host.ID(), t.owner, attempt) })
}

func (t *trial) get() backend.Host {
	t.Helper()
	host, err := t.driver.Get(t.Context(), t.host.ID())
	require.NoError(t, err)
	return host
}

func (t *trial) ok(err error) {
	t.Helper()
	require.NoError(t, err)
}

func (t *trial) counts(deploys, wipes int) {
	t.Helper()
	gotDeploys, gotWipes := t.host.Counts()
	require.Equal(t, [2]int{deploys, wipes}, [2]int{gotDeploys, gotWipes}, "deploys and wipes")
}

// bare is how many of n wipes of a host without an image are carried out.
func (t *trial) bare(n int) int {
	if t.CleansOnUndeploy {
		return 0
	}
	return n
}

// deploys is counts after a failed deploy, which a back end may undo by itself.
func (t *trial) deploys(want int) {
	t.Helper()
	deploys, wipes := t.host.Counts()
	require.Equal(t, want, deploys, "deploys")
	require.True(t, wipes == 0 || t.CleansOnUndeploy, "wiped unasked")
}

// failure checks that err is a Failure that a tenant may see.
func (t *trial) failure(err error) backend.Failure {
	t.Helper()
	var failure *backend.Failure
	require.ErrorAs(t, err, &failure)
	require.NotEmpty(t, failure.Cause)
	require.NotEmpty(t, failure.Detail)
	for _, private := range []string{"127.0.0.1", "://", t.host.ID()} {
		require.NotContains(t, failure.Cause, private)
	}
	require.NotContains(t, failure.Cause+failure.Detail, "top-secret")
	return *failure
}

// refusesAll checks that each action gives want, and leaves the host as it is.
func (t *trial) refusesAll(want error) {
	t.Helper()
	before := t.host.Record()
	other := api.PowerOn
	if t.get().Power == other {
		other = api.PowerOff
	}
	require.ErrorIs(t, t.deploy(9), want)
	require.ErrorIs(t, t.power(other), want)
	require.ErrorIs(t, t.wipe(9), want)
	require.Equal(t, before, t.host.Record())
}
