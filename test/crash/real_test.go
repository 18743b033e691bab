//go:build real && linux

package crash

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3/metal3test"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovnk/ovnktest"
	"github.com/metalbus/metalbus/internal/drivers/switches/jobswitch"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func init() {
	tagFlag = " -tags real"
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var (
	onHosts    = []string{"instance", "reinstall", "reboot", "replace", "maintenance"}
	onNetworks = []string{"instance", "reinstall", "network"}
)

// Reads of real Ironic are left to the simulated one, where a life is cheaper.
var realDrivers = []driver{
	{name: "ironic", equip: equip{withIronic}, scenarios: onHosts, own: "^ironic (PUT|PATCH|DELETE)"},
	{name: "metal3", equip: equip{withMetal3}, scenarios: onHosts, own: "^metal3", sampled: []string{"instance"}},
	{name: "ovn-kubernetes", equip: equip{withOVN}, scenarios: []string{"network"}, own: "^ovn"},
	{name: "bridge", equip: equip{withLinux("bridge")}, scenarios: onNetworks, own: "^linux|^record lease"},
	{name: "ovs", equip: equip{withLinux("ovs")}, scenarios: onNetworks, own: "^linux|^ovsdb", sampled: []string{"instance"}},
	{name: "jobs-switch", equip: equip{withLinux("ovs"), withJobSwitch}, scenarios: []string{"instance"}, own: "^awx|^record jobs"},
}

func TestAFaultAtAnyStepOnRealSystemsLosesAndRepeatsNothing(t *testing.T) { strikeEach(t, realDrivers) }

func withIronic(r *rig) {
	url := os.Getenv("METALBUS_TEST_IRONIC")
	require.NotEmpty(r.t, url, "run `make test-real`")
	r.options.IronicURL = url
	r.change(func(c *config.Config) {
		c.Provisioning.PollInterval = api.Duration(500 * time.Millisecond)
		c.Health.Interval = max(c.Health.Interval, api.Duration(time.Second))
	})
	r.started = append(r.started, func() {
		site.UnenrolAtEnd(r.t, url, &site.DevProcess{ConfigFile: filepath.Join(r.Dir, install.ConfigFile)})
	})
	// Its fake agent touches no machine, so deploys and wipes are the verbs that it has accepted.
	machines := r.tally
	r.tally = func() tally {
		return tally{r.process.total("provision active", "provision rebuild"), machines().boots, r.process.total("provision deleted", "provision provide")}
	}
}

func withMetal3(r *rig) {
	cluster, boot, hosts := metal3test.New(r.t), onNetris(r), map[string]*metal3test.Host{}
	for n := range r.scenario.hosts {
		host := cluster.Enrol(fmt.Sprint("host-", n+1))
		host.OnBoot(func() { boot(host.Name, host.Interfaces[0].MAC) })
		hosts[host.Name] = host
	}
	r.bootsOfADeploy = 1
	r.change(func(c *config.Config) {
		c.Backend = site.Metal3(r.t, cluster, metal3.Accept{ImageStartsAtOnce: true, MetadataOnlyCleaning: true})
	})
	r.setHealth = func(value, host string) { hosts[host].SetHealth(value) }
	r.tally = func() (sum tally) {
		for _, host := range hosts {
			m := host.Machine()
			sum = tally{sum.deploys + m.Deploys, sum.boots + m.Boots, sum.wipes + m.Wipes}
		}
		return sum
	}
	r.listings = append(r.listings, func() (kinds []string) {
		for range cluster.Secrets() {
			kinds = append(kinds, "Secret")
		}
		return kinds
	})
}

func withOVN(r *rig) {
	cluster := ovnktest.Start(r.t)
	r.class = "both"
	r.change(func(c *config.Config) { c.NetworkManagers = append(c.NetworkManagers, site.OVN(r.t, "ovn", cluster)) })
	r.setUp = func() {
		r.Admin.Apply(site.Named(r.class, &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "linux", K8sManager: "ovn"}}))
	}
	r.listings = append(r.listings, func() (kinds []string) {
		for _, resource := range []schema.GroupVersionResource{ovnktest.Namespaces, ovnktest.Networks, ovnktest.Policies} {
			all, err := cluster.Resource(resource).List(r.Ctx(), metav1.ListOptions{LabelSelector: "metalbus.io/installation=" + cluster.Settings.Prefix})
			require.NoError(r.t, err)
			for _, o := range all.Items {
				if o.GetDeletionTimestamp() == nil {
					kinds = append(kinds, o.GetKind())
				}
			}
		}
		return kinds
	})
}

func withLinux(kind string) func(*rig) {
	return func(r *rig) {
		r.options.Packets, r.options.Switch = true, kind
		r.listings = append(r.listings, func() (kinds []string) {
			var facts []string
			// The kernel gives up a listing when anything changes meanwhile, even a carrier.
			require.EventuallyWithT(r.t, func(t *assert.CollectT) {
				var err error
				facts, err = r.Rack.Cabling.Snapshot(r.t.Context())
				require.NoError(t, err)
			}, *patience, lookAgain)
			for _, fact := range facts {
				_, what, _ := strings.Cut(fact, ": ")
				if words := strings.Fields(what); words[0] == "nft" || words[0] == "ovs" {
					kinds = append(kinds, words[0]+" "+words[1])
				} else {
					kinds = append(kinds, words[0])
				}
			}
			return kinds
		})
	}
}

// withJobSwitch has playbooks set the rack's Open vSwitch.
func withJobSwitch(r *rig) {
	startAWX(r)
	r.change(func(c *config.Config) {
		var settings linux.Settings
		require.NoError(r.t, json.Unmarshal(c.NetworkManagers[0].Settings, &settings))
		leaf := &settings.Switching.Switches[0]
		bridge, err := ovs.NewSwitch(*leaf.OVS, leaf.Isolation.VLAN)
		require.NoError(r.t, err)
		leaf.OVS, leaf.Jobs = nil, &jobswitch.Settings{Host: leaf.Name, Uplinks: leaf.OVS.Uplinks}
		c.Jobs, c.NetworkManagers[0].Driver = r.awx.Config(), site.Driver(r.t, "linux", settings)
		r.awx.Add(awxtest.Usable("metalbus-"+jobs.SetSwitchPort, setPort(bridge)))
		r.awx.Add(awxtest.Usable("metalbus-"+jobs.QuerySwitchPorts, listPorts(bridge)))
	})
}

func setPort(bridge fabric.Switch) awxtest.Play {
	return func(ctx context.Context, v awxtest.Variables) awxtest.Outcome {
		var in jobswitch.Inputs
		if err := json.Unmarshal(v.Inputs, &in); err != nil {
			return awxtest.Outcome{Error: err.Error()}
		}
		to := fabric.Access{VLAN: in.Port.VLAN, HostID: in.Port.HostID, SubnetID: in.Port.SubnetID}
		if in.Port.Isolated {
			to.VLAN = 0
		}
		if err := bridge.SetPort(context.WithoutCancel(ctx), in.Port.Name, to); err != nil {
			return awxtest.Outcome{FailedTask: "Set the port", Message: err.Error()}
		}
		return awxtest.Confirm(ctx, v)
	}
}

func listPorts(bridge fabric.Switch) awxtest.Play {
	return func(ctx context.Context, _ awxtest.Variables) awxtest.Outcome {
		found, err := bridge.Ports(ctx)
		if err != nil {
			return awxtest.Outcome{FailedTask: "Read the ports", Message: err.Error()}
		}
		var ports []jobswitch.Port
		for _, port := range found {
			ports = append(ports, jobswitch.Port{Name: port.Name, VLAN: port.VLAN, Tagged: port.Tagged, HostID: port.HostID, SubnetID: port.SubnetID})
		}
		return awxtest.Outcome{Artifacts: map[string]any{"ports": ports}}
	}
}
