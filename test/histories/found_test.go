package histories

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// What histories have met by chance is brought about on purpose here.

func TestDeployThatLosesItsSubnetOrSecretSaysSoAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	// Without networking, nothing has claimed the subnet when the deploy begins.
	s := site.Start(t, dev.Options{Hosts: 3, Without: []string{service.Networking}, Configure: func(c *config.Config) { c.Provisioning.MaxDeploys = 1 }})
	network, subnet := site.Named(back, backNetwork()[0]), site.Named(back, backNetwork()[1])
	secret := func(key string) api.Object {
		return site.Named("drive", &api.Secret{Spec: api.SecretSpec{Data: map[string]string{key: "#cloud-config"}}})
	}
	s.Apply(network, subnet, secret("key"))
	interrupt := func(host, name, reason string, change func(*api.InstanceSpec), take func()) {
		reached, release := s.Rack.Hold(host, ironicapi.MidDeploy)
		s.Apply(site.Instance(name, change))
		select {
		case <-reached:
		case <-s.Ctx().Done():
			require.FailNow(t, "the deploy does not begin", name)
		}
		take()
		release()
		site.Await(s.User, name, site.Says[*api.Instance](api.ConditionReady, reason))
	}
	interrupt("host-1", "a", "AwaitingAddresses",
		func(spec *api.InstanceSpec) { spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: back}} }, func() { s.Down(subnet) })
	interrupt("host-2", "b", "SecretMissing",
		func(spec *api.InstanceSpec) { spec.UserDataSecret = &api.SecretKeyRef{Name: "drive", Key: "key"} }, func() { s.Apply(secret("other")) })

	s.Serve(service.Networking)
	s.Up(site.Instance("c"))
	s.Apply(subnet, secret("key"))
	site.AwaitAll(s.User, func(all map[string]*api.Instance) bool {
		return site.Count(all, site.In[*api.Instance](api.PhaseReady)) == 3
	})
	assert.Equal(t, []int{1, 1}, []int{s.Show("host-1").Deploys, s.Show("host-2").Deploys})
}
