//go:build real

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnsibleReadsTheInventoryAndTakesNoTextForATemplate(t *testing.T) {
	demo, _ := addressedInstances(t)
	dir := t.TempDir()
	script := filepath.Join(dir, "inventory")
	require.NoError(t, os.WriteFile(script+".json", []byte(demo.ok("inventory --list")), 0o600))
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\ncat \"$0.json\"\n"), 0o700))
	ansible := func(program string, args ...string) string {
		command := exec.CommandContext(t.Context(), program, append(args, "-i", script)...)
		command.Env = append(os.Environ(), "ANSIBLE_HOME="+dir, "ANSIBLE_INVENTORY_UNPARSED_FAILED=true", "LC_ALL=C.UTF-8")
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.NotContains(t, string(output), "WARNING")
		return string(output)
	}
	assert.Regexp(t, `@label_tier_web:\n.*--web-1\n`, ansible("ansible-inventory", "--graph"))
	// The module debug runs here, and connects to nothing.
	assert.Contains(t, ansible("ansible", "tenant_demo", "-c", "local", "-m", "debug", "-a",
		`msg="{{ ansible_user }}@{{ ansible_host }} {{ metalbus_annotations.note }} {{ metalbus_host_type }} {{ 6 * 7 }}"`),
		"me@198.51.100.7 "+templateText+" "+templateText+" 42")
}
