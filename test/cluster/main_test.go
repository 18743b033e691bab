// Package cluster runs Metalbus on three real NATS servers, with two replicas of
// each service, and breaks things under load. -soak runs every fault.
package cluster

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

var (
	soak     = flag.Bool("soak", false, "run every fault, then doctor, backup and restore, and print the counts")
	clusters = flag.Int("clusters", 3, "with -soak, how many clusters run at once: most of a round is waiting")
	rounds   = flag.Int("rounds", 1, "with -soak, how often each cluster meets each fault")
	only     = flag.String("faults", "", "with -soak, a regular expression that picks faults")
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
	if !*soak {
		start(t).round(faults[0].name, faults[0].run)
		return
	}
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		sums    = make([]counts, len(faults))
	)
	for n := range *clusters {
		running.Go(func() {
			t.Run(fmt.Sprint("cluster-", n), func(t *testing.T) {
				c := start(t)
				for round := range *rounds * len(faults) {
					// Each cluster begins with another fault.
					at := (round + n*len(faults) / *clusters) % len(faults)
					if fault := faults[at]; regexp.MustCompile(*only).MatchString(fault.name) {
						t.Log(time.Now().Format(time.TimeOnly), fault.name)
						found := c.round(fmt.Sprint(fault.name, "-", round), fault.run)
						mu.Lock()
						sums[at].add(found)
						mu.Unlock()
					}
					if n == 0 && round == 0 {
						c.backUpAndRestore()
					}
				}
			})
		})
	}
	running.Wait()

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "fault\trounds\trequests\tevents watched\tviews rebuilt\tfor a silent consumer\tleases lost\tlongest without an outcome")
	for at, sum := range sums {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n",
			faults[at].name, sum.rounds, sum.requests, sum.events, sum.rebuilt, sum.silent, sum.leasesLost, sum.longestGap.Round(100*time.Millisecond))
	}
	require.NoError(t, table.Flush())
}

// backUpAndRestore does as docs/operations.md says, and then runs a round on the restored log.
func (c *cluster) backUpAndRestore() {
	t := c.t
	file := filepath.Join(t.TempDir(), "backup")
	site.Run(t, "doctor", "--config", c.ConfigFile)
	before := c.gather()

	// A backup that is begun during an election fails, or is whole.
	c.leader().Kill()
	c.eventually("a backup is made", func() bool {
		return site.Command(t, site.Binary(t), "backup", file, "--config", c.ConfigFile).Run() == nil
	})
	c.eventually("doctor misses the server", func() bool { return strings.Contains(c.doctor(), "2 of its 3 servers answer") })
	for _, r := range c.replicas {
		c.stop(r)
	}
	for _, s := range c.servers {
		s.Kill()
		require.NoError(t, os.RemoveAll(s.storeDir))
	}
	c.startServers()
	c.eventually("the empty cluster has formed", func() bool { return strings.Contains(c.doctor(), "holds no installation") })
	site.Run(t, "restore", file, "--config", c.ConfigFile)
	c.startReplicas()
	c.whole()
	assert.Len(t, c.gather().Events, len(before.Events))
	// The empty servers refused the tenant's connection, which has given up.
	c.user = site.Login(t, c.as)
	again, err := c.user.Client.Apply(c.user.Ctx(), site.Instance(bystander), client.WithID(bystander))
	require.NoError(t, err)
	assert.Equal(t, events.ResultCreated, again.Result, "a repeat gets the first outcome")
	c.round("restored", func(*cluster, *load) {})
	// A standby that took over after the backup has signed a host anew.
	if strings.Contains(c.doctor(), "store accept Restored") {
		site.Run(t, "store", "accept", "Restored", "--context", filepath.Join(filepath.Dir(c.ConfigFile), "operator.json"))
	}
	site.Run(t, "doctor", "--config", c.ConfigFile)
}

// doctor returns the findings.
func (c *cluster) doctor() string {
	output, _ := site.Command(c.t, site.Binary(c.t), "doctor", "--config", c.ConfigFile).CombinedOutput() // a finding fails it
	return string(output)
}
