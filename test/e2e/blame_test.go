package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

type hosts = map[string]*api.Host

var (
	available   = site.In[*api.Host](api.PhaseAvailable)
	quarantined = site.In[*api.Host](api.PhaseQuarantined)
)

// refuse answers the calls to Ironic that match with the status.
func refuse(s *site.Site, matches func(*http.Request) bool, status int) {
	s.Rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/v1/") && matches(r) {
			w.WriteHeader(status)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// totals gives the whole rack's deploys and wipes.
func totals(s *site.Site) (sums [2]int) {
	for _, machine := range s.Rack.Machines() {
		sums[0], sums[1] = sums[0]+machine.Deploys, sums[1]+machine.Wipes
	}
	return sums
}

func awaitCutOff(t *testing.T, s *site.Site, machine int) {
	t.Helper()
	require.Eventually(t, func() bool {
		m := s.Rack.Machines()[machine]
		return m.Power() == api.PowerOff && !slices.ContainsFunc(m.Ports, func(p hardware.Port) bool { return p.Provisioning || p.Subnet != "" })
	}, site.Patience, 1e7, "the host must be off and on no network")
}

func TestBadImageFailsAtOnceAndOnlyANewImageIsTried(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 3})
	for _, c := range []struct {
		word   string
		totals [2]int
	}{{"broken", [2]int{0, 0}}, {"corrupt", [2]int{1, 1}}} {
		for _, edit := range []func(*api.InstanceSpec){
			halted,
			func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunAlways },
			func(spec *api.InstanceSpec) { spec.RestartTrigger, spec.AllowReplace = 1, true },
		} {
			web, reason := miss(t, s, s.Apply(site.Instance("web", reinstall(0, c.word), edit)))
			assert.Equal(t, "DeployFailed", reason)
			assert.Nil(t, web.Status.Host)
			assert.Len(t, web.Status.Attempts.Failures, 1)
			assert.NotContains(t, web.Status.Condition(api.ConditionFailed).Message, "127.0.0.1")
			assert.Equal(t, c.totals, totals(s), c.word)
		}
	}
	web := s.Up(site.Instance("web"))
	assert.Equal(t, []any{"host-1", int64(3)}, []any{web.Status.Host.Name, web.Status.Attempts.Serial})
}

func TestFlakyImageServerQuarantinesNoHost(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	for range 3 {
		miss(t, s, s.Apply(site.Instance("web", reinstall(0, "broken"))))
		s.Down(s.Up(site.Instance("web")))
	}
	site.AwaitAll(s.Admin, func(all hosts) bool { return site.Count(all, available) == 2 })
}

func TestQuarantinesStopAtTheBrake(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 5})
	for _, host := range []string{"host-1", "host-2", "host-4"} {
		require.NoError(t, s.Rack.Fail(host, hardware.FailDeploy))
	}
	s.Up(site.Instance("a"))
	assert.Equal(t, "host-5", s.Up(site.Instance("b")).Status.Host.Name)
	all := site.AwaitAll(s.Admin, func(all hosts) bool { return site.Count(all, quarantined) >= 2 })
	assert.True(t, available(all["host-4"]))
	found, _, err := s.Admin.Client.Findings(s.Ctx())
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(found, func(f events.Finding) bool { return f.Reason == "QuarantineBraked" }), found)
	assert.Equal(t, "DeployFailed", all["host-4"].Status.LastError.Reason)
}

func TestHostWhoseAgentNeverCallsBackEndsOffAndIsolated(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 3})
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailPXE))
	wiped, reinstalled := s.Up(site.Instance("wiped")), s.Up(site.Instance("reinstalled"))
	assert.Equal(t, "NoCallback", hostIn(s, "host-1", api.PhaseQuarantined).Status.Quarantine.Reason)
	awaitCutOff(t, s, 0)

	require.NoError(t, s.Rack.Fail("host-2", hardware.FailPXE))
	require.NoError(t, s.Rack.Fail("host-3", hardware.FailPXE))
	s.Admin.Apply(site.Named("host-1", &api.Host{Spec: api.HostSpec{RecoverTrigger: 1}}))
	deletion, outcome := s.Delete(wiped), s.Apply(site.Instance(reinstalled.Metadata.Name, reinstall(1, "new")))
	s.Reach(deletion)
	miss(t, s, outcome)
	found, _, err := s.Admin.Client.Findings(s.Ctx())
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(found, func(f events.Finding) bool {
		return f.Subject == "instance demo/reinstalled" && f.Reason == "DeployFailed"
	}), found)
	site.Await(s.Admin, "host-1", site.Says[*api.Host](api.ConditionRecovered, "WipeFailed"))
	for n := range 3 {
		awaitCutOff(t, s, n)
	}
	for n := range 2 {
		assert.Equal(t, "WipeFailed", hostIn(s, fmt.Sprint("host-", n+1), api.PhaseQuarantined).Status.Quarantine.Reason)
	}
}

func TestAnOutageOfNetworkBootTakesNoHostsBeyondTheBrake(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 5})
	var outcomes []events.Outcome
	for _, host := range s.Rack.Hosts() {
		require.NoError(t, s.Rack.Fail(host, hardware.FailPXE))
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		outcomes = append(outcomes, s.Apply(site.Instance(name)))
	}
	for _, outcome := range outcomes {
		miss(t, s, outcome)
	}
	site.AwaitAll(s.Admin, func(all hosts) bool { return site.Count(all, quarantined) == 2 && site.Count(all, available) == 3 })
	for _, machine := range s.Rack.Machines() {
		assert.Equal(t, api.PowerOff, machine.Power())
		require.NoError(t, s.Rack.Fail(machine.Name, hardware.FailNone))
	}
	for _, name := range []string{"a", "b", "c"} {
		s.Up(site.Instance(name, reinstall(1, "new")))
	}
	assert.Zero(t, totals(s)[1], "no disk was written, so none is wiped")
}

func TestRefusedClaimTriesAnotherHost(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	refuse(s, func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, s.Rack.NodeID("host-1"))
	}, http.StatusForbidden)
	assert.Equal(t, "host-2", s.Up(site.Instance("web")).Status.Host.Name)
	refused := site.Get[*api.Host](s.Admin, "host-1").Status
	assert.Nil(t, refused.Owner)
	assert.Contains(t, refused.LastError.Message, "403")
}
