package jobs

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestTemplateRunsNoJobOnAHostInMaintenanceOrOfAnother(t *testing.T) {
	s, awx, _ := start(t)
	s.Serve(launchers...)
	spoil(awx, "raid", "Build the array")
	web := site.Instance("web", withRAID("1"))
	s.Apply(web)
	site.Await(s.User, "web", shows[*api.Instance]("raid Failed"))

	s.Ironic(http.MethodPut, "nodes/host-1/maintenance", `{"reason": "disk"}`)
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionTemplateApplied, "Maintenance"))
	launched := len(awx.Jobs("raid"))
	deletion := s.Delete(web)
	site.Await(s.User, "web", func(i *api.Instance) bool {
		return i.Status.Condition(api.ConditionReady).Message == "cannot undo the template: the operator has the host in maintenance"
	})

	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "remove", "path": "/instance_uuid"}]`)
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/instance_uuid", "value": "00000000-0000-4000-8000-000000000001"}]`)
	s.Ironic(http.MethodDelete, "nodes/host-1/maintenance", "")
	s.Reach(deletion)
	assert.Len(t, awx.Jobs("raid"), launched)
	assert.Empty(t, awx.Jobs("unraid"))
	assert.Zero(t, s.Show("host-1").Wipes)
}

func TestTemplateJobFindsTheHostOff(t *testing.T) {
	s, awx, _ := start(t)
	s.Unchecked = true // the host runs on the provisioning network, as after Metal3's deploy
	s.Ironic(http.MethodPut, "nodes/host-1/states/power", `{"target": "power on"}`)
	require.Eventually(t, func() bool { return s.Show("host-1").Power == api.PowerOn }, site.Patience, 10*time.Millisecond)
	s.Serve(launchers...)
	release := hold(awx, "raid")
	outcome := s.Apply(site.Instance("web", withRAID("1"), func(spec *api.InstanceSpec) { spec.Image = nil }))
	awx.Await(t, "raid", 1, "running")
	assert.Equal(t, api.PowerOff, s.Show("host-1").Power)
	release()
	s.Reach(outcome)
}
