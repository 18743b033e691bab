package networking

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestRecoveredHostJoinsTheProvisioningNetworkOnlyWhenItAsks(t *testing.T) {
	h := &api.Host{}
	h.Metadata = api.Metadata{Tenant: api.Fleet, Name: "host-1", UID: "host"}
	self := resource.OwnerOf(h)
	h.Status.Owner, h.Status.Phase = &self, api.PhaseClaimed
	h.Status.Wired = &api.Wired{Epoch: 2, Mode: api.WiringProvisioning}
	for name, c := range map[string]struct {
		asked   *api.Wiring
		touched bool
	}{
		"never wired":      {nil, false},
		"an old hand-over": {&api.Wiring{Epoch: 2, Mode: api.WiringProvisioning, Owner: api.Owner{UID: "web"}}, false},
		"to be isolated":   {&api.Wiring{Epoch: 3, Mode: api.WiringIsolated, Owner: api.Owner{UID: "web"}}, true},
		"its own":          {&api.Wiring{Epoch: 3, Mode: api.WiringProvisioning, Owner: self}, true},
	} {
		h.Status.Wiring = c.asked
		_, touched := wanted(h)
		assert.Equal(t, c.touched, touched, name)
	}
}
