package backendtest

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

var claimRules = []rule{
	{"AnUnclaimedHostIsNeverChanged", Plain, func(t *trial) {
		before := t.host.Record()
		t.refusesAll(backend.ErrNotOurs)
		t.ok(t.release())
		t.ok(t.setAside())
		require.Equal(t, before, t.host.Record())
	}},

	{"AnotherOwnersStampIsRespectedAlsoAfterTheWipe", Plain, func(t *trial) {
		other := trialOn(t.T, t.bed, t.host, NewOwner())
		shutOut := func() {
			before := t.host.Record()
			require.ErrorIs(t, other.claim(), backend.ErrNotOurs)
			other.refusesAll(backend.ErrNotOurs)
			t.ok(other.release())
			t.ok(other.setAside())
			require.Equal(t, before, t.host.Record())
		}
		t.ok(t.claim())
		t.ok(t.claim())
		shutOut()
		t.ok(t.deploy(1))
		t.ok(t.wipe(1))
		shutOut()
		t.ok(t.release())
		t.ok(other.claim())
	}},

	{"ASignatureOutlastsClaimsAndOnlyAFreeHostTakesOneFromNobody", Plain, func(t *trial) {
		nobody := trialOn(t.T, t.bed, t.host, api.Owner{})
		t.ok(nobody.sign("free"))
		t.ok(t.claim())
		require.Equal(t, "free", t.get().Signature)
		t.ok(t.sign("ours"))
		require.ErrorIs(t, nobody.sign("theirs"), backend.ErrNotOurs)
		require.ErrorIs(t, trialOn(t.T, t.bed, t.host, NewOwner()).sign("theirs"), backend.ErrNotOurs)
		t.ok(t.deploy(1))
		t.ok(t.wipe(1))
		t.ok(t.release())
		require.Equal(t, "ours", t.get().Signature)
		require.ErrorIs(t, t.bed.Driver(t.T, t.bed.URL()).Sign(t.Context(), t.host.ID(), api.Owner{}, "unselected"), backend.ErrNotOurs)
		t.host.RivalClaim()
		require.ErrorIs(t, nobody.sign("foreign"), backend.ErrNotOurs)
	}},

	{"EachCallIsMeasuredOnceWithItsError", Plain, func(t *trial) {
		var calls []string
		ctx := backend.WithObserver(t.Context(), func(call string, _ time.Duration, err error) {
			calls = append(calls, fmt.Sprint(call, " ", errors.Is(err, backend.ErrNotOurs)))
		})
		_, _ = t.driver.List(ctx)
		_, _ = t.driver.Deploy(ctx, t.host.ID(), t.owner, NewDeployment(1))
		_, _ = backend.HoldOff(ctx, t.driver, t.host.ID(), t.owner)
		_, _ = t.driver.Wipe(ctx, t.host.ID(), t.owner, 1)
		require.Equal(t, []string{"list false", "deploy true", "set_power true", "wipe true"}, calls)
	}},

	{"OfClaimsAtOnceOneWins", Plain, func(t *trial) {
		owners, errs := make([]api.Owner, 4), make([]error, 4)
		var claims sync.WaitGroup
		for i := range owners {
			owners[i] = NewOwner()
			claims.Go(func() { errs[i] = t.driver.Claim(t.Context(), t.host.ID(), owners[i]) })
		}
		claims.Wait()
		var winners []api.Owner
		for i, owner := range owners {
			err := trialOn(t.T, t.bed, t.host, owner).claim()
			if err == nil {
				winners = append(winners, owner)
				continue
			}
			require.ErrorIs(t, err, backend.ErrNotOurs)
			require.Error(t, errs[i], "a claim was granted and then lost")
		}
		require.Equal(t, []api.Owner{*t.get().Stamp}, winners)
	}},

	{"ARivalsHostIsNotClaimed", Plain, func(t *trial) {
		t.host.RivalClaim()
		before := t.host.Record()
		require.True(t, t.get().Foreign)
		require.ErrorIs(t, t.claim(), backend.ErrNotOurs)
		require.Equal(t, before, t.host.Record())
	}},

	{"ARivalOverridesOurStampAndOutlastsTheRelease", Plain, func(t *trial) {
		t.ok(t.claim())
		t.host.RivalClaim()
		require.True(t, t.get().Foreign)
		t.refusesAll(backend.ErrNotOurs)
		t.ok(t.release())
		host := t.get()
		require.True(t, host.Foreign)
		require.Nil(t, host.Stamp)
	}},

	{"AClaimThatRacesWithMaintenanceIsUndone", Plain, func(t *trial) {
		before := t.host.Record()
		t.beforeFirstWrite(func() { t.host.SetMaintenance(true) })
		require.ErrorIs(t, t.claim(), backend.ErrNotOurs)
		require.ErrorIs(t, t.claim(), backend.ErrNotOurs)
		t.host.SetMaintenance(false)
		require.Equal(t, before, t.host.Record())
	}},

	{"ARivalThatComesBetweenReadAndWriteIsNotDeployedOver", Plain, func(t *trial) {
		t.ok(t.claim())
		var rivals map[string]any
		t.beforeFirstWrite(func() { t.host.RivalClaim(); rivals = t.host.Record() })
		require.ErrorIs(t, t.deploy(1), backend.ErrNotOurs)
		require.Equal(t, rivals, t.host.Record())
		t.counts(0, 0)
	}},

	{"AnOwnerMovesOnFromAHostThatIsSetAside", Plain, func(t *trial) {
		before := t.host.Record()
		spare := trialOn(t.T, t.bed, t.bed.Enrol(t.T, Plain), t.owner)
		t.ok(t.claim())
		t.ok(t.deploy(1))
		t.ok(spare.claim())
		t.host.SetMaintenance(true)
		t.ok(t.setAside())
		t.host.SetMaintenance(false)
		t.ok(spare.deploy(2))

		host := t.get()
		require.Equal(t, &t.owner, host.Stamp)
		require.False(t, host.Foreign)
		require.ErrorIs(t, trialOn(t.T, t.bed, t.host, NewOwner()).claim(), backend.ErrNotOurs)
		t.ok(t.power(api.PowerOff))
		t.ok(t.wipe(1))
		t.ok(t.release())
		require.Equal(t, before, t.host.Record())
		t.counts(1, 1)
		spare.counts(1, 0)
	}},
}
