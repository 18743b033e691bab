//go:build machines

package machines

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This is the sample that CI runs. The rig's Ironic has erase_devices_priority at 0.
func TestOneEventEndsInALoginAndADeletionInErasedDisks(t *testing.T) {
	t.Parallel()
	r := start(t, "sample", "bios")
	require.True(t, r.step("one event ends in a login", func() { r.create("debian.qcow2", onePort) }))
	r.step("a reinstall keeps the second disk", func() {
		require.NoError(r.t, r.tryReinstall("debian.qcow2"))
		r.expectNewSystem()
	})
	r.step("a deletion erases both disks", func() {
		require.Equal(r.t, []bool{true, true}, r.marked())
		r.must("tenant", "delete", "instance", "web-1", "--wait")
		r.expectErased()
	})
}

func TestNothingIsLostUnaskedAndNothingIsClaimedUnseen(t *testing.T) {
	t.Parallel()
	// No request states a format, and the name debian.img does not tell that it is raw.
	for _, c := range []struct{ mode, first, second, ports string }{
		{"bios", "debian.qcow2", "debian.img", onePort},
		{"uefi", "debian.raw", "debian.qcow2", twoPorts},
	} {
		t.Run(c.mode, func(t *testing.T) {
			t.Parallel()
			r := start(t, c.mode, c.mode)
			require.True(t, r.step("one event ends in a login", func() { r.create(c.first, c.ports) }))
			r.step("a mistyped reinstall leaves the login working", r.reinstallMistyped)
			r.step("a file written just before stop survives", r.stopAndStart)
			r.step("a blank disk is never ready", r.startBlank)
			if c.mode == "uefi" { // once is enough
				r.step("an image that does not fit is said to", func() {
					assert.ErrorContains(r.t, r.tryReinstall("large.qcow2"), "fit")
					assert.Nil(r.t, r.host().Status.Quarantine)
				})
			}
			require.True(t, r.step("a reinstall in the other format keeps the second disk", func() {
				require.NoError(r.t, r.tryReinstall(c.second))
				r.must("tenant", "start", "web-1", "--wait")
				r.expectNewSystem()
			}))
			r.step("a failed PXE ends with the host off and isolated", r.deleteWithoutPXE)
			r.step("a recovery erases both disks", r.recoverHost)
		})
	}
}
