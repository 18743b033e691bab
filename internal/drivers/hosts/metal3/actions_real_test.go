//go:build real

package metal3_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3/metal3test"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestAReinstallNeedsNoNewURLAndCleansNothing(t *testing.T) {
	c := newClaim(t)
	c.Patch(`{"spec": {"preprovisioningNetworkDataName": "of-the-provisioning-network"}}`)
	want := backendtest.NewDeployment(1)
	want.SSHKeys = []string{"ssh-ed25519 AAAA one"}
	c.finish(c.deployThis(want))
	drive := c.Machine().Drive
	require.Equal(t, want.UserData, drive["userData"])
	require.Empty(t, drive["networkData"])
	require.JSONEq(t, `{"uuid": "`+c.owner.UID+`", "name": "web-1", "hostname": "web-1", "local-hostname": "web-1",
		"local_hostname": "web-1", "metal3-name": "web-1", "metal3-namespace": "acme", "public_keys": {"0": "ssh-ed25519 AAAA one"}}`, drive["metaData"])

	for _, change := range []func(){
		func() {},
		func() { want.Image.Checksum = strings.Repeat("cd", 32) },
		func() { want.Image.ChecksumType = "sha256" },
		func() { want.UserData, want.NetworkData = "", []byte(`{"links": []}`) },
	} {
		change()
		want.Serial++
		c.finish(c.deployThis(want))
		c.counts(int(want.Serial), 0)
		image := metal3test.Image{URL: want.Image.URL, Checksum: want.Image.Checksum, ChecksumType: want.Image.ChecksumType, Format: want.Image.Format}
		require.Equal(t, image, c.Status().Provisioning.Image)
		require.Equal(t, want.UserData, c.Machine().Drive["userData"])
		require.Equal(t, string(want.NetworkData), c.Machine().Drive["networkData"])
		require.Len(t, c.bed.Secrets(), 3)
	}
	require.Subset(t, c.Record()["spec"], map[string]any{"automatedCleaningMode": "metadata"})
}

func TestAFailedReinstallSparesTheOtherDisksUntilTheWipe(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	c.Break(backendtest.FailDeploy)
	require.Contains(t, c.fails(c.deploy(2)).Cause, "could not be written to the host's disk")
	c.Settle()
	require.Zero(t, c.Machine().Wipes)

	c.Break(metal3test.RefuseImage)
	require.Contains(t, c.fails(c.wipe(1)).Detail, "last good image")
	require.Error(t, c.release())
	c.Mend()
	c.finish(c.wipe(2))
	require.Equal(t, 1, c.Machine().Wipes)
	require.NotContains(t, c.Machine().Drive, "userData", "the tenant's data was written again")
	require.NoError(t, c.release())
	require.Empty(t, c.bed.Secrets())
}

func TestAWipeThatOvertakesAReinstallStillCleans(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	_, err := c.deploy(2)()
	require.NoError(t, err)
	c.Settle()
	require.Equal(t, "available", c.Status().Provisioning.State)
	c.finish(c.wipe(1))
	c.counts(2, 1)
}

func TestAWipeWhoseCleaningWasSwitchedOffIsNotConfirmed(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	c.Freeze(always)
	c.waits(c.wipe(1))
	c.Patch(`{"spec": {"automatedCleaningMode": "disabled"}}`)
	c.Freeze(nil)
	require.Contains(t, c.fails(c.wipe(1)).Detail, "automatedCleaningMode")
	c.finish(c.wipe(2))
	c.counts(2, 1)
}

func TestAFailureThatMetal3HasClearedIsNoticed(t *testing.T) {
	c := newClaim(t)
	c.start(c.deploy(1))
	c.Break(backendtest.FailDeploy)
	c.Freeze(nil)
	c.Break(backendtest.StallDeploy)
	status := c.Status()
	require.Equal(t, []any{"provisioning", "", 0}, []any{status.Provisioning.State, status.ErrorType, status.ErrorCount})
	require.Contains(t, c.fails(c.deploy(1)).Detail, "already cleared")

	c.Mend()
	c.finish(c.deploy(2))
}

func TestAnImageThatIronicRefusesDoesNotCostTheHost(t *testing.T) {
	c := newClaim(t)
	c.Break(metal3test.RefuseImage)
	failure := c.fails(c.deploy(1))
	require.Contains(t, failure.Cause, "URL")
	require.True(t, failure.Untouched)
	require.Equal(t, backend.BlameImage, failure.Blame)
	c.finish(c.wipe(1))
	require.NoError(t, c.release())
	c.Mend()
	require.NotEmpty(t, c.Status().ErrorType)

	c.owner = backendtest.NewOwner()
	require.NoError(t, c.driver.Claim(t.Context(), c.ID(), c.owner))
	c.finish(c.deploy(1))
	c.counts(1, 0)
}

func TestARawImageDeploysWithoutAStatedFormat(t *testing.T) {
	c := newClaim(t)
	c.Break(metal3test.RawImage)
	want := backendtest.NewDeployment(1)
	want.Image.Format = ""
	c.finish(c.deployThis(want))
	require.Equal(t, "raw", c.Status().Provisioning.Image.Format)
	require.Equal(t, 2, c.Machine().Deploys)
}

func TestAnOffThatIsOlderThanTheDeployConfirmsNothing(t *testing.T) {
	c := newClaim(t)
	c.start(c.deploy(1))
	c.Freeze(in("provisioned"))
	require.True(t, c.Machine().On && !c.Status().PoweredOn)
	c.waits(c.deploy(1))
	c.waits(c.power(api.PowerOff))
	c.Freeze(nil)
	c.finish(c.power(api.PowerOff), c.deploy(1))
	require.False(t, c.Machine().On)
}

func TestAPowerChangeUnderWayIsNotMistakenForItsOpposite(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	for _, turn := range [][2]api.Power{{api.PowerOn, api.PowerOff}, {api.PowerOff, api.PowerOn}} {
		c.finish(c.power(turn[0]))
		c.Freeze(always)
		c.waits(c.power(turn[1]))
		c.waits(c.power(turn[0]))
		c.Freeze(nil)
		c.finish(c.power(turn[0]))
		require.Equal(t, turn[0] == api.PowerOn, c.Machine().On)
	}
}

func TestPoweringOffCancelsADeploy(t *testing.T) {
	c := newClaim(t)
	c.Break(backendtest.StallDeploy)
	c.waits(c.deploy(1))
	c.finish(c.power(api.PowerOff))
	require.Contains(t, c.fails(c.deploy(1)).Cause, "powered off")
	c.Mend()
	require.Zero(t, c.Machine().Boots)
}

func TestARestartUsesOnlyOurOwnAnnotation(t *testing.T) {
	const ours, theirs = "reboot.metal3.io/metalbus", "reboot.metal3.io/other"
	c := newClaim(t)
	holdOff := func() (bool, error) { return backend.HoldOff(t.Context(), c.driver, c.ID(), c.owner) }
	c.finish(c.deploy(1), holdOff, holdOff)
	require.False(t, c.Machine().On)
	require.Subset(t, c.Record()["spec"], map[string]any{"online": true})
	require.JSONEq(t, `{"mode": "hard", "force": true}`, c.Object().GetAnnotations()[ours])
	c.finish(c.power(api.PowerOn))
	require.Equal(t, 2, c.Machine().Boots)
	require.NotContains(t, c.Object().GetAnnotations(), ours)

	c.finish(holdOff)
	c.Patch(`{"metadata": {"annotations": {"` + theirs + `": ""}}}`)
	c.finish(c.wipe(1))
	require.NoError(t, c.release())
	require.Equal(t, map[string]string{theirs: ""}, c.Object().GetAnnotations())
	require.Equal(t, 2, c.Machine().Boots)
}

func TestDeprovisioningClearsReferencesWithoutAnImageAndReleasesLast(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	c.Freeze(in("deprovisioning"))
	c.Patch(`{"spec": {"image": null}}`)
	c.waits(c.wipe(1))
	for _, reference := range []string{"userData", "metaData", "networkData"} {
		require.NotContains(t, c.Record()["spec"], reference)
	}
	require.Error(t, c.release())
	require.Len(t, c.bed.Secrets(), 3)
	c.Freeze(nil)
	c.finish(c.wipe(1))
	require.Empty(t, c.bed.Secrets())
	require.Contains(t, c.Record()["spec"], "consumerRef")
	require.NoError(t, c.release())
	require.NotContains(t, c.Record()["spec"], "consumerRef")
}

func TestTheTenantsSecretsDoNotStayWithAHostThatWasTaken(t *testing.T) {
	c := newClaim(t)
	c.finish(c.deploy(1))
	require.NoError(t, c.driver.SetAside(t.Context(), c.ID(), backendtest.NewOwner()))
	require.Len(t, c.bed.Secrets(), 3)
	c.RivalClaim()
	spec := c.Record()["spec"]
	require.NoError(t, c.driver.SetAside(t.Context(), c.ID(), c.owner))
	require.Empty(t, c.bed.Secrets())
	require.Equal(t, spec, c.Record()["spec"])
}

func TestWithoutConsentAnActionNamesTheSettingAndChangesNothing(t *testing.T) {
	c := newClaim(t)
	refused := func(accept metal3.Accept, m method, setting string) {
		t.Helper()
		before := c.Record()
		c.accept(accept)
		var missing *backend.ConsentError
		require.ErrorAs(t, backendtest.Finish(t, m), &missing)
		require.Len(t, missing.Missing, 1)
		require.ErrorContains(t, missing, "backend.settings.accept."+setting)
		require.Equal(t, before, c.Record())
		c.accept(acceptAll)
	}
	imagesOnly := metal3.Accept{ImageStartsAtOnce: true, MetadataOnlyCleaning: true}
	refused(metal3.Accept{MetadataOnlyCleaning: true}, c.deploy(1), "imageStartsAtOnce")
	refused(metal3.Accept{ImageStartsAtOnce: true}, c.deploy(1), "metadataOnlyCleaning")
	refused(imagesOnly, c.power(api.PowerOn), "noCleaningAfterNoop")
	c.finish(c.power(api.PowerOn))
	refused(imagesOnly, c.wipe(1), "noCleaningAfterNoop")
	c.finish(c.deploy(1))
	refused(metal3.Accept{}, c.wipe(1), "metadataOnlyCleaning")
}
