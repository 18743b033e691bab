package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

// rackInThisFolder starts a rack, and writes the context files that dev would.
func rackInThisFolder(t *testing.T) *sim.Rack {
	rack, err := sim.Start(t.Context(), sim.Options{Hosts: 2, Instant: true})
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	t.Setenv(contextVariable, "")
	require.NoError(t, os.Mkdir(defaultDir, 0o700))
	for name, rest := range map[string]string{"context.json": `"demo"`, "operator.json": `"fleet", "sim": "` + rack.URL + `"`} {
		require.NoError(t, os.WriteFile(filepath.Join(defaultDir, name), []byte(`{"url": "nats://127.0.0.1:1", "tenant": `+rest+`}`), 0o600))
	}
	return rack
}

func playRack(t *testing.T, args ...string) (code int, output string) {
	var out bytes.Buffer
	code = run(t.Context(), append([]string{"sim"}, args...), streams{out: &out, err: &out})
	return code, out.String()
}

func TestSimCommandsPlayTheHardware(t *testing.T) {
	rack := rackInThisFolder(t)
	for _, args := range [][]string{{"health", "host-2", "Warning"}, {"fail", "host-2", "wipe"}, {"health", "host-1", "lost"}} {
		code, output := playRack(t, args...)
		require.Zero(t, code, output)
	}
	machines := rack.Machines()
	assert.True(t, machines[0].BMCLost)
	assert.Equal(t, "Warning", machines[1].Health)
	assert.Equal(t, hardware.FailWipe, machines[1].Fault)

	code, output := playRack(t, "show", "host-1")
	assert.Zero(t, code)
	assert.JSONEq(t, `{"power": "Off", "configDrive": null, "deploys": 0, "wipes": 0, "boots": 0}`, output)
}

func TestSimCommandsSayWhatIsWrong(t *testing.T) {
	rack := rackInThisFolder(t)
	refused := func(wantCode int, wantText string, args ...string) {
		t.Helper()
		code, output := playRack(t, args...)
		assert.Equal(t, wantCode, code, output)
		assert.Contains(t, output, wantText)
	}
	refused(exitRejected, "it has host-1 to host-2", "show", "host-3")
	refused(exitUsage, "use deploy, wipe, power, pxe", "fail", "host-1", "disk")
	refused(exitUsage, "names no simulated rack", "show", "host-1", "--context", defaultContext)
	refused(exitOther, "runs without packets", "exec", "host-1", "--", "true")
	require.NoError(t, rack.Close())
	refused(exitUnreachable, "is `metalbus dev` running?", "show", "host-1")
}
