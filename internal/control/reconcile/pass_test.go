package reconcile

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestOnlyAWaitThatHidesNothingIsHeldBack(t *testing.T) {
	holds := func(condition string) func(*api.Subnet) {
		return func(s *api.Subnet) { s.Status.Conditions = []api.Condition{{Type: condition, Status: api.True}} }
	}
	same := func(*api.Subnet) {}
	for name, c := range map[string]struct {
		stored, change func(*api.Subnet)
		want           ending
	}{
		"nothing else":         {same, same, endPaused},
		"the step's changes":   {same, func(s *api.Subnet) { s.Status.HeldBy = []string{"x"} }, endWaiting},
		"a condition that was": {holds("Found"), same, endWaiting},
		"ready no longer":      {holds(api.ConditionReady), same, endWaiting},
		"failed no longer":     {holds(api.ConditionFailed), same, endWaiting},
		"an edit":              {func(s *api.Subnet) { s.Metadata.Generation = 2 }, same, endWaiting},
	} {
		stored, changed := &api.Subnet{}, &api.Subnet{}
		c.stored(stored)
		c.stored(changed)
		c.change(changed)
		p := pass[*api.Subnet]{entry: &eventlog.Entry{Object: stored}}
		got := p.holdBack(changed, Step[*api.Subnet]{Name: "find", Condition: "Found"}, Waiting("Absent", "not yet").Brief())
		assert.Equal(t, c.want, got.ending, name)
	}
}
