package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// An install does not wait for networking, so its config drive can be older than the first status.
func TestASubnetThatIsAddedBeforeNetworkingHasSeenTheInstanceDoesNotKeepItUnready(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Without: []string{service.Networking}})
	stop := s.Serve(service.Networking)
	s.Reach(s.Apply(site.Named("back", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "default", IPv4CIDR: "10.0.64.0/24"}})))
	site.Await(s.User, "default", site.In[*api.Subnet](api.PhaseReady))
	site.Await(s.User, "default", site.In[*api.SecurityGroup](api.PhaseReady))
	site.Await(s.Admin, "host-1", func(h *api.Host) bool { return h.Status.IsTrue(api.ConditionWired) })
	stop()

	s.Apply(site.Instance("web"))
	site.Await(s.User, "web", func(i *api.Instance) bool {
		return i.Status.Install != nil && i.Status.Install.State == api.InstallWritten
	})
	added := s.Apply(site.Instance("web", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "default", Primary: true}, {Subnet: "back", Tagged: true}}
	}))
	s.Serve(service.Networking)
	web := s.Reach(added).(*api.Instance)
	assert.Equal(t, web.Status.Install.Serial, web.Status.NetworkAttachments[1].AddedToInstall)
}
