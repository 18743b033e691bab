package provisioning

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

// installing makes an instance of the tenant that its name's first letter names.
func installing(name string, install api.Install) *api.Instance {
	i := &api.Instance{Status: api.InstanceStatus{Install: &install}}
	i.Metadata = api.Metadata{Tenant: name[:1], Name: name, UID: name}
	return i
}

func TestAFreeSlotGoesToTheTenantWithTheFewest(t *testing.T) {
	var atOnce, woken []string
	d := newDeploySlots(2, 10, func(_, name string) { woken = append(woken, name) })
	for _, name := range []string{"a1", "a2", "a3", "a4", "b1", "c1"} {
		if d.take(installing(name, api.Install{})) {
			atOnce = append(atOnce, name)
		}
	}
	for _, name := range []string{"a3", "a1", "a2", "b1"} {
		d.release(installing(name, api.Install{}))
	}
	assert.Equal(t, []string{"a1", "a2"}, atOnce)
	assert.Equal(t, []string{"b1", "a4", "c1"}, woken, "to wake one that takes a slot itself would defeat its back-off")
}

func TestAfterARestartOnlyDeploysThatHadASlotHoldOne(t *testing.T) {
	before := newDeploySlots(2, 10, func(_, _ string) {})
	writing, blocked := installing("a1", api.Install{State: api.InstallWriting}), installing("a2", api.Install{State: api.InstallWriting})
	before.take(writing)
	before.take(blocked)
	before.release(blocked)

	d := newDeploySlots(2, 10, func(_, _ string) {})
	stopped := installing("a3", api.Install{State: api.InstallPlanned, Reinstall: true})
	for _, i := range []*api.Instance{blocked, stopped, writing} {
		d.follow(nil, i)
	}
	assert.Equal(t, []bool{false, true, true}, []bool{d.take(blocked), d.take(stopped), d.take(writing)})
	d.follow(writing, installing("a1", api.Install{State: api.InstallWritten}))
	assert.True(t, d.take(blocked))
	assert.False(t, blocked.Status.Install.Paused)
}
