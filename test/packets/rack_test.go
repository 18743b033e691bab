//go:build real && linux

package packets

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(site.Main(m))
}

// onEachSwitch runs a test on the built-in bridges and on Open vSwitch.
func onEachSwitch(t *testing.T, test func(t *testing.T, kind string)) {
	t.Parallel()
	for _, kind := range []string{"bridge", "ovs"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

// rack is a site whose hosts send packets.
type rack struct {
	*site.Site
	t      *testing.T
	cables *cabling.Rack
	// dropCachedFlows is that of the cables, or of OVN's machines if there are any.
	dropCachedFlows func()
}

func start(t *testing.T, opts dev.Options) *rack {
	t.Helper()
	opts.Packets = true
	configure := opts.Configure
	opts.Configure = func(c *config.Config) {
		// A busy machine must not restart the services in the middle of a test.
		if c.NATS.LeaseTTL = api.Duration(time.Minute); configure != nil {
			configure(c)
		}
	}
	s := site.Start(t, opts)
	cables := s.Rack.Cabling
	return &rack{Site: s, t: t, cables: cables, dropCachedFlows: func() { require.NoError(t, cables.DropCachedFlows(t.Context())) }}
}

// tenant adds a tenant beside demo.
func (r *rack) tenant(name string) *site.User {
	r.t.Helper()
	r.Admin.Reach(r.Admin.Apply(site.Named(name, &api.Tenant{})))
	return r.Admin.For(name)
}

// run runs a program in a place, to its end.
func (r *rack) run(place string, args ...string) {
	r.t.Helper()
	cmd := exec.CommandContext(r.Ctx(), args[0], args[1:]...)
	cmd.Stdout = r.t.Output()
	cmd.Stderr = cmd.Stdout
	require.NoError(r.t, r.cables.Start(place, cmd))
	require.NoError(r.t, cmd.Wait(), "%v in %s", args, place)
}

// snapshot describes the gateway and the switch, once every host is wired.
func (r *rack) snapshot() (facts []string) {
	r.t.Helper()
	site.AwaitAll(r.Admin, func(all map[string]*api.Host) bool {
		return site.Count(all, func(h *api.Host) bool { return h.Status.IsTrue(api.ConditionWired) }) == len(r.Rack.Hosts())
	})
	// The kernel gives up a listing when anything changes meanwhile, even a carrier.
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		var err error
		facts, err = r.cables.Snapshot(r.t.Context())
		require.NoError(t, err)
	}, site.Patience, poll)
	return facts
}

// build applies resources, and waits until all are ready.
func build(u *site.User, objects ...api.Object) {
	var waits []func()
	for _, o := range objects {
		outcome := u.Apply(o)
		waits = append(waits, func() { u.Reach(outcome) })
	}
	for _, wait := range waits {
		wait()
	}
}

func network(name, cidr string) *api.VirtualNetwork {
	return site.Named(name, &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: cidr}})
}

// subnet and group are in the network "net".
func subnet(name, cidr string) *api.Subnet {
	return site.Named(name, &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "net", IPv4CIDR: cidr}})
}

func group(name string, ingress ...api.Rule) *api.SecurityGroup {
	return site.Named(name, &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "net", Ingress: ingress}})
}

func tcp(port int) api.Rule { return api.Rule{Protocol: "tcp", PortFrom: port, PortTo: port} }

// basics are the subnets "front" and "back", and the group "open".
func basics(u *site.User) {
	build(u, network("net", "10.0.0.0/16"), subnet("front", "10.0.0.0/24"), subnet("back", "10.0.1.0/24"), group("open", api.Rule{Protocol: "all"}))
}

// natGateway returns the address that it gives the network "net".
func natGateway(u *site.User) string {
	build(u, site.Named("nat", &api.ExternalIP{}), site.Named("nat", &api.NATGateway{Spec: api.NATGatewaySpec{VirtualNetwork: "net", ExternalIP: "nat"}}))
	return site.Get[*api.NATGateway](u, "nat").Status.ExternalAddress
}

// on adds an attachment. The first is the primary.
func on(port, subnet, address string, groups ...string) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = append(spec.NetworkAttachments, api.NetworkAttachment{
			Interface: port, Subnet: subnet, Address: address, SecurityGroups: groups, Primary: len(spec.NetworkAttachments) == 0,
		})
	}
}

func external(spec *api.InstanceSpec) { spec.AutoExternalIP = true }

func hostOf(i *api.Instance) string { return i.Status.Host.Name }

var ready = site.In[*api.Instance](api.PhaseReady)
