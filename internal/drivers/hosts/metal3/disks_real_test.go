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

func TestAReinstallIsRefusedWhereMetal3WouldRebuildASoftwareRAID(t *testing.T) {
	c := newClaim(t)
	c.Patch(`{"spec": {"raid": {"softwareRAIDVolumes": [{"level": "1"}]}}}`)
	c.finish(c.deploy(1))
	before := c.Record()
	var checked *backend.Failure
	require.ErrorAs(t, c.driver.CheckImage(t.Context(), c.ID(), c.owner, backendtest.NewDeployment(2)), &checked)
	require.Contains(t, checked.Cause, "software RAID")
	require.True(t, checked.Untouched)
	require.Equal(t, checked, c.fails(c.deploy(2)))
	require.Equal(t, before, c.Record())
	c.counts(1, 0)
}

func TestAReinstallHitsTheDiskThatTheInstallDid(t *testing.T) {
	t.Parallel()
	for hints, disks := range map[string][]metal3test.Disk{
		`null`:                       {{Path: "/dev/disk/by-path/pci-1", Serial: "A"}, {Path: "/dev/disk/by-path/pci-2", Serial: "B"}},
		`{"deviceName": "/dev/sda"}`: {{Serial: "A"}, {Serial: "B"}},
	} {
		b := newBed(t)
		c := &claim{Host: b.enrol(), t: t, bed: b, owner: backendtest.NewOwner()}
		c.accept(acceptAll)
		c.SetDisks(disks...)
		c.Patch(`{"spec": {"rootDeviceHints": ` + hints + `}}`)
		before := c.Record()
		require.NoError(t, c.driver.Claim(t.Context(), c.ID(), c.owner))
		for serial := range int64(2) {
			c.finish(c.deploy(1 + serial))
			require.Equal(t, "A", c.Machine().Root)
		}
		c.finish(c.wipe(1))
		require.NoError(t, c.release())
		require.Equal(t, before, c.Record())
	}
}

func TestTheOldSystemStartsAgainAfterAReinstallThatTouchedNothing(t *testing.T) {
	c := newClaim(t)
	c.accept(metal3.Accept{ImageStartsAtOnce: true, MetadataOnlyCleaning: true})
	c.finish(c.deploy(1))
	c.Break(metal3test.RefuseImage)
	require.True(t, c.fails(c.deploy(2)).Untouched)
	c.finish(c.power(api.PowerOff), c.power(api.PowerOn))
	require.Empty(t, c.get().Altered)
	require.Equal(t, backendtest.NewDeployment(1).Image.URL, c.Machine().Image)
	require.Equal(t, 2, c.Machine().Boots)

	require.Error(t, c.release())
	c.Mend()
	c.finish(c.power(api.PowerOff), c.wipe(1))
	require.Equal(t, 1, c.Machine().Wipes)
}

func TestAHostThatAFirstInstallNeverBootedNeedsNoWipe(t *testing.T) {
	c := newClaim(t)
	c.Break(metal3test.RefuseImage)
	require.True(t, c.fails(c.deploy(1)).Untouched)
	c.Settle()
	require.True(t, c.get().Idle)
	require.NoError(t, c.release())
	require.Empty(t, c.bed.Secrets())
}
