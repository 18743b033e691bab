// Package ops tests what an operator relies on: replicas, outages, probes,
// backups and releases, with real processes.
package ops

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timeouts, which leaves the processors idle. -parallel overrides this.
	_ = flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))) // the flag exists
	os.Exit(site.Main(m))
}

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

// succeeds runs metalbus, and returns all that it printed.
func succeeds(t *testing.T, args ...string) string {
	t.Helper()
	output, err := site.Command(t, site.Binary(t), args...).CombinedOutput()
	require.NoError(t, err, "metalbus %v: %s", args, output)
	return string(output)
}
