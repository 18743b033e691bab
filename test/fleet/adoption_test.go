package fleet

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func withImage(spec *api.InstanceSpec) { spec.Image = new(site.Image) }
func reinstall(spec *api.InstanceSpec) { spec.ReinstallTrigger++ }

func TestAnAdoptedServerIsUntouchedUntilItsTenantAsks(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Occupy("host-1")
	journal := s.Rack.Journal()
	refused(t, s.User, site.Adoption("db", "host-1"), "only the operator")
	operate(t, s.Dir, "host", "adopt", "host-1", "--tenant", dev.Tenant, "--name", "db", "--address", "192.0.2.17", "--wait")
	db := site.Await(s.User, "db", func(i *api.Instance) bool { return ready(i) && i.Status.PrimaryAddress == "192.0.2.17" })
	assert.Equal(t, "small", db.Spec.HostType)
	assert.Equal(t, 1, times(s.User, db, events.Adopted))
	_, err := s.Client.Delete(s.Ctx(), api.KindOf(db), "db", events.DeletionRequest{})
	assert.ErrorContains(t, err, "protected")
	assert.Contains(t, string(s.Ironic(http.MethodGet, "nodes/host-1?fields=protected", "")), `"protected":true`, "against its former user")
	refused(t, s.User, s.Edited("db", protect(false), reinstall), "spec.image: is required")
	refused(t, s.User, s.Edited("db", replaceable), "spec.image: is required")

	// The tenant's own manifest, which knows nothing of the adoption.
	assert.NotNil(t, s.Up(site.Instance("db")).Spec.Adopt)
	require.Equal(t, journal, s.Rack.Journal())

	s.Up(s.Edited("db", func(spec *api.InstanceSpec) { spec.RestartTrigger++ }))
	assert.True(t, s.Rack.Journal()[len(journal)].Graceful)
	assert.Equal(t, [3]int{0, 2, 0}, counts(s, "host-1"))
	assert.Nil(t, s.Rack.Machines()[0].Handover, "no port was set")

	// Nobody knows which of its two disks has the system.
	s.Apply(s.Edited("db", protect(false), reinstall))
	site.Await(s.User, "db", site.Says[*api.Instance](api.ConditionReinstalled, "DeployFailed"))
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/properties/root_device", "value": {"serial": "SIM-A"}}]`)
	db = s.Up(s.Edited("db", reinstall))
	assert.Equal(t, db.Status.NetworkAttachments[0].ReservedAddress, db.Status.PrimaryAddress)
	assert.Equal(t, [3]int{1, 3, 0}, counts(s, "host-1"))

	s.Down(db)
	assert.Equal(t, 1, s.Show("host-1").Wipes)
	s.Up(site.Instance("next"))
}

func TestAnAdoptedServerJoinsASubnetWithItsAddressAndNoReboot(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Occupy("host-1")
	s.Admin.For(dev.Tenant).Up(site.Adoption("db", "host-1"))
	refused(t, s.User, s.Edited("db", func(spec *api.InstanceSpec) { spec.Adopt.Attach = true }), "only the operator")
	operate(t, s.Dir, "host", "adopt", "host-1", "--tenant", dev.Tenant, "--name", "db", "--subnet", "default", "--address", "10.0.0.77", "--wait")
	assert.Equal(t, "10.0.0.77", site.Get[*api.Instance](s.User, "db").Status.PrimaryAddress)
	assert.Equal(t, "10.0.0.77", s.Rack.Machines()[0].Ports[0].Address.String())
	assert.Equal(t, [3]int{0, 1, 0}, counts(s, "host-1"))
	refused(t, s.User, site.Instance("db"), "spec.networkAttachments: is required")

	// The command can be repeated, but does not undo what the tenant has added since.
	again := []string{"host", "adopt", "host-1", "--tenant", dev.Tenant, "--name", "db", "--subnet", "default", "--address", "10.0.0.77"}
	operate(t, s.Dir, again...)
	subnet(s, "storage", 1)
	s.Up(s.Edited("db", func(spec *api.InstanceSpec) { spec.NetworkAttachments = append(spec.NetworkAttachments, tagged) }))
	output, err := site.Command(t, site.Binary(t), append(again, "--context", operatorFile(s.Dir))...).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "it is attached already")

	s.Down(s.Up(s.Edited("db", protect(false))))
	assert.Equal(t, [3]int{0, 1, 1}, counts(s, "host-1"))
}

func TestAnAdoptionThatFailsOrIsAbandonedLeavesTheServerAsItIs(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2, Without: []string{service.Provisioning}})
	stop, operator := s.Serve(service.Provisioning), s.Admin.For(dev.Tenant)
	s.Occupy("host-1")
	site.Await(s.Admin, "host-2", func(h *api.Host) bool { return h.Status.IsTrue(api.ConditionWired) })
	journal, node := s.Rack.Journal(), "nodes/host-1?fields=instance_uuid,protected,provision_state"
	before := s.Ironic(http.MethodGet, node, "")
	refused(t, operator, site.Adoption("db", "host-2"), "nothing to adopt")
	refused(t, operator, site.Adoption("db", "host-1", protect(false)), "stays on")

	operator.Apply(site.Adoption("db", "host-1", halted))
	failed := site.Await(s.User, "db", site.In[*api.Instance](api.PhaseFailed))
	assert.Contains(t, failed.Status.Condition(api.ConditionFailed).Message, "would shut it down")
	s.Down(failed)

	stop()
	operator.Apply(site.Adoption("db", "host-1"))
	deletion := s.Delete(failed)
	s.Serve(service.Provisioning)
	s.Reach(deletion)
	hostIn(s.Admin, "host-1", api.PhaseUnavailable)
	assert.Equal(t, journal, s.Rack.Journal())
	assert.JSONEq(t, string(before), string(s.Ironic(http.MethodGet, node, "")))
}

func TestAnOrphanIsAdoptedBackOnlyByItsOwnTenant(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Occupy("host-1")
	// What a lost store leaves of an instance that was reinstalled twice.
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "remove", "path": "/instance_uuid"}]`)
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/instance_uuid", "value": "11111111-1111-4111-8111-111111111111"},
		{"op": "add", "path": "/properties/root_device", "value": {"serial": "SIM-A"}}, {"op": "add", "path": "/extra/metalbus", "value":
		{"tenant": "demo", "name": "db", "uid": "11111111-1111-4111-8111-111111111111", "deploy": {"number": 3, "from": "active", "done": true}}}]`)
	assert.Equal(t, "Orphaned", hostIn(s.Admin, "host-1", api.PhaseQuarantined).Status.Quarantine.Reason)
	journal := s.Rack.Journal()

	s.Admin.Reach(s.Admin.Apply(site.Named("other", &api.Tenant{})))
	s.Admin.For("other").Apply(site.Adoption("db", "host-1"))
	failed := site.Await(s.Admin.For("other"), "db", site.In[*api.Instance](api.PhaseFailed))
	assert.Contains(t, failed.Status.Condition(api.ConditionFailed).Message, "another tenant's system")
	hostIn(s.Admin, "host-1", api.PhaseQuarantined)

	s.Admin.For(dev.Tenant).Up(site.Adoption("db", "host-1"))
	assert.Nil(t, hostIn(s.Admin, "host-1", api.PhaseClaimed).Status.Quarantine)
	require.Equal(t, journal, s.Rack.Journal())
	s.Up(s.Edited("db", protect(false), withImage, reinstall))
	assert.Equal(t, [3]int{1, 2, 0}, counts(s, "host-1"))
}

func TestAServerThatIsNewToIronicIsAdoptedAsItRunsAndInspectedOnceItIsFree(t *testing.T) {
	s := withSpares(t, 1)
	require.NoError(t, s.Rack.PressPower("host-2"))
	s.Enrol("host-2", func(spec *api.HostSpec) { spec.Enrol = api.EnrolAdopt })
	before, operator := journalOf(s, "host-2"), s.Admin.For(dev.Tenant)

	// After a failure it awaits adoption as before.
	operator.Apply(site.Adoption("db", "host-2", halted))
	s.Down(site.Await(s.User, "db", site.In[*api.Instance](api.PhaseFailed)))
	assert.Equal(t, api.StageToAdopt, site.Get[*api.Host](s.Admin, "host-2").Status.Stage)

	operator.Up(site.Adoption("db", "host-2"))
	site.Await(s.Admin, "host-2", func(h *api.Host) bool { return h.Status.Stage == "" })
	require.Equal(t, before, journalOf(s, "host-2"))

	s.Down(s.Up(s.Edited("db", protect(false))))
	free := site.Await(s.Admin, "host-2", offered)
	assert.Positive(t, free.Status.Inspection.Serial)
	assert.Positive(t, s.Show("host-2").Wipes)
}

func TestOnlyTheOperatorChoosesASubnetsVLAN(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	old := site.Named("old", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "default", IPv4CIDR: "10.0.64.0/24", VLAN: 120}})
	refused(t, s.User, old, "only the operator")
	s.Admin.For(dev.Tenant).Apply(old)
	site.Await(s.User, "old", site.In[*api.Subnet](api.PhaseReady))
	assert.True(t, s.Rack.Segments()[120])
	s.Down(old)
}
