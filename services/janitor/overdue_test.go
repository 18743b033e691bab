package janitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/config"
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
		"halted":           {instance(api.False, resource.ReasonHalted, func(i *api.Instance) { i.Status.Phase = api.PhaseStopped }), ""},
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

func TestOnlyAChangeThatBringsSomethingForwardWakesTheJanitor(t *testing.T) {
	j := &janitor{}
	j.Config = config.Default()
	start := time.Now()
	at := func(reason string, minutes time.Duration, changes ...func(*api.Instance)) *api.Instance {
		i := &api.Instance{}
		i.Status.Conditions = []api.Condition{{Type: api.ConditionReady, Status: api.False, Reason: reason, LastUpdateTime: start.Add(minutes * time.Minute)}}
		for _, change := range changes {
			change(i)
		}
		return i
	}
	ready := func(i *api.Instance) { i.Status.Conditions[0].Status = api.True }
	overdue := func(i *api.Instance) {
		resource.SetCondition(i, api.Condition{Type: api.ConditionOverdue, Status: api.True})
	}
	deleting := func(i *api.Instance) { i.Metadata.Deletion = &api.Deletion{} }
	held := func(i *api.Instance) { resource.Hold(i, "networking") }
	for name, c := range map[string]struct {
		old, now *api.Instance
		want     bool
	}{
		"a later deadline":     {at("Attaching", 0), at("Booting", 1), false},
		"an earlier deadline":  {at("WritingImage", 0), at("Attaching", 1), true},
		"the goal":             {at("Booting", 0), at("Running", 1, ready), false},
		"the goal, overdue":    {at("Booting", 0, overdue), at("Running", 1, ready, overdue), true},
		"a new step":           {at("Running", 0, ready), at("Booting", 1), true},
		"an expiry":            {at("Running", 0, ready), at("Running", 0, ready, func(i *api.Instance) { i.Spec.ExpiresAt = &start }), true},
		"a deletion begins":    {at("Booting", 0, held), at("Booting", 0, held, deleting), true},
		"a deletion goes on":   {at("Detaching", 0, held, deleting), at("Wiping", 1, held, deleting), false},
		"the last hold is off": {at("Wiping", 0, held, deleting), at("Wiping", 0, deleting), true},
	} {
		assert.Equal(t, c.want, j.concerns(c.old, c.now), name)
	}
}
