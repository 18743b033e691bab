//go:build real

// Package metal3 tests whole installations on Metal3 and Netris: a real
// Kubernetes API server, with stand-ins for both controllers.
package metal3

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3/metal3test"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

// rack is a site with one host.
type rack struct {
	*site.Site
	cluster *metal3test.Cluster
	netris  *netristest.Controller
	host    *metal3test.Host

	mu sync.Mutex
	// boots has the V-Net that the host was on at each start.
	boots []string
}

func start(t *testing.T, accept metal3.Accept, without ...string) *rack {
	r := newRack(t)
	r.serve(t, accept, without...)
	return r
}

func newRack(t *testing.T, interfaces ...api.Interface) *rack {
	r := &rack{cluster: metal3test.New(t), netris: netristest.Start(t, 1)}
	r.host = r.cluster.Enrol("host-1", interfaces...)
	r.host.OnBoot(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.boots = append(r.boots, r.vnet())
		// Netris serves no DHCP on the provisioning V-Net.
		_, _ = r.netris.Lease("host-1", "eth0", r.host.Interfaces[0].MAC)
	})
	return r
}

func (r *rack) serve(t *testing.T, accept metal3.Accept, without ...string) {
	r.Site = site.Start(t, dev.Options{Hosts: 1, Without: without, Configure: func(c *config.Config) {
		c.Backend = site.Metal3(t, r.cluster, accept)
		c.NetworkManagers = []config.NetworkManager{r.netris.Manager(c.NetworkManagers[0].Name)}
		c.NATS.LeaseTTL = api.Duration(3 * time.Second)
		c.Provisioning.InventoryInterval = api.Duration(200 * time.Millisecond)
	}})
}

func (r *rack) vnet() string { return r.netris.VNetOf("host-1", "eth0") }

// unsigned is the host's record without the log's signature, which a free host keeps.
func (r *rack) unsigned() map[string]any {
	record := r.host.Record()
	annotations := record["annotations"].(map[string]string)
	if delete(annotations, "metalbus.io/signature"); len(annotations) == 0 {
		delete(record, "annotations")
	}
	return record
}

// newBoots returns those since it was last called.
func (r *rack) newBoots() (boots []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	boots, r.boots = r.boots, nil
	return boots
}

func (r *rack) awaitState(t *testing.T, state string) {
	backendtest.Poll(t, "for the host to be "+state, func() bool { return r.host.Status().Provisioning.State == state })
}

func in(state string) func(metal3test.Status) bool {
	return func(s metal3test.Status) bool { return s.Provisioning.State == state }
}

func TestAWholeLifeOnMetal3AndNetrisSurvivesSIGKILL(t *testing.T) {
	t.Parallel()
	const provisioning = netristest.ProvisioningVNet
	binary := site.Binary(t)
	r := start(t, metal3.Accept{ImageStartsAtOnce: true, MetadataOnlyCleaning: true}, service.Provisioning, service.Networking)
	serve := func() *site.Process {
		return site.Spawn(t, binary, "serve", service.Provisioning, service.Networking, "--config", filepath.Join(r.Dir, "metalbus.yaml"))
	}
	services := serve()
	subnet := site.Await(r.User, "default", site.In[*api.Subnet](api.PhaseReady))
	tenants, untouched := "metalbus-"+subnet.Metadata.UID, r.unsigned()

	// Metal3 writes the image, and starts it, while the services are dead.
	r.host.Freeze(in("provisioning"))
	web := site.Instance("web-1", func(s *api.InstanceSpec) { s.UserData, s.AutoExternalIP = "#cloud-config\n", true })
	asked := r.Apply(web)
	r.awaitState(t, "provisioning")
	services.Kill()
	r.host.OnPowerOff(func() { assert.Equal(t, provisioning, r.vnet(), "the host was moved while it ran") })
	r.host.Freeze(nil)
	services = serve()
	up := r.Reach(asked).(*api.Instance)
	r.host.OnPowerOff(nil)
	require.Equal(t, []string{provisioning, tenants}, r.newBoots())
	require.Equal(t, r.host.ID(), up.Status.Host.ExternalID)
	require.Equal(t, web.Spec.UserData, r.host.Machine().Drive["userData"])
	leased, err := r.netris.Lease("host-1", "eth0", r.host.Interfaces[0].MAC)
	require.NoError(t, err)
	require.Equal(t, leased.String(), up.Status.PrimaryAddress)
	require.NotEmpty(t, up.Status.ExternalAddress)
	require.NotEmpty(t, r.netris.Translations())

	r.host.Freeze(in("provisioned"))
	web.Spec.RestartTrigger = 1
	asked = r.Apply(web)
	backendtest.Poll(t, "for the shutdown", func() bool { return r.host.Record()["spec"].(map[string]any)["online"] == false })
	r.host.Freeze(nil)
	r.Reach(asked)
	require.Equal(t, []string{tenants}, r.newBoots())

	web.Spec.ReinstallTrigger = 1
	require.Equal(t, up.Status.PrimaryAddress, r.Up(web).Status.PrimaryAddress)
	require.Equal(t, []string{provisioning, tenants}, r.newBoots())
	deploys, wipes := r.host.Counts()
	require.Equal(t, [2]int{2, 0}, [2]int{deploys, wipes})
	require.Zero(t, r.host.Machine().Cuts)

	r.host.SetHealth("Critical")
	site.Await(r.User, "web-1", site.Says[*api.Instance](api.ConditionHealthy, "CriticalError"))

	r.host.Freeze(in("deprovisioning"))
	asked = r.Delete(web)
	r.awaitState(t, "deprovisioning")
	require.Equal(t, provisioning, r.vnet())
	services.Kill()
	r.host.Freeze(nil)
	serve()
	r.Reach(asked)
	site.Await(r.Admin, "host-1", site.In[*api.Host](api.PhaseAvailable))
	deploys, wipes = r.host.Counts()
	require.Equal(t, [2]int{2, 1}, [2]int{deploys, wipes})
	require.Empty(t, r.newBoots())
	require.Equal(t, untouched, r.unsigned())
	require.Empty(t, r.netris.Translations())
}

func TestAnInstanceThatLacksConsentSaysWhichAndTakesNoHost(t *testing.T) {
	t.Parallel()
	r := start(t, metal3.Accept{MetadataOnlyCleaning: true, NoCleaningAfterNoop: true})
	untouched := r.unsigned()
	r.Apply(site.Instance("imaged"))
	waiting := site.Await(r.User, "imaged", site.Says[*api.Instance](api.ConditionReady, "ConsentMissing"))
	require.Contains(t, waiting.Status.Condition(api.ConditionReady).Message, "backend.settings.accept.imageStartsAtOnce")
	require.Equal(t, untouched, r.unsigned())

	// The older request does not stand in the way of one that may have the host.
	r.Down(r.Up(site.Instance("bare", func(s *api.InstanceSpec) { s.Template, s.Image = api.TemplateNoop, nil })))
	m := r.host.Machine()
	require.Equal(t, metal3test.Machine{Boots: 1, Cuts: m.Cuts}, m)
	require.NotEqual(t, netristest.ProvisioningVNet, r.newBoots()[0])
	require.Equal(t, untouched, r.unsigned())
}
