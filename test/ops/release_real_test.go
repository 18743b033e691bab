//go:build real

package ops

import (
	"bytes"
	"debug/elf"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/kube/backups"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// run is not bounded by site.Patience, since it may build from a cold cache.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd, stderr := exec.CommandContext(t.Context(), name, args...), &bytes.Buffer{}
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s %v: %s%s", name, args, output, stderr)
	return strings.TrimSpace(string(output))
}

func TestPromtoolAcceptsTheMetricsAndTheRules(t *testing.T) {
	const rules = "../../deploy/prometheus"
	run(t, rules, nil, "promtool", "check", "rules", "alerts.yaml")
	run(t, rules, nil, "promtool", "test", "rules", "alerts_test.yaml")

	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	require.NoError(t, s.Rack.SetHealth("Critical", "host-1"))
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionHealthy, "CriticalError"))
	status, metrics := site.Probes(s.Daemon.HTTPAddress).Get("/metrics")
	require.Equal(t, http.StatusOK, status)
	assert.Contains(t, string(metrics), `metalbus_findings{reason="CriticalError",severity="critical"} 1`)
	check := site.Command(t, "promtool", "check", "metrics")
	check.Stdin = bytes.NewReader(metrics)
	output, err := check.CombinedOutput()
	require.NoError(t, err, "%s", output)

	metrics = append(metrics, assert.HTTPBody(backups.Schedule{}.Metrics().ServeHTTP, http.MethodGet, "/", nil)...)
	text, err := os.ReadFile(rules + "/alerts.yaml")
	require.NoError(t, err)
	for _, word := range strings.FieldsFunc(string(text), func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') }) {
		if strings.HasPrefix(word, "metalbus_") {
			assert.Contains(t, string(metrics), "# TYPE "+word+" ", "a rule uses it")
		}
	}
}

func runsDemo(t *testing.T, binary, version string) {
	elsewhere := t.TempDir()
	assert.Contains(t, run(t, elsewhere, nil, binary, "version"), "metalbus "+version+" ")
	assert.Contains(t, run(t, elsewhere, nil, binary, "demo"), "deleted")
}

func TestBinaryOfMakeDistIsStaticAndRunsTheDemo(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	target := run(t, ".", nil, "go", "env", "GOARCH")
	run(t, "../..", []string{"DIST=" + dist, "VERSION=v9.8.7", "TARGETS=linux/" + target}, "make", "dist")
	run(t, dist, nil, "sha256sum", "--check", "SHA256SUMS")
	binary := filepath.Join(dist, "metalbus-linux-"+target)
	program, err := elf.Open(binary)
	require.NoError(t, err)
	defer program.Close()
	assert.Nil(t, program.Section(".interp"))
	runsDemo(t, binary, "v9.8.7")
}

// The files of the working tree are committed to a repository of the test's
// own, which Git takes for the module's home.
func TestBinaryOfGoInstallFromAGitURLRunsTheDemo(t *testing.T) {
	t.Parallel()
	const module = "github.com/metalbus/metalbus"
	home, bin := t.TempDir(), t.TempDir()
	env := []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_COUNT=1", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_KEY_0=url.file://" + home + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPRIVATE=" + module, "GOSUMDB=off", "GOWORK=off", "GOFLAGS=-modcacherw", "CGO_ENABLED=0", "GOBIN=" + bin,
	}
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	git := func(args ...string) string {
		return run(t, root, env, "git", append([]string{"--git-dir", home, "--work-tree", root, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	run(t, home, env, "git", "init", "--quiet", "--bare")
	git("add", "--all")
	git("commit", "--quiet", "--message", "Release")
	// The module cache is shared, so the version is one that only this tree has.
	version := "v0.0.1-t" + git("rev-parse", "--short=12", "HEAD^{tree}")
	git("tag", version)
	cache := run(t, bin, nil, "go", "env", "GOMODCACHE")
	t.Cleanup(func() {
		for _, pattern := range []string{"%s/%s@%s", "%s/cache/download/%s/@v/%s.*"} {
			matches, _ := filepath.Glob(fmt.Sprintf(pattern, cache, module, version)) // the patterns are well formed
			for _, match := range matches {
				assert.NoError(t, os.RemoveAll(match))
			}
		}
	})
	run(t, bin, env, "go", "install", module+"/cmd/metalbus@"+version)
	runsDemo(t, filepath.Join(bin, "metalbus"), version)
}
