//go:build real

package tenants

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestOpenAPIPassesALinterAndGivesATypedClient(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	dir, modules := t.TempDir(), filepath.Join(cache, "metalbus", "openapi", "node_modules")
	require.NoError(t, os.Symlink(modules, filepath.Join(dir, "node_modules")))
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../examples/typescript")))
	served := callerOf(t, s.Tenant).must(http.StatusOK, "GET /openapi.json", "").body
	require.NoError(t, os.WriteFile(filepath.Join(dir, "openapi.json"), []byte(served), 0o600))
	run := func(program string, args ...string) string {
		cmd := site.Command(t, program, args...)
		cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "REDOCLY_TELEMETRY=off", "REDOCLY_SUPPRESS_UPDATE_NOTICE=true")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	tool := func(name string) string { return filepath.Join(modules, ".bin", name) }

	run(tool("redocly"), "lint", "--extends", "recommended-strict", "--format", "stylish", "openapi.json")
	run(tool("openapi-typescript"), "openapi.json", "--output", "metalbus.d.ts")
	run(tool("tsc"), "--strict", "--target", "es2022", "--module", "nodenext", "instance.mts")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "run.mjs"), []byte(`
		import { launch } from "./instance.mjs";
		console.log(await launch(...process.argv.slice(2)));`), 0o600))
	output := run("node", "run.mjs", s.Tenant.HTTPURL, s.Tenant.Token, dev.Tenant)

	made := site.Get[*api.Instance](s.User, "web-1")
	require.Equal(t, api.PhaseReady, made.Status.Phase)
	require.Equal(t, "web-1 "+made.Status.NetworkAttachments[0].Address+"\n", output)
}
