package ironic_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

var biosReset = ironic.CleanStep{Interface: "bios", Step: "factory_reset"}

func TestAWipeErasesEveryDiskOnceWhateverIronicsPrioritiesAre(t *testing.T) {
	c := claimMachine(t, ironic.Settings{CleanSteps: []ironic.CleanStep{biosReset}}).running()
	require.NotEmpty(t, c.remains())
	require.NoError(t, c.wipe(1))
	require.Empty(t, c.remains())
	c.counts(1, 1)
	want := api.Erasure{Steps: []string{"deploy.erase_devices", "bios.factory_reset"}, Disks: []string{"/dev/sda (SIM-A)", "/dev/sdb (SIM-B)"}}
	require.Equal(t, &want, c.get().Erased)
	require.True(t, c.get().Used)
}

func TestACleanStepThatCouldNotRunIsRefusedByName(t *testing.T) {
	steps := []ironic.CleanStep{{Interface: "bois", Step: "factory_reset"}, {Interface: "power", Step: "reboot"}, {Interface: "bios"}}
	_, err := ironic.New(ironic.Settings{URL: images, CleanSteps: steps, CallbackTimeout: -1}, zap.NewNop())
	for _, field := range []string{"cleanSteps[0].interface:", "cleanSteps[1].step:", "cleanSteps[2].step:", "callbackTimeout:"} {
		require.ErrorContains(t, err, field)
	}
}

func TestNoOtherUserOfIronicCanTakeANodeBeforeItIsErased(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	c.intercept(`"manage"`, refuseWith(http.StatusServiceUnavailable, "down"))
	require.ErrorContains(t, c.wipe(1), "down")
	require.Subset(t, c.Record(), object{"provision_state": "available", "maintenance": true})
	require.False(t, c.get().Maintenance)
	require.Error(t, c.driver.Release(t.Context(), c.id, c.owner))
}

func TestWithConsentAWipeIsIronicsOwnAndSaysSo(t *testing.T) {
	c := claimMachine(t, ironic.Settings{Accept: ironic.Accept{UnprovenWipe: true}}).running()
	require.NoError(t, c.wipe(1))
	require.Equal(t, &api.Erasure{Unproven: true}, c.get().Erased)
	require.NotEmpty(t, c.remains())

	c.driver = newDriver(t, ironic.Settings{URL: c.url, Nodes: everyNode})
	require.NoError(t, c.wipe(1))
	require.Empty(t, c.remains(), "the consent was taken back")
}

func TestASkipListStopsAWipeUntilTheOperatorConsents(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	c.set("/properties/skip_block_devices", []object{{"serial": "SIM-B"}})
	require.ErrorAs(t, c.wipe(1), new(*backend.ConsentError))
	c.counts(1, 0)
}

func TestAnEraseThatIronicDisallowsFailsTheWipe(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	c.intercept("clean_steps", refuseWith(http.StatusBadRequest, "clean step 'deploy.erase_devices' is not allowed."))
	require.Contains(t, c.failure(c.wipe(1)).Detail, "is not allowed")
}

func TestAFailedEraseThatTheOperatorTookBackToManageableIsNoWipe(t *testing.T) {
	for name, history := range map[string]string{"WithHistory": "never", "WithoutHistory": "/history"} {
		t.Run(name, func(t *testing.T) {
			c := claimMachine(t, ironic.Settings{}).running()
			c.fail(hardware.FailWipe)
			c.intercept("clean_steps", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				next.ServeHTTP(w, r)
				c.await("clean failed")
				c.SetMaintenance(false)
				c.move("manage", "manageable")
				require.NoError(t, c.rack.SyncIronic())
				c.intercept(history, refuseWith(http.StatusNotFound, ""))
			})
			require.Contains(t, c.failure(c.wipe(1)).Detail, "nothing shows")
			c.fail(hardware.FailNone)
			require.NoError(t, c.wipe(2))
			require.Empty(t, c.remains())
		})
	}
}

func TestAWipeThatTheLastReleaseBeganEndsWithAFullErase(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	c.set("/extra/metalbus", object{
		"tenant": "acme", "name": "web-1", "uid": c.owner.UID,
		"deploy": object{"number": 1, "from": "available", "done": true},
		"wipe":   object{"number": 1, "from": "active", "since": c.read()["provision_updated_at"]},
	})
	c.set("/protected", false)
	c.move("deleted", "available")
	require.NoError(t, c.wipe(1))
	require.Empty(t, c.remains())
}

func TestTheFailedCleaningOfAnOperatorsUndeployIsNoAttemptOfOurs(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	c.fail(hardware.FailWipe)
	c.set("/protected", false)
	c.move("deleted", "clean failed")
	c.fail(hardware.FailNone)
	require.NoError(t, c.wipe(1))
	require.Empty(t, c.remains())
}

func TestAUserWhoMayNotTurnCleaningOffStillErasesAndReleases(t *testing.T) {
	c := claimMachine(t, ironic.Settings{})
	c.release()
	c.set("/automated_clean", false)
	c.intercept(`"path":"/automated_clean","value":false`, refuseWith(http.StatusForbidden, `"baremetal:node:disable_cleaning" is disallowed by policy`))
	c.must(func() error { return c.driver.Claim(t.Context(), c.id, c.owner) })
	require.NoError(t, c.running().wipe(1))
	c.release()
	require.Empty(t, c.remains())
	require.Nil(t, c.get().Stamp)
}
