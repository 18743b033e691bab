package backendtest

import (
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

var actionRules = []rule{
	{"EachSerialDeploysOnceAndEachAttemptWipesOnce", Plain, func(t *trial) {
		t.ok(t.claim())
		for _, serial := range []int64{1, 1, 2, 2} {
			t.ok(t.deploy(serial))
			t.counts(int(serial), 0)
			host := t.get()
			require.Equal(t, t.StartsImage, host.Power == api.PowerOn, "the image was started")
			require.Equal(t, serial, host.Serial)
			require.False(t, host.WipeBegun)
			require.Nil(t, host.Erased)
			require.Empty(t, host.Altered+host.Unusable)
		}
		require.Error(t, t.deploy(1), "a stale serial")
		require.Error(t, t.release(), "a deployed host")
		for _, attempt := range []int64{1, 1, 2, 2} {
			t.ok(t.wipe(attempt))
			t.counts(2, 1+t.bare(int(attempt)-1))
		}
		host := t.get()
		require.True(t, host.WipeBegun)
		require.NotNil(t, host.Erased)
		require.True(t, len(host.Erased.Steps) > 0 || host.Erased.Unproven, "a wipe says what it rests on")
		require.True(t, !host.Erased.Unproven || t.driver.AcceptsUnprovenWipe(), "less than a full erase needs consent")
		t.failure(t.deploy(2))
		t.counts(2, 1+t.bare(1))
	}},

	{"AnImageIsCheckedWhileTheSystemRunsAndThenItShutsDown", Plain, func(t *trial) {
		t.ok(t.claim())
		t.ok(t.deploy(1))
		t.ok(t.power(api.PowerOn))
		t.ok(t.checkImage(2))
		host := t.get()
		require.Equal(t, api.PowerOn, host.Power)
		require.Equal(t, int64(1), host.Serial)
		t.counts(1, 0)
		t.ok(t.shutdown())
		require.Equal(t, api.PowerOff, t.get().Power)
		t.ok(t.deploy(2))
		t.counts(2, 0)
	}},

	{"AHostThatRanAgainIsWipedAgain", Plain, func(t *trial) {
		t.ok(t.claim())
		t.ok(t.power(api.PowerOff))
		t.ok(t.wipe(1))
		t.ok(t.power(api.PowerOn))
		t.ok(t.wipe(1))
		t.counts(0, t.bare(2))
	}},

	{"MaintenanceStopsActionsButNotTheirConfirmation", Plain, func(t *trial) {
		t.ok(t.claim())
		t.ok(t.deploy(1))
		t.ok(t.power(api.PowerOn))
		t.ok(t.holdOff())
		require.Equal(t, api.PowerOff, t.get().Power)
		t.ok(t.power(api.PowerOn))
		t.host.SetMaintenance(true)
		require.ErrorIs(t, t.holdOff(), backend.ErrMaintenance)
		t.ok(t.claim())
		t.ok(t.deploy(1))
		t.ok(t.power(api.PowerOn))
		t.refusesAll(backend.ErrMaintenance)
		t.host.SetMaintenance(false)
		t.ok(t.wipe(1))
		t.counts(1, 1)
	}},

	{"ADeployThatCanNeverStartFailsForGood", Plain, func(t *trial) {
		before := t.host.Record()
		t.ok(t.claim())
		bad := NewDeployment(1)
		bad.Image.URL = "no-url"
		failure := t.failure(t.deployThis(bad))
		require.Contains(t, failure.Cause, "URL")
		require.Equal(t, failure, t.failure(t.deployThis(bad)))
		t.ok(t.wipe(1))
		t.ok(t.release())
		t.counts(0, t.bare(1))
		require.Equal(t, before, t.host.Record())
	}},

	{"AFailedDeployStaysFailedUntilTheNextSerial", WithBMC, func(t *trial) {
		t.ok(t.claim())
		t.host.Break(FailDeploy)
		t.failure(t.deploy(1))
		failure := t.failure(t.deploy(2))
		t.host.Mend()
		deploys, _ := t.host.Counts()
		require.Equal(t, failure, t.failure(t.deploy(2)))
		t.deploys(deploys)
		t.ok(t.deploy(3))
		t.deploys(deploys + 1)
	}},

	{"AFailedWipeStaysFailedUntilTheNextAttempt", WithBMC, func(t *trial) {
		before := t.host.Record()
		t.ok(t.claim())
		t.ok(t.deploy(1))
		t.ok(t.power(api.PowerOff))
		t.host.Break(FailWipe)
		t.failure(t.wipe(1))
		t.failure(t.wipe(2))
		t.host.Mend()
		t.failure(t.wipe(2))
		if !t.CleansOnUndeploy {
			t.counts(1, 0)
			require.False(t, t.get().Idle)
		}

		t.ok(t.setAside())
		t.ok(t.power(api.PowerOff))
		t.ok(t.wipe(3))
		t.ok(t.release())
		t.counts(1, 1)
		require.Equal(t, before, t.host.Record())
	}},

	{"AFailedPowerChangeIsReportedAndTriedAgain", WithBMC, func(t *trial) {
		t.ok(t.claim())
		t.ok(t.power(api.PowerOff))
		t.host.Break(FailPower)
		require.ErrorIs(t, t.power(api.PowerOn), backend.ErrPower)
		t.host.Mend()
		t.ok(t.power(api.PowerOn))
		require.Equal(t, api.PowerOn, t.get().Power)
	}},

	{"AWipeBreaksOffADeploy", Plain, func(t *trial) {
		before := t.host.Record()
		t.ok(t.claim())
		t.host.Break(StallDeploy)
		idle := t.get().State
		Poll(t.T, "for the deploy to start", func() bool {
			done, err := t.driver.Deploy(t.Context(), t.host.ID(), t.owner, NewDeployment(1))
			require.False(t, done || err != nil, "%v", err)
			deploys, _ := t.host.Counts()
			return t.get().State != idle && deploys == 1
		})
		done, err := t.driver.Deploy(t.Context(), t.host.ID(), t.owner, NewDeployment(2))
		require.False(t, done || err != nil, "a later serial must wait: %v", err)
		if !t.StartsImage {
			t.ok(t.power(api.PowerOff))
		}

		stalled := t.get().State
		Poll(t.T, "for the deploy to be broken off", func() bool {
			_, err := t.driver.Wipe(t.Context(), t.host.ID(), t.owner, 1)
			t.ok(err)
			return t.get().State != stalled
		})
		t.host.Mend()
		if err := t.wipe(1); err != nil {
			t.failure(err)
			t.ok(t.wipe(2))
		}
		t.ok(t.release())
		t.counts(1, 1)
		require.Equal(t, before, t.host.Record())
	}},
}
