package jobswitch_test

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/jobswitch"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

func TestPortIsSetAgainOnlyAfterDriftAndNeverForAnotherHost(t *testing.T) {
	var mu sync.Mutex
	port := jobswitch.Port{Name: "p1"}
	server := awxtest.Start(t, "/api/v2/")
	server.Add(awxtest.Usable("port", func(ctx context.Context, v awxtest.Variables) awxtest.Outcome {
		var in jobswitch.Inputs
		assert.NoError(t, json.Unmarshal(v.Inputs, &in))
		mu.Lock()
		defer mu.Unlock()
		port.VLAN = in.Port.VLAN
		return awxtest.Confirm(ctx, v)
	}))
	server.Add(awxtest.Usable("site-query-switch-ports", func(context.Context, awxtest.Variables) awxtest.Outcome {
		mu.Lock()
		defer mu.Unlock()
		return awxtest.Outcome{Artifacts: map[string]any{"ports": []jobswitch.Port{port, {Name: "up", Tagged: []int{100}}}}}
	}))
	c := server.Config()
	c.Prefix, c.Templates = "site", map[string]string{jobs.SetSwitchPort: "port"}
	tracker, err := drivers.Jobs(jobs.Options{Config: c, Log: logtest.New(t).Log, CheckLease: func() error { return nil }}, nil, zap.NewNop())
	require.NoError(t, err)
	sw, err := jobswitch.New(jobswitch.Settings{Host: "leaf-1", Uplinks: []string{"up"}}, 4094)
	require.NoError(t, err)
	require.NoError(t, sw.UseJobs("linux", tracker))

	sweep := func() []fabric.SwitchPort {
		require.NoError(t, sw.SetPort(t.Context(), "p1", fabric.Access{VLAN: 100, HostID: "a", SubnetID: "s"}))
		ports, err := sw.Ports(t.Context())
		require.NoError(t, err)
		return ports
	}
	sweep()
	assert.Equal(t, []fabric.SwitchPort{{Name: "p1", VLAN: 100}, {Name: "up"}}, sweep())
	assert.ErrorContains(t, sw.SetPort(t.Context(), "p1", fabric.Access{HostID: "b"}), "for host a")
	assert.ErrorContains(t, sw.SetPort(t.Context(), "up", fabric.Access{HostID: "b"}), "uplink")
	require.Len(t, server.Jobs("port"), 1)

	mu.Lock()
	port.VLAN = 7
	mu.Unlock()
	assert.Equal(t, 7, sweep()[0].VLAN)
	assert.Equal(t, 100, sweep()[0].VLAN)
	require.NoError(t, sw.SetPort(t.Context(), "p1", fabric.Access{HostID: "a"}))
	assert.Contains(t, server.Jobs("port")[2].Variables, `"vlan":4094,"isolated":true`)
}

// A site that has only the playbooks of an earlier release.
func TestPlaybooksForPlainPortsGetNoBondAndAreKnownToSetNoGuards(t *testing.T) {
	server := awxtest.Start(t, "/api/v2/")
	server.Add(awxtest.Usable("metalbus-"+jobs.SetSwitchPort, awxtest.Confirm))
	server.Add(awxtest.Usable("metalbus-"+jobs.QuerySwitchPorts, func(context.Context, awxtest.Variables) awxtest.Outcome {
		return awxtest.Outcome{Artifacts: map[string]any{"ports": []map[string]any{{"name": "p1", "vlan": 100, "tagged": []int{}}}}}
	}))
	tracker, err := drivers.Jobs(jobs.Options{Config: server.Config(), Log: logtest.New(t).Log, CheckLease: func() error { return nil }}, nil, zap.NewNop())
	require.NoError(t, err)
	sw, err := jobswitch.New(jobswitch.Settings{Host: "leaf-1"}, 4094)
	require.NoError(t, err)
	require.NoError(t, sw.UseJobs("linux", tracker))

	plain := fabric.Access{VLAN: 100, HostID: "a", SubnetID: "s"}
	bond, tagged := plain, plain
	bond.Bond, tagged.Tagged = []string{"p1", "p2"}, map[int]string{101: "t"}
	assert.ErrorContains(t, sw.SetPort(t.Context(), "p1", bond), `"metalbus-set-switch-link": the job's template is missing`)
	assert.ErrorContains(t, sw.SetPort(t.Context(), "p1", tagged), `"metalbus-set-switch-link": the job's template is missing`)
	for range 2 {
		require.NoError(t, sw.SetPort(t.Context(), "p1", plain))
		_, err = sw.Ports(t.Context())
		require.NoError(t, err)
	}
	assert.Len(t, server.Jobs("metalbus-"+jobs.SetSwitchPort), 1)
	why, err := sw.Unguarded(t.Context())
	require.NoError(t, err)
	assert.Contains(t, why, "report no guards")
}

func TestEachMemberOfABondIsItsHostsUntilTheBondIsTakenApart(t *testing.T) {
	server := awxtest.Start(t, "/api/v2/")
	server.Add(awxtest.Usable("metalbus-"+jobs.SetSwitchLink, awxtest.Confirm))
	tracker, err := drivers.Jobs(jobs.Options{Config: server.Config(), Log: logtest.New(t).Log, CheckLease: func() error { return nil }}, nil, zap.NewNop())
	require.NoError(t, err)
	sw, err := jobswitch.New(jobswitch.Settings{Host: "leaf-1"}, 4094)
	require.NoError(t, err)
	require.NoError(t, sw.UseJobs("linux", tracker))

	require.NoError(t, sw.SetPort(t.Context(), "p1", fabric.Access{HostID: "a", Bond: []string{"p1", "p2"}, Tagged: map[int]string{101: "s"}}))
	assert.ErrorContains(t, sw.SetPort(t.Context(), "p2", fabric.Access{HostID: "b", VLAN: 10}), "for host a")
	require.NoError(t, sw.SetPort(t.Context(), "p1", fabric.Access{HostID: "a"}))
	assert.NoError(t, sw.SetPort(t.Context(), "p2", fabric.Access{HostID: "b", VLAN: 10}))
}

// A port that seemed to be elsewhere would be isolated again first.
func TestPortIsKnownAfterTheAnswerToItsRecordWasLost(t *testing.T) {
	server := awxtest.Start(t, "/api/v2/")
	server.Add(awxtest.Usable("metalbus-"+jobs.SetSwitchPort, awxtest.Confirm))
	following, fallBehind := context.WithCancel(t.Context())
	defer fallBehind()
	var lose atomic.Bool
	log, err := eventlog.Open(following, logtest.New(t).JS, eventlog.Options{Around: func(_ string, write func() error) error {
		if err := write(); err != nil || !lose.Load() {
			return err
		}
		return context.DeadlineExceeded
	}})
	require.NoError(t, err)
	fallBehind()
	require.Eventually(t, func() bool { return !log.Live() }, logtest.Patience, time.Millisecond)
	tracker, err := drivers.Jobs(jobs.Options{Config: server.Config(), Log: log, CheckLease: func() error { return nil }}, nil, zap.NewNop())
	require.NoError(t, err)
	sw, err := jobswitch.New(jobswitch.Settings{Host: "leaf-1"}, 4094)
	require.NoError(t, err)
	require.NoError(t, sw.UseJobs("linux", tracker))

	lose.Store(true)
	require.ErrorIs(t, sw.SetPort(t.Context(), "p1", fabric.Access{VLAN: 100, HostID: "a", SubnetID: "s"}), context.DeadlineExceeded)
	port, err := sw.Port(t.Context(), "p1")
	require.NoError(t, err)
	assert.Equal(t, fabric.SwitchPort{Name: "p1", VLAN: 100, HostID: "a", SubnetID: "s"}, port)
}
