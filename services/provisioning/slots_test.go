package provisioning

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestAFreeSlotGoesToTheTenantWithTheFewest(t *testing.T) {
	var granted []string
	d := emptySlots(2, 10, func(_, name string) { granted = append(granted, name) })
	instances := map[string]*api.Instance{}
	for _, name := range []string{"a1", "a2", "a3", "a4", "b1", "c1"} {
		i := &api.Instance{}
		i.Metadata = api.Metadata{Tenant: name[:1], Name: name, UID: name}
		instances[name] = i
		d.take(i)
	}
	for _, name := range []string{"a3", "a1", "a2", "b1"} {
		d.release(instances[name])
	}
	assert.Equal(t, []string{"a1", "a2", "b1", "a4", "c1"}, granted)
}
