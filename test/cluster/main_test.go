// Package cluster runs Metalbus on three real NATS servers, with two replicas of
// each service, and breaks things under load. -soak runs every fault.
package cluster

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/service"
	"github.com/metalbus/metalbus/test/site"
)

var (
	soak   = flag.Bool("soak", false, "run every fault, then doctor, backup and restore, and print the counts")
	rounds = flag.Int("rounds", 2, "with -soak, how often each fault is run")
	only   = flag.String("faults", "", "with -soak, a regular expression that picks faults")
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

var faults = []struct {
	name string
	run  func(*cluster, *load)
}{
	{"kill-leader", killLeader},
	{"kill-all", killAll},
	{"brief-partition", briefPartition},
	{"long-partition", longPartition},
	{"pause-api", pause(service.API)},
	{"pause-provisioning", pause(service.Provisioning)},
	{"pause-networking", pause(service.Networking)},
	{"full-log", fillLog},
}

func TestFailingClusterLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	c := start(t)
	if !*soak {
		c.round(faults[0].name, faults[0].run, &counts{})
		return
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "fault\trounds\trequests\tevents watched\tviews rebuilt\tof a silent consumer\tleases lost\tlongest wait for an outcome")
	for _, fault := range faults {
		if !regexp.MustCompile(*only).MatchString(fault.name) {
			continue
		}
		var sum counts
		for n := range *rounds {
			t.Logf("%s %s %d", time.Now().Format(time.TimeOnly), fault.name, n+1)
			c.round(fmt.Sprint(fault.name, "-", n), fault.run, &sum)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n",
			fault.name, sum.rounds, sum.requests, sum.events, sum.rebuilt, sum.silent, sum.leasesLost, sum.longestGap.Round(100*time.Millisecond))
	}
	c.backUpAndRestore()
}

// backUpAndRestore does as docs/operations.md says, and then runs a round on the restored log.
func (c *cluster) backUpAndRestore() {
	t := c.t
	file := filepath.Join(t.TempDir(), "backup")
	c.saveConfig()
	site.Run(t, "doctor", "--config", c.ConfigFile)
	site.Run(t, "backup", file, "--config", c.ConfigFile)
	before := c.gather()
	for _, r := range c.replicas {
		c.stop(r)
	}
	for _, s := range c.servers {
		s.Kill()
		require.NoError(t, os.RemoveAll(s.storeDir))
	}
	c.startServers()
	site.Run(t, "restore", file, "--config", c.ConfigFile)
	c.startReplicas()
	c.whole()
	assert.Len(t, c.gather().Events, len(before.Events))
	c.round("restored", func(*cluster, *load) {}, &counts{})
	site.Run(t, "doctor", "--config", c.ConfigFile)
}
