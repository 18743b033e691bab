package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/client"
)

func runServerCommand(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	code = run(t.Context(), args, streams{in: strings.NewReader(""), out: &out, err: &errs})
	return code, out.String(), errs.String()
}

func TestDemoGoesToReadyAndBackAndLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	code, stdout, stderr := runServerCommand(t, "demo", "--no-packets")
	require.Zero(t, code, stderr)
	assert.Regexp(t, `(?s)without packets.*instance\.created.*host-assigned.*instance\.ready +10\..*instance\.wiped.*instance\.deleted`, stdout)
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestOperatorsCredentialsComeFromTheConfigurationWithoutAServer(t *testing.T) {
	dir := t.TempDir()
	code, _, stderr := runServerCommand(t, "init", "--dir", dir, "--embedded", "--url", "nats://0.0.0.0:4333")
	require.Zero(t, code, stderr)
	code, _, stderr = runServerCommand(t, "tenant", "credentials", "fleet", "--config", filepath.Join(dir, "metalbus.yaml"), "--out", filepath.Join(dir, "spare.json"))
	require.Zero(t, code, stderr)

	login, err := client.LoadContext(filepath.Join(dir, "spare.json"))
	require.NoError(t, err)
	assert.Equal(t, client.Context{URL: "nats://127.0.0.1:4333", Creds: filepath.Join(dir, "spare.creds"), Tenant: "fleet", CA: filepath.Join(dir, "spare.ca.pem")}, login)
	assert.FileExists(t, login.Creds)
}

func TestServerCommandsRefuseWrongUsageBeforeTheyStartAnything(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"serve":                         "--config is required",
		"serve apii --config c.yaml":    `there is no service "apii"`,
		"serve --config c.yaml":         "configuration c.yaml",
		"dev --hosts 0":                 "--hosts",
		"dev --without apii":            "--without",
		"dev --no-packets --switch ovs": "needs packets",
		"init":                          "--dir is required",
	} {
		code, _, stderr := runServerCommand(t, strings.Fields(args)...)
		assert.Equal(t, exitUsage, code, args)
		assert.Contains(t, stderr, want)
	}
	assert.NoDirExists(t, defaultDir)
}
