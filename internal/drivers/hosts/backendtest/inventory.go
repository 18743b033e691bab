package backendtest

import (
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

var inventoryRules = []rule{
	{"InventoryShowsSelectedHostsAndTheirPorts", Plain, func(t *trial) {
		unselected := t.bed.Enrol(t.T, Plain)
		host, listed := t.listed(t.driver, t.host)
		require.True(t, listed)
		require.Equal(t, "small", host.Type)
		require.True(t, host.Selected && host.Idle && !host.Foreign && host.Stamp == nil, "%+v", host)
		_, listed = t.listed(t.driver, unselected)
		require.False(t, listed)

		ports, err := t.driver.Interfaces(t.Context())
		t.ok(err)
		require.NotContains(t, ports, unselected.ID())
		own := ports[t.host.ID()]
		require.GreaterOrEqual(t, len(own), 2)
		require.Equal(t, []string{"eth0", "eth1"}, []string{own[0].Name, own[1].Name})
		require.Equal(t, []bool{true, false}, []bool{own[0].Provisioning, own[1].Provisioning})
		require.Regexp(t, `^([0-9a-f]{2}:){5}[0-9a-f]{2}$`, own[0].MAC)
		require.NotEmpty(t, own[0].SwitchPort)

		for _, id := range []string{uuid.NewString(), unselected.ID(), "", "../ports"} {
			_, err = t.driver.Get(t.Context(), id)
			require.ErrorIs(t, err, backend.ErrNotFound, id)
		}
	}},

	{"WithoutAFilterNoHostIsUsedButAStampedOneCanBeGivenBack", Plain, func(t *trial) {
		blind := trialOn(t.T, t.bed, t.host, t.owner)
		blind.driver = t.bed.Driver(t.T, t.bed.URL())
		_, listed := t.listed(blind.driver, t.host)
		require.False(t, listed)
		require.ErrorIs(t, blind.claim(), backend.ErrNotOurs)

		t.ok(t.claim())
		var host backend.Host
		Poll(t.T, "for another driver's claim to show", func() bool {
			host, listed = t.listed(blind.driver, t.host)
			return listed
		})
		require.False(t, host.Selected)
		require.Equal(t, &t.owner, host.Stamp)
		t.ok(blind.wipe(1))
		t.ok(blind.release())
		require.Nil(t, t.get().Stamp)
	}},

	{"HealthFollowsTheBMC", WithBMC, func(t *trial) {
		for _, value := range []string{"Critical", "OK"} {
			t.host.SetHealth(value)
			t.awaitHealth(func(h backend.Health) bool { return h == backend.Health{Value: value} })
		}
	}},

	{"ALostBMCShowsAsSuchAndStopsActions", WithBMC, func(t *trial) {
		t.ok(t.claim())
		t.host.Break(LoseBMC)
		t.awaitHealth(func(h backend.Health) bool { return h.BMCLost })
		host := t.get()
		require.True(t, host.BMCLost && host.Maintenance)
		t.refusesAll(backend.ErrBMCLost)
		t.ok(t.setAside())
	}},
}

func (t *trial) listed(d backend.Driver, want Host) (backend.Host, bool) {
	hosts, err := d.List(t.Context())
	t.ok(err)
	for _, host := range hosts {
		if host.ID == want.ID() {
			return host, true
		}
	}
	return backend.Host{}, false
}

func (t *trial) awaitHealth(holds func(backend.Health) bool) {
	t.Helper()
	Poll(t.T, "for the health to show", func() bool {
		health, err := t.driver.Health(t.Context())
		t.ok(err)
		return holds(health[t.host.ID()])
	})
}
