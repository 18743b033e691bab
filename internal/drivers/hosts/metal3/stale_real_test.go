//go:build real

package metal3_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3/metal3test"
	"github.com/metalbus/metalbus/pkg/api"
)

func (c *claim) get() backend.Host {
	c.t.Helper()
	host, err := c.driver.Get(c.t.Context(), c.ID())
	require.NoError(c.t, err)
	return host
}

func (c *claim) shutdown() (bool, error) { return c.driver.Shutdown(c.t.Context(), c.ID(), c.owner) }

func TestAnOffThatIsOlderThanTheCleaningConfirmsNothing(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1), c.power(api.PowerOff))
	c.Freeze(in("available"))
	c.waits(c.wipe(1))
	require.True(t, c.Machine().On && !c.Status().PoweredOn, "the ramdisk runs, and the status says off")
	require.Empty(t, c.get().Power)
	require.Nil(t, c.get().Erased)
	c.waits(c.power(api.PowerOff))
	c.Freeze(nil)
	c.finish(c.wipe(1))
	require.False(t, c.Machine().On)
	require.Equal(t, &api.Erasure{Steps: []string{"metal3.deprovision"}, Unproven: true}, c.get().Erased)
}

func TestAHostThatAnotherUserHasJustLeftIsNotTakenForOff(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	c := &claim{Host: b.enrol(), t: t, bed: b, owner: backendtest.NewOwner()}
	c.accept(acceptAll)
	c.Patch(`{"spec": {"online": true, "automatedCleaningMode": "metadata", "image": {"url": "http://images.example/a", "checksum": "ab"}}}`)
	c.Settle()
	c.Patch(`{"spec": {"online": false}}`)
	c.Settle()
	c.Freeze(in("available"))
	c.Patch(`{"spec": {"image": null}}`)
	c.Settle()
	require.True(t, c.Machine().On && !c.Status().PoweredOn)

	require.NoError(t, c.driver.Claim(t.Context(), c.ID(), c.owner))
	c.waits(c.power(api.PowerOff))
	c.Freeze(nil)
	c.finish(c.power(api.PowerOff))
	require.False(t, c.Machine().On)
	c.finish(c.power(api.PowerOn))
	require.Equal(t, 2, c.Machine().Boots)
}

func TestAShutdownAsksTheSystemAndAPowerOffCuts(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1), c.power(api.PowerOff))
	require.Zero(t, c.Machine().Cuts, "the first boot, which Metal3 began")
	c.finish(c.power(api.PowerOn))
	c.Break(metal3test.IgnoreShutdown)
	c.waits(c.shutdown)
	require.Zero(t, c.Machine().Cuts)
	c.finish(c.power(api.PowerOff))
	require.Equal(t, 1, c.Machine().Cuts)
	c.finish(c.power(api.PowerOn))
	require.Equal(t, 3, c.Machine().Boots)
}

func TestAPowerErrorFromBeforeARequestIsNotItsOutcome(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1), c.shutdown, c.power(api.PowerOn))
	c.Break(backendtest.FailPower)
	require.ErrorIs(t, backendtest.Finish(t, c.shutdown), backend.ErrPower)
	c.Freeze(always)
	c.Mend()
	c.waits(c.power(api.PowerOff))
	c.Freeze(nil)
	c.finish(c.power(api.PowerOff))
}

func TestAWipeEndsAReinstallAndStartsNoImage(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	c.Break(backendtest.StallDeploy)
	c.waits(c.deploy(2))
	c.counts(2, 0)
	c.Freeze(always)
	c.waits(c.wipe(1))
	c.Mend()
	c.Freeze(nil)
	c.finish(c.wipe(1))
	require.Equal(t, [2]int{1, 1}, [2]int{c.Machine().Boots, c.Machine().Wipes})
}

func TestAWipeIsNotFailedByTheErrorsOfTheOneBefore(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	c.Break(backendtest.FailWipe)
	_ = c.fails(c.wipe(1))
	// Metal3 reports each failure twice. Stop it after a first report.
	c.Freeze(func(s metal3test.Status) bool { return s.ErrorType != "" && s.ErrorCount >= 3 && s.ErrorCount%2 == 1 })
	backendtest.Poll(t, "for a second cleaning to fail", func() bool { c.Settle(); return c.Status().ErrorCount >= 3 && c.Status().ErrorCount%2 == 1 })
	c.Mend()
	c.waits(c.wipe(2))
	c.Freeze(nil)
	c.finish(c.wipe(2))
	c.counts(1, 1)
}

func TestADeployWhoseFailureMetal3NeverReportsEndsAtItsTimeLimit(t *testing.T) {
	c := newClaim(t)
	c.Break(metal3test.ForgetError)
	c.waits(c.deploy(1))
	require.Empty(t, c.Status().ErrorType)
	c.driver = c.bed.driver(t, c.bed.url, metal3.Settings{Accept: acceptAll, DeployTimeout: 1})
	require.Contains(t, c.fails(c.deploy(1)).Detail, "deployTimeout")
	c.finish(c.wipe(1))
	c.counts(1, 1)
}

func TestADeletedHostShowsAsAlteredAndThenAsGone(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	require.Empty(t, c.get().Altered)
	c.Freeze(in("deprovisioning"))
	c.Delete()
	require.Contains(t, c.get().Altered, "being deleted")
	require.False(t, c.get().Maintenance)
	c.Freeze(nil)
	_, err := c.driver.Get(t.Context(), c.ID())
	require.ErrorIs(t, err, backend.ErrNotFound)
}

func TestAHostThatSomeoneDeprovisionedUncleanedIsStillCleaned(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	c.Patch(`{"spec": {"image": null, "automatedCleaningMode": "disabled"}}`)
	c.Settle()
	c.Patch(`{"spec": {"automatedCleaningMode": "metadata"}}`)
	require.NotEmpty(t, c.get().Altered)
	c.finish(c.wipe(1))
	require.Equal(t, 1, c.Machine().Wipes)
}
