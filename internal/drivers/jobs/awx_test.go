package jobs_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awx"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

type template = awxtest.Template

func publishing(artifacts map[string]any) func(*template) {
	return func(t *template) { t.Play = ending(awxtest.Outcome{Artifacts: artifacts}) }
}

func TestEachFaultOfATemplateIsNamedAndRetried(t *testing.T) {
	for name, c := range map[string]struct {
		spoil    func(*template)
		reason   jobs.Reason
		detail   string
		launched int
	}{
		"absent":       {func(t *template) { t.Name = "other" }, jobs.TemplateUnusable, "no template", 0},
		"no prompt":    {func(t *template) { t.AskVariables = false }, jobs.VariablesDropped, "ask_variables_on_launch", 0},
		"survey":       {func(t *template) { t.Needs = "site" }, jobs.Refused, "variables_needed_to_start", 0},
		"forbidden":    {func(t *template) { t.ReadOnly = true }, jobs.Refused, "403", 0},
		"error":        {func(t *template) { t.Play = ending(awxtest.Outcome{Error: "no capacity"}) }, jobs.CouldNotRun, "no capacity", 1},
		"no artifacts": {publishing(nil), jobs.ArtifactsMissing, "metalbus_done", 1},
		"no_log":       {publishing(map[string]any{"_ansible_no_log": true}), jobs.ArtifactsHidden, "no_log", 1},
		"wrong type":   {publishing(map[string]any{jobs.DoneArtifact: 1}), jobs.ArtifactsMalformed, "metalbus_done", 1},
		"wrong token":  {publishing(map[string]any{jobs.DoneArtifact: "yes"}), jobs.ArtifactsMalformed, "metalbus_token", 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.awx.Edit("create", c.spoil)
			assert.Contains(t, b.fails(create("a"), c.reason).Detail, c.detail)
			assert.Len(t, b.awx.Jobs(""), c.launched)
			b.awx.Delete("create")
			b.awx.Add(awxtest.Usable("create", awxtest.Confirm))
			b.succeeds(create("a"))
			assert.Len(t, b.awx.Jobs(""), c.launched+1)
		})
	}
}

func TestNameInTwoOrganizationsIsRefused(t *testing.T) {
	b := newBed(t)
	b.awx.Add(awxtest.Usable("create", awxtest.Confirm))
	assert.Contains(t, b.fails(create("a"), jobs.TemplateUnusable).Detail, "2 organizations")
	assert.Empty(t, b.awx.Jobs(""))
}

func TestTemplateNameStaysText(t *testing.T) {
	b := newBed(t)
	const name = "Create a/b & c=d #1"
	b.awx.Add(awxtest.Usable(name, awxtest.Confirm))
	require.NoError(t, b.Run(b.ctx, jobs.Job{Key: thing, Template: name}))
}

// beforeLaunch changes AWX between the look-up of a template and its launch.
func (b *bed) beforeLaunch(change func()) {
	b.awx.Proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/launch/") {
			b.awx.Proxy(nil)
			change()
		}
		next.ServeHTTP(w, r)
	})
}

func TestJobWhoseVariablesWereDroppedIsCanceled(t *testing.T) {
	b := newBed(t)
	b.hold("create")
	b.beforeLaunch(func() { b.awx.Edit("create", func(t *template) { t.AskVariables = false }) })
	_ = b.fails(create("a"), jobs.VariablesDropped)
	assert.Equal(t, "canceled", b.awx.Jobs("")[0].Status)
}

func TestStaleTemplateIDIsLookedUpAgain(t *testing.T) {
	b := newBed(t)
	b.beforeLaunch(func() { b.awx.Delete("create"); b.awx.Add(awxtest.Usable("create", awxtest.Confirm)) })
	assert.Contains(t, b.fails(create("a"), jobs.Refused).Detail, "404")
	b.succeeds(create("a"))
}

func TestPurgedJobIsNeitherASuccessNorAPassingFault(t *testing.T) {
	b := newBed(t)
	release := b.hold("create")
	b.stillWaits(create("a"))
	release()
	b.awx.Purge(b.awx.Await(t, "create", 1, "successful").ID)
	_ = b.fails(create("a"), jobs.Purged)
	b.succeeds(create("a"))
	assert.Len(t, b.awx.Jobs(""), 2)
}

func TestProxysFaultsDoNotEndARunningJob(t *testing.T) {
	b := newBed(t)
	release := b.hold("create")
	b.stillWaits(create("a"))
	for _, code := range []int{404, 429, 502} {
		b.awx.Proxy(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { http.Error(w, "proxy", code) })
		require.ErrorContains(t, b.Run(b.ctx, create("a")), fmt.Sprint(code))
	}
	b.awx.Proxy(nil)
	release()
	require.NoError(t, b.Run(b.ctx, create("a")))
	assert.Len(t, b.awx.Jobs(""), 1)
}

func TestLaunchThatAProxyRefusedIsRetried(t *testing.T) {
	b := newBed(t)
	for _, code := range []int{413, 429} {
		b.onLaunch(code, false)
		_ = b.fails(create(code), jobs.Refused)
	}
	b.onLaunch(http.StatusServiceUnavailable, false)
	require.ErrorContains(t, b.Run(b.ctx, create("a")), "503")
	b.awx.Proxy(nil)
	b.stillWaits(create("a"))
	require.Empty(t, b.awx.Jobs(""), "the first launch may still be on its way")
	b.awx.Settings.Timeout = api.Duration(2 * time.Second)
	b.restart(eventlog.Options{})
	require.NoError(t, b.Run(b.ctx, create("a")))
}

var shapes = map[string]func(*template, awxtest.Play){
	"job":      func(t *template, play awxtest.Play) { t.Play = play },
	"sliced":   func(t *template, play awxtest.Play) { t.Play, t.Sliced = play, true },
	"workflow": func(t *template, play awxtest.Play) { t.Nodes = []awxtest.Play{ending(awxtest.Outcome{}), play} },
}

func TestJobsSlicesAndWorkflowsAreAdoptedReadAndCanceled(t *testing.T) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			play := func(p awxtest.Play) { b.awx.Edit("create", func(t *template) { shape(t, p) }) }
			play(awxtest.Confirm)
			b.onLaunch(http.StatusBadGateway, true)
			require.ErrorContains(t, b.Run(b.ctx, create("a")), "502")
			b.awx.Proxy(nil)
			require.NoError(t, b.Run(b.ctx, create("a")))
			require.Len(t, b.awx.Jobs(""), 1)
			assert.Equal(t, name != "job", strings.HasPrefix(b.reported[0].ID, "workflow_jobs/"))

			play(ending(awxtest.Outcome{FailedTask: "Set the VLAN"}))
			assert.Equal(t, "Set the VLAN", b.fails(create("b"), jobs.TaskFailed).Task)

			play(func(ctx context.Context, _ awxtest.Variables) awxtest.Outcome { <-ctx.Done(); return awxtest.Outcome{} })
			b.stillWaits(create("c"))
			require.NoError(t, b.Run(b.ctx, removal))
			assert.Equal(t, "canceled", b.awx.Jobs("create")[2].Status)
		})
	}
}

func TestLostLaunchIsFoundOnALaterPage(t *testing.T) {
	b := newBed(t)
	b.onLaunch(http.StatusGatewayTimeout, true)
	require.Error(t, b.Run(b.ctx, create("a")))
	b.awx.Proxy(nil)
	runner, err := awx.New(b.awx.Settings, zap.NewNop())
	require.NoError(t, err)
	var id string
	for i := range 200 {
		id, err = runner.Launch(b.ctx, jobs.Launch{Template: "job_templates/1", Token: fmt.Sprint(i)})
		require.NoError(t, err)
	}
	require.NoError(t, b.Run(b.ctx, create("a")))
	assert.Len(t, b.awx.Jobs(""), 201)

	b.awx.Await(t, "create", 201, "successful")
	assert.NoError(t, runner.Cancel(b.ctx, id), "it has ended")
	assert.NoError(t, runner.Cancel(b.ctx, "jobs/999"), "it is gone")
}

func TestARefusedCancelIsAnErrorOnlyWhileTheJobRuns(t *testing.T) {
	for _, c := range []struct {
		status   int
		finished string
		ended    bool
	}{{http.StatusForbidden, "null", false}, {http.StatusForbidden, `"2026-01-01T00:00:00Z"`, true}, {http.StatusMethodNotAllowed, "null", true}} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				w.WriteHeader(c.status)
			}
			fmt.Fprintf(w, `{"finished": %s}`, c.finished)
		}))
		t.Cleanup(server.Close)
		t.Setenv("AWX_TOKEN", "token")
		runner, err := awx.New(awx.Settings{URL: server.URL, TokenEnv: "AWX_TOKEN"}, nil)
		require.NoError(t, err)
		assert.Equal(t, c.ended, runner.Cancel(t.Context(), "jobs/1") == nil, c)
	}
}

func TestACertificateForAnAWXWithoutTLSIsRefused(t *testing.T) {
	_, err := awx.New(awx.Settings{URL: "http://127.0.0.1:1", TokenEnv: "AWX_TOKEN", CAFile: "ca.pem"}, nil)
	require.ErrorContains(t, err, "caFile: has no use")
}

func TestTheShippedDefinitionsCoverEveryActionAndCanReachAGateway(t *testing.T) {
	text, err := os.ReadFile("../../../deploy/ansible/awx-templates.yml")
	require.NoError(t, err)
	var plays []struct {
		Environment map[string]string
		Tasks       []struct{ Loop []string }
	}
	require.NoError(t, yaml.Unmarshal(text, &plays))
	assert.ElementsMatch(t, jobs.Actions, plays[0].Tasks[0].Loop)
	assert.Contains(t, plays[0].Environment["CONTROLLER_OPTIONAL_API_URLPATTERN_PREFIX"], "base_path")
}

func TestJobWaitsItsTurnWhereATemplateRunsOneAtATime(t *testing.T) {
	b := newBed(t)
	b.awx.Edit("create", func(t *template) { t.Simultaneous = false })
	release := b.hold("create")
	second := jobs.Job{Key: jobs.KeyOf("other"), Template: "create"}
	b.stillWaits(create("a"))
	b.stillWaits(second)
	b.awx.Await(t, "create", 1, "running")
	assert.Equal(t, "pending", b.awx.Jobs("")[1].Status)
	release()
	require.NoError(t, b.Run(b.ctx, second))
}

func TestJinjaIsSentOnlyIfAWXIsKnownNotToEvaluateIt(t *testing.T) {
	b := newBed(t)
	assert.Contains(t, b.fails(create("{{ 6 * 7 }}"), jobs.UnsafeText).Detail, "system auditor")
	b.awx.ShowJinja("always")
	for _, text := range []string{"{% if x %}", "{# x #}", "#jinja2:variable_start_string:'<'"} {
		_ = b.fails(create(map[string]string{"motd": text}), jobs.UnsafeText)
	}
	require.Empty(t, b.awx.Jobs(""))
	require.NoError(t, b.Run(b.ctx, create(map[string]any{"a": map[string]any{"b": "{ 1 }"}})))
	b.awx.ShowJinja("template")
	require.NoError(t, b.Run(b.ctx, create("{{ 6 * 7 }}")))
}

func TestWrongTokenIsReportedAndNotRepeated(t *testing.T) {
	b := newBed(t)
	require.NoError(t, os.WriteFile(b.awx.Settings.TokenFile, []byte("expired-secret"), 0o600))
	err := b.Run(b.ctx, create("a"))
	require.ErrorContains(t, err, "401")
	assert.NotContains(t, err.Error(), "expired-secret")
}

func TestBadAWXSettingsAreNamed(t *testing.T) {
	for want, s := range map[string]awx.Settings{
		"url:":       {URL: "https://user:secret@awx.example", TokenEnv: "T"},
		"basePath":   {URL: "https://awx.example/api/v2/", TokenEnv: "T"},
		"tokenFile:": {URL: "https://awx.example"},
		"caFile:":    {URL: "https://awx.example", TokenEnv: "T", CAFile: t.TempDir()},
	} {
		_, err := awx.New(s, zap.NewNop())
		assert.ErrorContains(t, err, want)
	}
}
