package site

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Replica is a `metalbus serve` whose configuration has http.listen.
type Replica struct {
	*Process
	Probes
}

// SpawnServe starts the named services, or all, and returns once the view is loaded.
func SpawnServe(t testing.TB, configFile string, services ...string) *Replica {
	t.Helper()
	r := &Replica{Process: Spawn(t, Binary(t), append([]string{"serve", "--config", configFile}, services...)...)}
	require.Eventually(t, func() bool {
		for line := range strings.Lines(r.Output()) {
			var entry struct{ HTTP string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.HTTP != "" {
				r.Probes = Probes(entry.HTTP)
			}
		}
		return r.Probes != ""
	}, Patience, 50*time.Millisecond, "serve logs its address")
	return r
}

// Probes is the address of http.listen.
type Probes string

// Get gives the status 0 if there is no answer.
func (p Probes) Get(path string) (status int, body []byte) {
	response, err := http.Get("http://" + string(p) + path) //nolint:noctx // the process is the test's own
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	body, _ = io.ReadAll(response.Body)
	return response.StatusCode, body
}

// Status is Get without the body.
func (p Probes) Status(path string) int {
	status, _ := p.Get(path)
	return status
}

// Metric adds up the series that begin with metalbus_ and prefix.
func (p Probes) Metric(prefix string) (sum float64) {
	_, text := p.Get("/metrics")
	for line := range bytes.Lines(text) {
		if line := strings.TrimSpace(string(line)); strings.HasPrefix(line, "metalbus_"+prefix) {
			value, _ := strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
			sum += value
		}
	}
	return sum
}

// Holds reports whether the process has the service's lease.
func (p Probes) Holds(service string) bool { return p.Metric(`lease_held{service="`+service+`"}`) == 1 }
