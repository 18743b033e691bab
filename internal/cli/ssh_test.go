package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/testkit/apitest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func TestSSHGivesTheExitCodeOfSSHAndNeverDialsASimulatedHost(t *testing.T) {
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "ssh"), []byte("#!/bin/sh\necho \"$@\"\nexit 7\n"), 0o700))
	t.Setenv("PATH", bin)
	server := apitest.New(t, "demo")
	demo := consoleFor(t, server.Server.ClientURL(), "demo")
	demo.ok("apply -f -", instanceYAML("a"))
	logtest.Edit(t, server.Log, "demo", "a", func(i *api.Instance) { i.Status.PrimaryAddress = "127.0.0.1" })
	server.Report(t, "demo", "a", events.Ready, api.Condition{Type: api.ConditionReady, Status: api.True})

	stdout, _ := demo.start("ssh a --user me uptime").end(7)
	assert.Contains(t, stdout, "-l me 127.0.0.1 uptime")

	simulated, err := json.Marshal(client.Context{URL: server.Server.ClientURL(), Tenant: "demo", Simulated: true})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(demo.context, simulated, 0o600))
	assert.Contains(t, demo.fails(exitOther, "ssh a"), "simulated")
}
