package jobnet_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabrictest"
	"github.com/metalbus/metalbus/internal/drivers/networks/jobnet"
	"github.com/metalbus/metalbus/internal/drivers/networks/jobnet/simplays"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

func build(settings string, opts jobs.Options) (*jobnet.Driver, error) {
	managers, err := drivers.Managers([]config.NetworkManager{{Name: "jobs", Driver: config.Driver{Settings: json.RawMessage(settings)}}}, zap.NewNop())
	if err != nil {
		return nil, err
	}
	_, err = drivers.Jobs(opts, managers, zap.NewNop())
	return managers[0].Driver.(*jobnet.Driver), err
}

func manager(t *testing.T, server *awxtest.Server) *jobnet.Driver {
	driver, err := build(`{"vlans": {"first": 100, "last": 199}}`,
		jobs.Options{Config: server.Config(), Log: logtest.New(t).Log, CheckLease: func() error { return nil }})
	require.NoError(t, err)
	return driver
}

func TestConformance(t *testing.T) {
	fabrictest.Run(t, func(t *testing.T) (fabric.Networks, []cabling.Host) {
		rack, err := sim.Start(t.Context(), sim.Options{Hosts: fabrictest.Hosts, Instant: true})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, rack.Close()) })
		hosts := rack.Cables()
		server := awxtest.Start(t, "/api/v2/")
		// The driver cannot audit, so the suite is shown the equipment itself.
		return struct {
			*jobnet.Driver
			fabric.Auditor
		}{manager(t, server), simplays.Install(t, server, rack.URL)}, hosts
	})
}

func TestLeaseWithoutAMarkIsMalformed(t *testing.T) {
	server := awxtest.Start(t, "/api/v2/")
	server.Add(awxtest.Usable("metalbus-query-dhcp-lease", func(context.Context, awxtest.Variables) awxtest.Outcome {
		return awxtest.Outcome{Artifacts: map[string]any{"leases": []jobnet.Lease{{MAC: "52:54:00:00:00:01", Address: "10.0.0.2"}}}}
	}))
	_, err := manager(t, server).Leases(t.Context())
	assert.ErrorContains(t, err, "the job's result is malformed: leases: item 0 needs")
}

func TestBadSettingsAreNamed(t *testing.T) {
	for settings, want := range map[string]string{
		`{"vlans": {"first": 9, "last": 5}}`: "vlans: 9 to 5 is not a range",
		`{"enforcement": "port"}`:            `enforcement: "port" is unknown`,
		`{}`:                                 `network manager "jobs": it runs jobs, so set jobs.driver`,
	} {
		_, err := build(settings, jobs.Options{})
		assert.ErrorContains(t, err, want)
	}
	c := awxtest.Start(t, "/api/v2/").Config()
	c.Templates = map[string]string{"make-subnet": "x"}
	_, err := build(`{}`, jobs.Options{Config: c})
	assert.ErrorContains(t, err, `jobs.templates: "make-subnet" is unknown`)
}
