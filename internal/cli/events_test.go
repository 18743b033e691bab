package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestStopDoesNotRepeatAnEarlierReinstallsFailure(t *testing.T) {
	i := &api.Instance{}
	resource.SetCondition(i, api.Condition{Type: api.ConditionReinstalled, Status: api.False, Reason: "DeployFailed", Message: "the reinstall failed"})
	i.Status.Phase = api.PhaseStopped
	assert.Contains(t, detail(events.Progressed, i), "the reinstall failed")
	assert.Empty(t, detail(events.Stopped, i))
}
