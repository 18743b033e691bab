package eventlog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestSummarySaysWhatIsNew(t *testing.T) {
	healthy := api.Condition{Type: api.ConditionHealthy, Status: api.True, Message: "all is well"}
	waits := func(conditionType, message string) api.Condition {
		return api.Condition{Type: conditionType, Status: api.False, Message: message}
	}
	for want, change := range map[string]func(*api.InstanceStatus){
		"no host is free": func(s *api.InstanceStatus) {
			s.Conditions = append(s.Conditions, waits(api.ConditionHostAssigned, "no host\nis free"))
		},
		"now Stopping; shutting down": func(s *api.InstanceStatus) {
			s.Phase = api.PhaseStopping
			s.Conditions = append(s.Conditions, waits(api.ConditionPowerSynced, "shutting down"), waits(api.ConditionReady, "shutting down"))
		},
		"the condition Healthy has ended":    func(s *api.InstanceStatus) { s.Conditions = nil },
		"":                                   func(s *api.InstanceStatus) { s.HeldBy, s.NextHost = []string{"a"}, &api.HostRef{} },
		"a" + strings.Repeat("ü", 119) + "…": func(s *api.InstanceStatus) { s.Conditions[0].Message = "a" + strings.Repeat("ü", 500) },
	} {
		var old, next api.Instance
		old.Status.Conditions, next.Status.Conditions = []api.Condition{healthy}, []api.Condition{healthy}
		change(&next.Status)
		assert.Equal(t, want, summary(&old, &next))
	}
}
