package janitor

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestWhichStepIsTimed(t *testing.T) {
	instance := func(status api.ConditionStatus, reason string, changes ...func(*api.Instance)) *api.Instance {
		i := &api.Instance{}
		i.Status.Host = &api.HostRef{}
		resource.SetCondition(i, api.Condition{Type: api.ConditionReady, Status: status, Reason: reason})
		for _, change := range changes {
			change(i)
		}
		i.Status.Phase = resource.Phase(i)
		return i
	}
	for name, c := range map[string]struct {
		o    api.Object
		want string
	}{
		"a wait":           {instance(api.False, "Wiping"), "Wiping"},
		"nobody has begun": {&api.Subnet{}, "NotTakenUp"},
		"ready":            {instance(api.True, "Running"), ""},
		"halted":           {instance(api.False, resource.ReasonHalted), ""},
		"an idle host":     {&api.Host{}, ""},
		"failed": {instance(api.False, "DeployFailed", func(i *api.Instance) {
			resource.SetCondition(i, api.Condition{Type: api.ConditionFailed, Status: api.True})
		}), ""},
		"an unseen deletion": {instance(api.True, "Running", func(i *api.Instance) {
			i.Metadata.Generation, i.Metadata.Deletion = 1, &api.Deletion{}
		}), "NotTakenUp"},
		"an unanswered repair": {instance(api.True, "Running", func(i *api.Instance) {
			i.Status.Remediation = &api.Remediation{State: api.RemediationRequested}
			resource.SetCondition(i, api.Condition{Type: api.ConditionRemediated, Status: api.False, Reason: "RepairRequested"})
		}), "RepairRequested"},
	} {
		step, busy := currentStep(c.o)
		if assert.Equal(t, c.want != "", busy, name) && busy {
			assert.Equal(t, c.want, step.Reason, name)
		}
	}
}
