package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func onDrive(serial string) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) { spec.RootDevice = &api.RootDevice{Serial: serial} }
}

func TestTheRootDiskIsTheInstancesOrTheHostsOrTheTypesAndStaysSo(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	drive := func() string { return s.Rack.Machines()[0].Disk.Drive }
	a, b := hardware.Drives[0], hardware.Drives[1]

	s.Admin.Reach(s.Admin.Apply(site.Named("small", &api.HostType{Spec: api.HostTypeSpec{RootDevice: &api.RootDevice{Serial: b}}})))
	s.Up(site.Instance("first"))
	require.Equal(t, b, drive())
	s.Admin.Apply(site.Named("host-1", &api.Host{Spec: api.HostSpec{RootDevice: &api.RootDevice{Serial: a}}}))
	first := s.Up(site.Instance("first", reinstall(1, "next")))
	require.Equal(t, b, drive(), "a later edit must not move a reinstall")
	s.Down(first)

	second := s.Up(site.Instance("second", onDrive(b)))
	require.Equal(t, b, drive())
	s.Down(second)
	s.Up(site.Instance("third"))
	require.Equal(t, a, drive(), "a tenant's choice must not outlast it")
}

func TestATypeThatIsNoDNSLabelHasAHostTypeToo(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	const hostType = "Baremetal.small"
	s.Admin.Apply(site.Named("host-1", &api.Host{Spec: api.HostSpec{HostType: hostType}}))
	site.Await(s.Admin, "host-1", func(h *api.Host) bool { return h.Status.HostType == hostType })
	root := &api.RootDevice{Serial: hardware.Drives[1]}
	s.Admin.Reach(s.Admin.Apply(site.Named("baremetal-small", &api.HostType{Spec: api.HostTypeSpec{RootDevice: root}})))

	up := s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.HostType = hostType }))
	assert.Equal(t, root, up.Status.Install.RootDevice)
	slip := s.Apply(site.Instance("slip", func(spec *api.InstanceSpec) { spec.HostType = "baremetal-small" }))
	require.Len(t, slip.Warnings, 1)
	assert.Contains(t, slip.Warnings[0].Message, "there are: "+hostType)
}

func TestATenantsChoiceOfDiskCostsNoHost(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	s.Apply(site.Instance("web", onDrive("absent")))
	failed := site.Await(s.User, "web", site.In[*api.Instance](api.PhaseFailed))
	assert.Contains(t, failed.Status.Condition(api.ConditionFailed).Message, "none of the host's disks matches")
	assert.Equal(t, [2]int{0, 0}, totals(s))

	require.NoError(t, s.Rack.Fail("host-1", hardware.FailDeploy))
	up := s.Up(site.Instance("web", onDrive(hardware.Drives[1])))
	require.Equal(t, "host-2", up.Status.Host.Name)
	assert.Nil(t, site.Get[*api.Host](s.Admin, "host-1").Status.Quarantine)
}
