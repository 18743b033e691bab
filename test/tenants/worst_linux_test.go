package tenants

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

var (
	soak        = flag.Duration("soak", 0, "how long a tenant does its worst, with the default budget, or idle tenants are watched")
	idleTenants = flag.Int("tenants", 20, "how many idle tenants to make, on a disk of 2 MiB for each")
)

// initialise makes an installation whose settings are the defaults, but for a
// rack and its images. Its store is to be on disk.
func initialise(t *testing.T, hosts int, flags ...string) (dir, disk string) {
	dir, disk = t.TempDir(), t.TempDir()
	rack, err := sim.Start(t.Context(), sim.Options{Hosts: hosts, Instant: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rack.Close()) })
	site.Run(t, append([]string{"init", "--dir", dir, "--store-dir", filepath.Join(disk, "store"), "--url", "nats://" + testport.Address(t)}, flags...)...)
	c, err := config.Load(filepath.Join(dir, install.ConfigFile))
	require.NoError(t, err)
	c.Backend, c.NetworkManagers, c.API.ImagePrefixes = rack.Backend, []config.NetworkManager{rack.Manager}, []string{site.Image.URL}
	text, err := json.Marshal(c)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, install.ConfigFile), text, 0o600))
	return dir, disk
}

func (p person) awaitServer() person {
	require.Eventually(p.t, func() bool { _, err := p.dial(); return err == nil }, site.Patience, 50*time.Millisecond)
	return p
}

// worstRequest is the n-th of a mix that takes as much as it can of everything.
func worstRequest(random *rand.Rand, n int) (kind, name string, what events.What, data string) {
	bulk := fmt.Sprintf("%08d%s", n, strings.Repeat("x", 65_000))
	annotated := `{"metadata": {"annotations": {"a": "` + bulk + `"}}, "spec": `
	// Each block of requests makes its own names, and deletes those of the one before.
	fresh, stale := fmt.Sprint("r", n/50), fmt.Sprint("r", n/50-1)
	secret := annotated + `{"data": {"k": "` + bulk + `"}}}`
	switch random.IntN(10) {
	case 0:
		return "securitygroup", "edited", events.Requested, annotated + `{"virtualNetwork": "default"}}`
	case 1:
		return "secret", fresh, events.Requested, secret
	case 2:
		return "secret", stale, events.DeletionRequested, "null"
	case 3:
		return "secret", fmt.Sprint("kept-", n), events.Requested, secret
	case 4:
		return "subnet", fresh, events.Requested, annotated + fmt.Sprintf(`{"virtualNetwork": "default", "ipv4CIDR": "10.0.%d.0/24"}}`, 64+n/50%190)
	case 5:
		return "subnet", stale, events.DeletionRequested, "null"
	case 6:
		return "instancepool", "all", events.Requested, annotated + `{"hostSets": [{"hostType": "small", "replicas": 10000}], "instance": {"template": "noop"}}}`
	case 7:
		return "instance", fmt.Sprint("all-", 1+random.IntN(10)), events.DeletionRequested, "null"
	}
	return "instance", "wrong", events.Requested, `{"spec": {"sshKeys": [` + strings.Repeat("0,", 200) + `0]}}` // the longest outcome
}

// doWorst keeps the tenant's request stream full and its largest queries running, until ctx ends.
func doWorst(ctx context.Context, conn *nats.Conn) (stored, answered int64) {
	var (
		askers  sync.WaitGroup
		answers atomic.Int64
	)
	for _, query := range []string{"replay", "replay", "list.secret", "list.instance"} {
		askers.Go(func() {
			for ctx.Err() == nil {
				if _, err := conn.RequestWithContext(ctx, "metalbus.query.worst."+query, nil); err == nil {
					answers.Add(1)
				}
			}
		})
	}
	for random := rand.New(rand.NewPCG(1, 2)); ctx.Err() == nil; stored++ {
		kind, name, what, data := worstRequest(random, int(stored))
		body := fmt.Appendf(nil, `{"specversion": "1.0", "source": "worst", "id": "%d", "type": "io.metalbus.%s.%s", "data": %s}`, stored, kind, what, data)
		for ctx.Err() == nil {
			if ack, err := conn.RequestWithContext(ctx, events.RequestSubject("worst", kind, name), body); err == nil && !strings.Contains(string(ack.Data), `"error"`) {
				break
			}
			reconcile.Sleep(ctx, 20*time.Millisecond)
		}
	}
	askers.Wait()
	return stored, answers.Load()
}

// Without -soak the budget is small, and the test ends once it is spent.
func TestTenantThatDoesItsWorstHurtsNoOther(t *testing.T) {
	t.Parallel()
	dir, disk := initialise(t, 24, "--embedded")
	server := site.SpawnOnDisk(t, disk, 1024, site.Binary(t), "serve", "--config", filepath.Join(dir, install.ConfigFile))
	operator, budget := operatorOf(t, dir).awaitServer(), " --storage 2MiB"
	if *soak > 0 {
		budget = ""
	}
	worst, other, admin := operator.issue("create worst"+budget), operator.issue("create other").user(), operator.user().For("worst")
	_, first, err := admin.Client.List(admin.Ctx(), instanceKind, client.ListOptions{})
	require.NoError(t, err)
	conn := worst.conn()
	trimmed := func() bool {
		answer, err := conn.Request("metalbus.query.worst.replay", fmt.Appendf(nil, `{"cursor": %q, "limit": 1}`, first), site.Patience)
		require.NoError(t, err)
		return strings.Contains(string(answer.Data), string(events.CodeCursorExpired))
	}

	ctx, stop := context.WithTimeout(t.Context(), *soak+site.Patience)
	var flood sync.WaitGroup
	flood.Go(func() {
		stored, answered := doWorst(ctx, conn)
		t.Logf("the worst tenant had %d requests stored and %d queries answered", stored, answered)
	})
	defer flood.Wait()
	defer stop()

	took := map[string][]time.Duration{}
	timed := func(what string, do func()) {
		began := time.Now()
		do()
		took[what] = append(took[what], time.Since(began))
	}
	mostDisk, reported := 0.0, time.Now()
	for n, began := 0, time.Now(); n < 2 || time.Since(began) < *soak || !trimmed(); n++ {
		require.NoError(t, ctx.Err(), "the worst tenant's history was never purged")
		instance, text := site.Instance(fmt.Sprint("web-", n)), secret(fmt.Sprint("s", n), "k", "v")
		timed("a request", func() { other.Apply(text) })
		timed("an instance to ready", func() { other.Up(instance) })
		timed("a list", func() {
			items, _, err := other.Client.List(other.Ctx(), instanceKind, client.ListOptions{})
			require.NoError(t, err)
			require.Len(t, items, 1)
		})
		timed("a deletion to its end", func() { other.Down(instance); other.Down(text) })
		timed("the operator's request in the worst tenant", func() {
			_, err := admin.Client.ApplyJSON(admin.Ctx(), api.KindOf(&api.Subnet{}), "default", fmt.Appendf(nil, `{"metadata": {"labels": {"n": "%d"}}}`, n))
			require.NoError(t, err)
		})
		reconcile.Sleep(ctx, *soak/90) // the other tenant stays within its own 100 wipes a day
		if mostDisk = max(mostDisk, server.UsedMebibytes(t)); time.Since(reported) > time.Minute {
			reported = time.Now()
			t.Logf("after %s: %.0f MiB of disk, %.0f MiB resident", time.Since(began).Round(time.Second), server.UsedMebibytes(t), server.Mebibytes(t, "VmRSS"))
		}
	}
	for what, times := range took {
		slices.Sort(times)
		t.Logf("%s: %d times, median %s, longest %s", what, len(times), times[len(times)/2].Round(time.Millisecond), slices.Max(times).Round(time.Millisecond))
	}
	mostMemory := server.Mebibytes(t, "VmHWM")
	t.Logf("at most %.0f MiB of disk and %.0f MiB resident, and %s of processor", mostDisk, mostMemory, server.Processor(t))
	assert.Less(t, mostDisk, 512.0)
	assert.Less(t, mostMemory, 1024.0)
	instances, _, err := admin.Client.List(admin.Ctx(), instanceKind, client.ListOptions{})
	require.NoError(t, err)
	assert.LessOrEqual(t, len(instances), 10)
}

// The server is an outside one, since that reserves what streams may hold.
func TestIdleTenantsFitOnASmallDisk(t *testing.T) {
	t.Parallel()
	dir, disk := initialise(t, 1)
	store := site.SpawnOnDisk(t, disk, 2**idleTenants, site.NATSServer(t), "-c", filepath.Join(dir, install.ServerFile))
	services := site.Spawn(t, site.Binary(t), "serve", "--config", filepath.Join(dir, install.ConfigFile))
	operator, began := operatorOf(t, dir).awaitServer(), time.Now()
	admin := operator.user()
	const together = 20
	for n := 0; n < *idleTenants; n += together {
		var asked []events.Outcome
		for m := n; m < min(n+together, *idleTenants); m++ {
			asked = append(asked, admin.Apply(site.Named(fmt.Sprint("t", m), &api.Tenant{})))
		}
		for _, outcome := range asked {
			admin.Reach(outcome)
		}
	}
	t.Logf("%d tenants in %s: %.0f MiB of disk; resident are %.0f MiB of NATS and %.0f MiB of the services",
		*idleTenants, time.Since(began).Round(time.Second), store.UsedMebibytes(t), store.Mebibytes(t, "VmRSS"), services.Mebibytes(t, "VmRSS"))
	if *soak > 0 {
		nats, own := store.Processor(t), services.Processor(t)
		reconcile.Sleep(t.Context(), *soak)
		t.Logf("idle for %s, NATS used %s of processor and the services %s", *soak, store.Processor(t)-nats, services.Processor(t)-own)
	}
	last := operator.issue(fmt.Sprint("credentials t", *idleTenants-1)).user()
	services.End(syscall.SIGTERM)
	began = time.Now()
	site.Spawn(t, site.Binary(t), "serve", "--config", filepath.Join(dir, install.ConfigFile))
	last.Up(site.Instance("web"))
	t.Logf("an instance was ready %s after a restart of the services", time.Since(began).Round(time.Second))
	admin.Down(site.Named("t0", &api.Tenant{}))
}
