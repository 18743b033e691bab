//go:build real

package bus_test

import (
	"context"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNATSCLIWorksWithATenantsCredentials(t *testing.T) {
	i := newInstallation(t)
	creds := credsFile(t, i.Bus, "a")
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	nats := func(args ...string) string {
		login := []string{"--no-context", "--server", i.URL, "--creds", creds, "--timeout", patience.String()}
		out, err := exec.CommandContext(ctx, "nats", append(login, args...)...).CombinedOutput()
		assert.NoError(t, err, "%s", out)
		return string(out)
	}

	nats("pub", "metalbus.requests.a.instance.x", "{}")
	assert.Contains(t, nats("req", "metalbus.requests.a.instance.x", "{}"), `"seq":2`)
	assert.Regexp(t, `^metalbus\.query\.a\.by:user:a:admin:[^.]+\.list\n`, nats("req", "--raw", "metalbus.query.a.list", "{}"))

	heard := make(chan string, 1)
	go func() { heard <- nats("sub", "--count", "1", "metalbus.status.a.>") }()
	require.Eventually(t, func() bool {
		_, err := i.JS.Publish(ctx, "metalbus.events.a.instance.x", []byte("event"))
		return err == nil && len(heard) > 0
	}, patience, 50*time.Millisecond)
	assert.Contains(t, <-heard, "metalbus.status.a.instance.x")
}
