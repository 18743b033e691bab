// Package fleet tests how whole installations look after themselves:
// remediation, pools, expiry and drift.
package fleet

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

type (
	instances = map[string]*api.Instance
	hosts     = map[string]*api.Host
)

const moment = api.Duration(150 * time.Millisecond)

var (
	ready   = site.In[*api.Instance](api.PhaseReady)
	stopped = site.In[*api.Instance](api.PhaseStopped)
)

// start runs a site that notices things soon.
func start(t *testing.T, opts dev.Options) *site.Site {
	t.Helper()
	t.Parallel()
	configure := opts.Configure
	opts.Configure = func(c *config.Config) {
		c.Health.Interval, c.Provisioning.InventoryInterval = moment, 3*moment
		c.Provisioning.ForceGrace, c.Provisioning.PowerOffGrace = moment, moment
		if configure != nil {
			configure(c)
		}
	}
	return site.Start(t, opts)
}

func waitsFor(reason string) func(*api.Instance) bool {
	return site.Says[*api.Instance](api.ConditionReady, reason)
}

func remedy(reason string) func(*api.Instance) bool {
	return site.Says[*api.Instance](api.ConditionRemediated, reason)
}

func replaceable(spec *api.InstanceSpec) { spec.AllowReplace = true }
func halted(spec *api.InstanceSpec)      { spec.RunStrategy = api.RunHalted }

func policy(strategy api.Strategy, changes ...func(*api.HealthPolicySpec)) *api.HealthPolicy {
	p := site.Named(string(strategy), &api.HealthPolicy{Spec: api.HealthPolicySpec{Strategy: strategy}})
	for _, change := range changes {
		change(&p.Spec)
	}
	return p
}

func setHealth(t *testing.T, s *site.Site, value string, hosts ...string) {
	t.Helper()
	require.NoError(t, s.Rack.SetHealth(value, hosts...))
}

func hostIn(admin *site.User, name string, phase api.Phase) *api.Host {
	return site.Await(admin, name, site.In[*api.Host](phase))
}

func times(u *site.User, o api.Object, what events.What) (n int) {
	for _, happened := range u.Milestones(o) {
		if happened == what {
			n++
		}
	}
	return n
}

// counts gives a host's deploys, boots and wipes.
func counts(s *site.Site, host string) [3]int {
	shown := s.Show(host)
	return [3]int{shown.Deploys, shown.Boots, shown.Wipes}
}

// awaitSweeps gives remediation every chance to act. Some host must be unhealthy.
func awaitSweeps(t *testing.T, s *site.Site) {
	t.Helper()
	ctx, swept := s.Ctx(), reconcile.NewSignal()
	records.Sweeps(s.Daemon.Log).Watch(ctx, func(string, *records.Sweep, *records.Sweep) { swept.Raise() })
	for range 5 {
		select {
		case <-swept:
		case <-ctx.Done():
			require.FailNow(t, "no health sweep came")
		}
	}
}

func operatorFile(dir string) string { return filepath.Join(dir, install.OperatorFile) }

// operate runs a command with the operator's context of the dev in dir.
func operate(t *testing.T, dir string, args ...string) string {
	t.Helper()
	return site.Run(t, append([]string{"--context", operatorFile(dir)}, args...)...)
}

// complaints runs a doctor that must find something.
func complaints(t *testing.T, dir string) string {
	t.Helper()
	cmd := site.Command(t, site.Binary(t), "doctor", "--context", operatorFile(dir))
	output, _ := cmd.CombinedOutput() // the exit code is checked
	require.Equal(t, 1, cmd.ProcessState.ExitCode(), "%s", output)
	return string(output)
}
