// Package ops tests what an operator relies on: replicas, outages, probes,
// backups and releases, with real processes.
package ops

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, site.Patience, 50*time.Millisecond, what)
}

// fails runs metalbus, which must fail, and returns all that it printed.
func fails(t *testing.T, args ...string) string {
	t.Helper()
	output, err := site.Command(t, site.Binary(t), args...).CombinedOutput()
	require.Error(t, err, "metalbus %v: %s", args, output)
	return string(output)
}

// replica is a `metalbus serve`.
type replica struct {
	*site.Process
	probes
}

func serve(t *testing.T, configFile string, services ...string) *replica {
	t.Helper()
	r := &replica{Process: site.Spawn(t, site.Binary(t), append([]string{"serve", "--config", configFile}, services...)...)}
	eventually(t, "serve logs its address", func() bool {
		for line := range strings.Lines(r.Output()) {
			var entry struct{ HTTP string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.HTTP != "" {
				r.probes = probes(entry.HTTP)
			}
		}
		return r.probes != ""
	})
	return r
}

// probes is the address of http.listen.
type probes string

// get gives the status 0 if there is no answer.
func (p probes) get(path string) (status int, body []byte) {
	response, err := http.Get("http://" + string(p) + path) //nolint:noctx // the process is the test's own
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	body, _ = io.ReadAll(response.Body)
	return response.StatusCode, body
}

func (p probes) status(path string) int {
	status, _ := p.get(path)
	return status
}

// metric adds up the series that begin with prefix.
func (p probes) metric(prefix string) (sum float64) {
	_, text := p.get("/metrics")
	for line := range bytes.Lines(text) {
		if line := strings.TrimSpace(string(line)); strings.HasPrefix(line, "metalbus_"+prefix) {
			value, _ := strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
			sum += value
		}
	}
	return sum
}

func (p probes) holds(service string) bool { return p.metric(`lease_held{service="`+service+`"}`) == 1 }
