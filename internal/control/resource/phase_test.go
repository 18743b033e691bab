package resource_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func unready(phase api.Phase, reason string) *api.Instance {
	i := &api.Instance{}
	i.Status.Host, i.Status.Install = &api.HostRef{}, &api.Install{State: api.InstallWritten}
	i.Status.Phase, i.Status.Conditions = phase, []api.Condition{{Type: api.ConditionReady, Status: api.False, Reason: reason}}
	return i
}

func TestAStoredInstanceKeepsItsPhaseWhateverItsReason(t *testing.T) {
	for _, phase := range []api.Phase{api.PhaseProvisioning, api.PhaseStopped, api.PhaseStarting, api.PhaseUnavailable} {
		for _, reason := range []string{resource.ReasonHalted, resource.ReasonMissing, "Reworded"} {
			assert.Equal(t, phase, resource.Phase(unready(phase, reason)), reason)
		}
	}
}

func TestStoppedAndUnavailableEndWithTheNextReportOnReady(t *testing.T) {
	for _, phase := range []api.Phase{api.PhaseStopped, api.PhaseUnavailable} {
		i := unready(phase, "Any")
		resource.SetCondition(i, api.Condition{Type: api.ConditionHealthy, Status: api.True})
		assert.Equal(t, phase, resource.Phase(i))
		resource.SetCondition(i, api.Condition{Type: api.ConditionReady, Status: api.False})
		assert.Equal(t, api.PhaseStarting, resource.Phase(i))
		i.Status.Install.State = api.InstallPlanned
		assert.Equal(t, api.PhaseProvisioning, resource.Phase(i))
	}
}
