package healthwatcher

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestOnlyARealChangeIsPublishedAsOne(t *testing.T) {
	type sweep struct {
		// health is nil for a read that failed.
		health *backend.Health
		event  events.What
		status api.ConditionStatus
		reason string
	}
	says := func(value string) *backend.Health { return &backend.Health{Value: value} }
	lost := func(value string) *backend.Health { return &backend.Health{Value: value, BMCLost: true} }
	const changed, progressed = events.HealthChanged, events.Progressed
	for name, sweeps := range map[string][]sweep{
		"each value": {
			{says("OK"), progressed, api.True, "Healthy"},
			{says("OK"), "", api.True, "Healthy"},
			{says("Warning"), changed, api.False, "Warning"},
			{says("Critical"), changed, api.False, "CriticalError"},
			{says("ok"), changed, api.Unknown, "UnknownValue"},
			{says("Odd"), changed, api.Unknown, "UnknownValue"},
			{says("OK"), changed, api.True, "Healthy"},
		},
		"bad first news": {
			{says("Critical"), changed, api.False, "CriticalError"},
			{says(""), "", api.False, "CriticalError"},
			{nil, "", api.False, "CriticalError"},
		},
		"late first news": {
			{nil, progressed, api.Unknown, "NotReported"},
			{says(""), "", api.Unknown, "NotReported"},
			{says("OK"), progressed, api.True, "Healthy"},
		},
		"a lost BMC": {
			{says("OK"), progressed, api.True, "Healthy"},
			{lost("OK"), changed, api.Unknown, "BMCUnreachable"},
			{nil, "", api.Unknown, "BMCUnreachable"},
			{says(""), changed, api.True, "Healthy"},
		},
	} {
		host := &api.Host{Status: api.HostStatus{ExternalID: "n", Owner: &api.Owner{}}}
		instance := &api.Instance{}
		for i, s := range sweeps {
			r := &reading{}
			if s.health != nil {
				r.health = map[string]backend.Health{"n": *s.health}
			}
			ofHost := judgeHost(host, r, nil)
			ofHost.applyTo(host)
			ofInstance := judgeInstance(instance, host)
			ofInstance.applyTo(instance)
			for o, event := range map[api.Object]events.What{host: ofHost.event, instance: ofInstance.event} {
				c := o.Common().Condition(api.ConditionHealthy)
				assert.Equal(t, s, sweep{s.health, event, c.Status, c.Reason}, "%s, sweep %d, %T", name, i, o)
			}
		}
	}
}
