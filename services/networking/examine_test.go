package networking

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// finds waits for one finding on the managers for each text, which it must contain.
func finds(t *testing.T, log *eventlog.Log, texts ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		report := records.Reports(log).Get(service.Networking + ".managers")
		require.NotNil(t, report)
		require.Len(t, report.Findings, len(texts))
		for i, f := range report.Findings {
			assert.Contains(t, f.Reason+": "+f.Problem, texts[i])
		}
	}, logtest.Patience, 5*time.Millisecond)
}

func TestSilentManagerAndExhaustedVLANsAreFindings(t *testing.T) {
	w := newWorld(t, sweeping, func(w *world) { w.fabric.last = 101 })
	finds(t, w.Log)
	mend := w.fabric.fail("SegmentsInUse")
	finds(t, w.Log, "ManagerUnreachable")
	mend()
	w.fabric.with(func() { w.fabric.foreign[101] = true })
	finds(t, w.Log, "NoSegmentFree: every VLAN from 100 to 101")
}

func runWith(t *testing.T, c *config.Config) *eventlog.Log {
	c.Networking.ResyncInterval = api.Duration(20 * time.Millisecond)
	env := service.Env{Config: c, Logger: zap.NewNop(), Log: logtest.New(t).Log, CheckLease: func() error { return nil }}
	var err error
	env.Managers, err = drivers.Managers(c.NetworkManagers, env.Logger)
	require.NoError(t, err)
	env.Jobs, err = drivers.Jobs(jobs.Options{Config: c.Jobs, Log: env.Log, CheckLease: env.CheckLease}, env.Managers, env.Logger)
	require.NoError(t, err)
	logtest.Run(t, func(ctx context.Context) error { return Run(ctx, env) })
	return env.Log
}

func TestHavingNoManagerIsAFinding(t *testing.T) {
	t.Parallel()
	finds(t, runWith(t, config.Default()), "NoManager")
}

func TestManagerThatRunsJobsIsJudgedByItsTemplatesWithoutALaunch(t *testing.T) {
	t.Parallel()
	awx, c := awxtest.Start(t, "/api/v2/"), config.Default()
	c.NetworkManagers, c.Jobs = []config.NetworkManager{{Name: "jobs"}}, awx.Config()
	for _, action := range jobs.Actions {
		if action != jobs.DeleteNAT {
			awx.Add(awxtest.Usable("metalbus-"+action, awxtest.Confirm))
		}
	}
	log := runWith(t, c)
	finds(t, log, `"metalbus-delete-nat": the job's template is missing`)
	awx.Add(awxtest.Usable("metalbus-delete-nat", awxtest.Confirm))
	finds(t, log)
	assert.Empty(t, awx.Jobs(""))
}
