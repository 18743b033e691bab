//go:build real

package metal3

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestAProvisionedHostIsAdoptedMaintainedAndCleanedOnlyAtItsDeletion(t *testing.T) {
	t.Parallel()
	r := newRack(t)
	r.host.Patch(`{"spec": {"online": true, "image": {"url": "http://127.0.0.1:9/other.qcow2", "checksum": "` + site.Image.Checksum + `", "checksumType": "sha256"}}}`)
	r.host.RivalClaim()
	backendtest.Poll(t, "for the other's system", func() bool {
		return r.host.Status().Provisioning.State == "provisioned" && r.host.Status().PoweredOn
	})
	r.serve(t, acceptImages)
	site.Await(r.Admin, "host-1", site.In[*api.Host](api.PhaseUnavailable))
	operator, before, vnet := r.Admin.For(dev.Tenant), r.host.Machine(), r.vnet()

	operator.Apply(site.Adoption("db", "host-1"))
	failed := site.Await(r.User, "db", site.In[*api.Instance](api.PhaseFailed))
	assert.Contains(t, failed.Status.Condition(api.ConditionFailed).Message, "consumerRef")
	r.Down(failed)

	r.host.Patch(`{"spec": {"consumerRef": null}}`)
	operator.Up(site.Adoption("db", "host-1"))
	r.host.Settle()
	require.Equal(t, before, r.host.Machine())
	require.Equal(t, vnet, r.vnet())

	const paused = "baremetalhost.metal3.io/paused"
	r.Admin.Reach(r.Admin.Apply(site.Maintenance("host-1", nil)))
	assert.False(t, r.host.Status().PoweredOn)
	assert.Contains(t, r.host.Object().GetAnnotations(), paused)
	r.Admin.Restore("host-1")
	db := r.Up(r.Edited("db", func(spec *api.InstanceSpec) { spec.DeletionProtection = new(false) }))
	assert.NotContains(t, r.host.Object().GetAnnotations(), paused)
	assert.Equal(t, [2]int{before.Boots + 1, before.Wipes}, [2]int{r.host.Machine().Boots, r.host.Machine().Wipes})

	r.Down(db)
	assert.Equal(t, before.Wipes+1, r.host.Machine().Wipes)
}
