package eventcheck_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/testkit/eventcheck"
	"github.com/metalbus/metalbus/pkg/api"
)

func envelope(eventType, data string) []byte {
	return fmt.Appendf(nil, `{"specversion": "1.0", "id": "42", "source": "my-script", "type": "io.metalbus.%s", "data": %s}`, eventType, data)
}

func TestGoodEventsPass(t *testing.T) {
	for _, raw := range [][]byte{
		envelope("instance.requested", `{"spec": {"hostType": "small", "image": {"url": "http://images.example/debian.qcow2", "checksum": "ab"}}}`),
		envelope("instance.requested", `{"metadata": {"annotations": {"a": null}}}`),
		envelope("healthpolicy.requested", `{"spec": {"strategy": "reboot", "maxUnhealthy": "10%", "timeout": "1h30m"}}`),
		envelope("healthpolicy.requested", `{"spec": {"strategy": "reboot", "maxUnhealthy": 3}}`),
		envelope("subnet.deletion-requested", `{"metadata": {"uid": "u"}}`),
		[]byte(`{"specversion": "1.0", "id": "1", "source": "s", "type": "io.metalbus.subnet.deletion-requested"}`),
		envelope("request.rejected", `{"id": "1", "source": "s", "kind": "subnet", "name": "a", "errors": [{"field": "", "code": "Malformed", "message": "m"}]}`),
	} {
		assert.NoError(t, eventcheck.Event(raw), "%s", raw)
	}
}

func TestBadEventsAreRefusedWithTheCause(t *testing.T) {
	for cause, raw := range map[string][]byte{
		"SDK":          []byte(`{"specversion": "1.0", "source": "s", "type": "io.metalbus.instance.requested"}`),
		"no schema":    envelope("toaster.ready", `{}`),
		"hostTyp":      envelope("instance.requested", `{"spec": {"hostTyp": "small"}}`),
		"runStrategy":  envelope("instance.requested", `{"spec": {"runStrategy": "Sometimes"}}`),
		"expiresAt":    envelope("instance.requested", `{"spec": {"expiresAt": "tomorrow"}}`),
		"timeout":      envelope("healthpolicy.requested", `{"spec": {"strategy": "reboot", "timeout": 90}}`),
		"maxUnhealthy": envelope("healthpolicy.requested", `{"spec": {"strategy": "reboot", "maxUnhealthy": "101%"}}`),
		"'metadata'":   envelope("instance.ready", `{"spec": {}}`),
		"'errors'":     envelope("request.accepted", `{"id": "1", "source": "s", "kind": "subnet", "name": "a"}`),
	} {
		assert.ErrorContains(t, eventcheck.Event(raw), cause)
	}
}

func TestWhatTheLogWritesFitsItsSchema(t *testing.T) {
	bus := logtest.New(t)
	logtest.Create(t, bus.Log, "demo", "web-1", &api.Instance{Spec: api.InstanceSpec{HostType: "small"}})
	logtest.Delete[*api.Instance](t, bus.Log, "demo", "web-1")
	logtest.Create(t, bus.Log, api.Fleet, "all", &api.HealthPolicy{Spec: api.HealthPolicySpec{
		Strategy: api.StrategyNotify, Timeout: api.Duration(1500 * time.Microsecond), MaxUnhealthy: &api.CountOrPercent{Value: 5, Percent: true},
	}})
	history := bus.History(t, resource.Key{Tenant: "*", Kind: "*", Name: "*"})
	require.Len(t, history, 3)
	for _, event := range history {
		raw, err := json.Marshal(event)
		require.NoError(t, err)
		assert.NoError(t, eventcheck.Event(raw))
		unlisted := strings.Replace(string(raw), event.Type, "io.metalbus."+event.Kind()+"."+string(events.Quarantined), 1)
		assert.ErrorContains(t, eventcheck.Event([]byte(unlisted)), "/type")
	}
}
