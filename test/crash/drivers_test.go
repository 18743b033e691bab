package crash

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/flat"
	"github.com/metalbus/metalbus/internal/drivers/networks/jobnet/simplays"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// driver is a row of the table of drivers.
type driver struct {
	name  string
	equip []func(*rig)
	// scenarios are those that reach it.
	scenarios []string
	// own matches the sorts of effect that are struck. The first row has those
	// that all rows share.
	own string
	// sampled are the scenarios that get a few strikes without -soak.
	sampled []string
}

var everyScenario = []string{"instance", "reinstall", "power", "rescue", "attachments", "mistype", "erase", "reboot", "replace", "enrolment", "adoption", "maintenance", "hand-back", "pool", "network", "ipv6"}

var drivers = []driver{
	{name: "simulated", scenarios: everyScenario, own: ".", sampled: everyScenario},
	{name: "capacity", scenarios: []string{"small-race", "rollout", "reservation"}, own: ".", sampled: []string{"small-race", "rollout", "reservation"}},
	{name: "large", scenarios: []string{"race"}, own: "^log host"}, // its first writes to hosts are the winner's claims
	{name: "flat", equip: equip{withFlat}, scenarios: []string{"instance", "reinstall"}, own: "^flat|^log host", sampled: []string{"reinstall"}},
	{name: "netris", equip: equip{withNetris}, scenarios: []string{"instance", "reinstall", "network"}, own: "^netris", sampled: []string{"instance"}},
	{name: "jobs", equip: equip{withJobs}, scenarios: []string{"instance", "reinstall", "network"}, own: "^awx|^record jobs", sampled: []string{"instance"}},
}

type equip = []func(*rig)

// equipment is what stands behind a rig's drivers. A driver's row changes the
// simulated rack's where it differs.
type equipment struct {
	options dev.Options
	changes []func(*config.Config)
	// started run once the site has, before its services.
	started []func()
	// setUp runs once they have.
	setUp func()

	tally     func() tally
	setHealth func(value, host string)
	// serveDHCP gives leases to the hosts that run, where the rack does not.
	serveDHCP func()
	// listings give the kind of each object that Metalbus has built.
	listings []func() []string
	awx      *awxtest.Server

	template, class string
	// bootsOfADeploy is 1 for a back end that starts the image at once.
	bootsOfADeploy            int
	noExternal, siteAddresses bool
}

func (r *rig) simulated() equipment {
	return equipment{
		tally: func() (sum tally) {
			for _, m := range r.Rack.Machines() {
				sum = tally{sum.deploys + m.Deploys, sum.boots + m.Boots, sum.wipes + m.Wipes}
			}
			return sum
		},
		setHealth: func(value, host string) { require.NoError(r.t, r.Rack.SetHealth(value, host)) },
		serveDHCP: func() {},
		setUp:     func() {},
		listings: []func() []string{func() (kinds []string) {
			for _, found := range r.Rack.Audit() {
				kinds = append(kinds, found.Kind)
			}
			return kinds
		}},
	}
}

func (e *equipment) change(change func(*config.Config)) { e.changes = append(e.changes, change) }

func (e *equipment) built() map[string]int {
	var kinds []string
	for _, listing := range e.listings {
		kinds = append(kinds, listing()...)
	}
	return count(kinds)
}

// launched leaves out queries, which change nothing.
func (e *equipment) launched() map[string]int {
	var templates []string
	if e.awx != nil {
		for _, job := range e.awx.Jobs("") {
			if !strings.Contains(job.Template, "query") {
				templates = append(templates, job.Template)
			}
		}
	}
	return count(templates)
}

func withFlat(r *rig) {
	file, written := filepath.Join(r.t.TempDir(), "dnsmasq.leases"), ""
	require.NoError(r.t, os.WriteFile(file, nil, 0o600))
	r.noExternal = true
	r.change(func(c *config.Config) {
		c.NetworkManagers[0].Driver = site.Driver(r.t, "flat", flat.Settings{LeaseFile: file})
	})
	// Each boot renews the lease, which outlasts the host's instance.
	expiry := time.Now().AddDate(1, 0, 0).Unix()
	r.serveDHCP = func() {
		m := r.Rack.Machines()[0]
		if line := fmt.Sprintf("%d %s 10.0.0.77 web *\n", expiry+int64(m.Boots), m.Ports[0].MAC); m.Boots > 0 && line != written {
			written = line
			require.NoError(r.t, renameio.WriteFile(file, []byte(line), 0o600))
		}
	}
}

// onNetris returns what a host does when it boots.
func onNetris(r *rig) (boot func(host, mac string)) {
	netris := netristest.Start(r.t, r.scenario.hosts)
	r.siteAddresses = true
	r.change(func(c *config.Config) { c.NetworkManagers[0] = netris.Manager(c.NetworkManagers[0].Name) })
	r.listings = append(r.listings, func() (kinds []string) {
		for _, object := range netris.Objects() {
			kinds = append(kinds, strings.Fields(object)[0])
		}
		for _, host := range r.Rack.Hosts() {
			if vnet := netris.VNetOf(host, "eth0"); vnet != "" && vnet != netristest.ProvisioningVNet {
				kinds = append(kinds, "tenant's port")
			}
		}
		return kinds
	})
	// Netris serves no DHCP on the provisioning V-Net.
	return func(host, mac string) { _, _ = netris.Lease(host, "eth0", mac) }
}

func withNetris(r *rig) {
	boot := onNetris(r)
	r.serveDHCP = func() {
		for _, m := range r.Rack.Machines() {
			if m.Running == hardware.System {
				boot(m.Name, m.Ports[0].MAC)
			}
		}
	}
}

func startAWX(r *rig) {
	r.awx = awxtest.Start(r.t, "/api/v2/")
	// A launch that is in doubt is waited for as long as this.
	r.awx.Settings.Timeout = api.Duration(5 * time.Second)
}

func withJobs(r *rig) {
	startAWX(r)
	r.template = "raid"
	r.change(func(c *config.Config) { site.UseJobs(c, r.awx) })
	r.started = append(r.started, func() { simplays.Install(r.t, r.awx, r.Rack.URL) })
}
