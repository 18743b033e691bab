package cli

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestStopDoesNotRepeatAnEarlierReinstallsFailure(t *testing.T) {
	i := &api.Instance{}
	resource.SetCondition(i, api.Condition{Type: api.ConditionReinstalled, Status: api.False, Reason: "DeployFailed", Message: "the reinstall failed"})
	i.Status.Phase = api.PhaseStopped
	assert.Contains(t, detail(events.Progressed, i), "the reinstall failed")
	assert.Empty(t, detail(events.Stopped, i))
}

func TestNoRowIsABareProgressed(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	server.Report(t, "demo", "a", events.Progressed, waitsFor("no host is free"))
	_, err := eventlog.Update(t.Context(), server.Log, "demo", "a", func(i *api.Instance) (events.What, error) {
		i.Status.NextHost = &api.HostRef{Name: "h"}
		return events.Progressed, nil
	})
	require.NoError(t, err)
	server.Report(t, "demo", "a", events.Ready, isReady)
	server.Report(t, "demo", "a", events.Progressed, api.Condition{Type: api.ConditionHealthy, Status: api.True, Message: "no fault"})
	for _, line := range []string{"events instance/a", "describe instance/a"} {
		rows := regexp.MustCompile(`progressed *(.*)`).FindAllStringSubmatch(demo.ok(line), -1)
		require.Len(t, rows, 2, line)
		assert.Equal(t, []string{"no host is free", "no fault"}, []string{rows[0][1], rows[1][1]}, line)
	}
	assert.Equal(t, 3, strings.Count(demo.ok("events instance/a -o json"), "instance.progressed"))
}

func TestEventsSinceLeavesOutTheOlder(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	between := time.Now().Format(time.RFC3339Nano)
	server.Report(t, "demo", "a", events.Ready, isReady)
	assert.Regexp(t, `^.* ready\n$`, demo.ok("events --since "+between))
	assert.Regexp(t, `^.* created\n.* ready\n$`, demo.ok("events instance/a --since 1h"))
	assert.Empty(t, demo.ok("events instance/a --since 0s"))
}

func TestEventsSayWhetherTheDisksWereErased(t *testing.T) {
	i := &api.Instance{}
	resource.SetCondition(i, api.Condition{Type: api.ConditionProvisioned, Status: api.False, Message: "the wipe failed; data may be left"})
	assert.Empty(t, detail(events.Deleted, i), "it never had a host")
	i.Status.Attempts.Serial = 1
	assert.Equal(t, "the wipe failed; data may be left", detail(events.Deleted, i))
	i.Status.LastWipe = &api.Erasure{Steps: []string{"deploy.erase_devices"}}
	assert.Equal(t, "steps: deploy.erase_devices", detail(events.Wiped, i))
	assert.Empty(t, detail(events.Deleted, i))
}
