//go:build real

package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/eventcheck"
	"github.com/metalbus/metalbus/test/site"
)

func TestReadmeLinesWorkWithTheNATSCLI(t *testing.T) {
	t.Parallel()
	d := site.SpawnDev(t, t.TempDir(), "--instant")
	export := regexp.MustCompile(`export .*NATS_URL.*`).FindString(d.Output())
	require.NotEmpty(t, export, d.Output())

	sub := site.Spawn(t, "sh", "-c", export+"; exec "+readmeLines(t, "nats sub")[0])
	prints := func(text string) {
		require.Eventually(t, func() bool { return strings.Contains(sub.Output(), text) }, site.Patience, 10*time.Millisecond, text)
	}
	prints("Subscribing")
	output, err := site.Command(t, "sh", "-c", export+"; "+readmeLines(t, "nats pub")[0]).CombinedOutput()
	require.NoError(t, err, "%s", output)
	prints("io.metalbus.instance.ready")

	assert.Contains(t, sub.Output(), "io.metalbus.request.accepted")
	for _, event := range regexp.MustCompile(`(?m)^\{.*\}$`).FindAllString(sub.Output(), -1) {
		assert.NoError(t, eventcheck.Event([]byte(event)))
	}
}
