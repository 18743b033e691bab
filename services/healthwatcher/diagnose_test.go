package healthwatcher

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestBMCIsAskedOnceForEachChangeAndASlowOneHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := &api.Host{Spec: api.HostSpec{BMC: &api.BMC{Address: "redfish://bmc.example"}}, Status: api.HostStatus{ExternalID: "n"}}
		reads, replies := 0, make(chan error, 1)
		d := &diagnoser{answered: func(resource.Key) {}, slots: make(chan struct{}, 1), read: func(context.Context, *api.Host) ([]api.FailingPart, error) {
			if err := <-replies; err != nil {
				return nil, err
			}
			reads++
			return []api.FailingPart{{Type: "fan", Name: "Fan 2", Health: "Critical"}}, nil
		}}
		sweep := func(value string, want events.What, message string) {
			t.Helper()
			synctest.Wait()
			r, start := &reading{health: map[string]backend.Health{"n": {Value: value}}}, time.Now()
			d.ask(t.Context(), []*api.Host{host}, r)
			v := judgeHost(host, r, d.answer(host, value))
			v.applyTo(host)
			assert.Equal(t, want, v.event)
			assert.Equal(t, message, host.Status.Condition(api.ConditionHealthy).Message)
			assert.LessOrEqual(t, time.Since(start), patience)
		}
		const critical, named = "the hardware reports a critical fault", `: fan "Fan 2" (Critical)`

		replies <- nil
		sweep("Critical", events.HealthChanged, critical+named)
		sweep("Critical", "", critical+named)
		sweep("OK", events.HealthChanged, "the hardware reports no fault")
		assert.Nil(t, host.Status.Diagnosis)

		sweep("Critical", events.HealthChanged, critical)
		sweep("Critical", "", critical)
		replies <- nil
		sweep("Critical", events.HealthChanged, critical+named)
		assert.Equal(t, 2, reads)

		replies <- errors.New("no route to the BMC")
		sweep("Warning", events.HealthChanged, "the hardware reports a warning")
		sweep("Warning", "", "the hardware reports a warning")
		assert.Equal(t, &api.Diagnosis{Error: "no route to the BMC"}, host.Status.Diagnosis)
	})
}
