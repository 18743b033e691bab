package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func poolYAML(name, hostSets, moreSpec string) string {
	return "kind: InstancePool\nmetadata: {name: " + name + ", labels: {a: b}}\nspec: {hostSets: " + hostSets + ", instance: {image: {url: 'oci://registry.example/a'}, userData: hush}, " + moreSpec + "}"
}

const oneSmall = "[{hostType: small, replicas: 1}]"

func TestHostCommandsKeepLabelsAndEachOthersFields(t *testing.T) {
	server, demo, operator := newConsoles(t)
	host := &api.Host{}
	host.Metadata.Labels = map[string]string{"rack": "r1", "metalbus.io/host-type": "small"}
	logtest.Create(t, server.Log, api.Fleet, "host-1", host)
	assert.Contains(t, demo.fails(exitRejected, "host cordon host-1"), "operator.json")
	assert.Equal(t, "host host-1 cordoned\n", operator.ok("host cordon host-1"))
	assert.Contains(t, operator.fails(exitRejected, "host recover host-1"), "not quarantined")

	logtest.Edit(t, server.Log, api.Fleet, "host-1", func(h *api.Host) {
		h.Status.Quarantine, h.Status.RecoverTrigger = &api.Notice{Reason: "WipeFailed", Message: "the wipe failed"}, 3
	})
	assert.Regexp(t, `Out of use: +the wipe failed`, operator.ok("describe host host-1"))
	operator.ok("host recover host-1")
	assert.Equal(t, api.HostSpec{Cordoned: new(true), RecoverTrigger: 4}, fetched[api.Host](operator, "host host-1").Spec)
	operator.ok("host uncordon host-1")
	after := fetched[api.Host](operator, "host host-1")
	assert.False(t, orZero(after.Spec.Cordoned))
	assert.Equal(t, host.Metadata.Labels, after.Metadata.Labels)
}

func TestScaleChangesOnlyTheSize(t *testing.T) {
	_, demo, _ := newConsoles(t)
	demo.ok("apply -f -", poolYAML("pool", oneSmall, ""), poolYAML("two", "[{hostType: small, replicas: 1}, {hostType: large, replicas: 1}]", ""))
	before := fetched[api.InstancePool](demo, "pool pool")
	for want, line := range []string{"pool 0", "pool --replicas 1", "instancepool pool 2", "pools pool --replicas=3", "pool small=4", "pool 5 --type small"} {
		demo.ok("scale " + line)
		after := fetched[api.InstancePool](demo, "pool pool")
		before.Spec.HostSets[0].Replicas = want
		assert.Equal(t, before.Spec, after.Spec, line)
		assert.Equal(t, before.Metadata.Labels, after.Metadata.Labels, line)
	}
	assert.Contains(t, demo.fails(exitUsage, "scale two 3"), "small, large")
	assert.Contains(t, demo.fails(exitUsage, "scale pool smal=3"), "(small)")
	demo.ok("scale two large=7 small=0")
	assert.Equal(t, []api.HostSet{{HostType: "small"}, {HostType: "large", Replicas: 7}}, fetched[api.InstancePool](demo, "pool two").Spec.HostSets)
}

func TestExtendAddsToTheExpiry(t *testing.T) {
	_, demo, _ := newConsoles(t)
	end := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	expires := "expiresAt: " + end.Format(time.RFC3339)
	demo.ok("apply -f -", instanceYAML("a", expires), poolYAML("b", oneSmall, expires), instanceYAML("both"), poolYAML("both", oneSmall, expires))
	later := end.Add(8 * time.Hour)
	assert.Equal(t, "instance a now expires at "+later.Format(time.RFC3339)+"\n", demo.ok("extend a 8h"))
	assert.Equal(t, later, *fetched[api.Instance](demo, "instance a").Spec.ExpiresAt)
	demo.ok("extend b 8h")
	assert.Equal(t, later, *fetched[api.InstancePool](demo, "pool b").Spec.ExpiresAt)
	assert.Contains(t, demo.fails(exitUsage, "extend both 8h"), "use `extend instance NAME` or `extend instancepool NAME`")
	assert.Contains(t, demo.fails(exitRejected, "extend instance both 8h"), "does not expire")
	demo.fails(exitRejected, "extend neither 8h")
}

func TestEditDecidesAgainAfterAConflict(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	rivals := []string{"restartTrigger: 5"}
	_, err := edit(t.Context(), target{client: client.New(server.NATS, "demo"), kind: instanceKind, name: "a"}, func(o *api.Instance) (map[string]any, error) {
		for _, rival := range rivals {
			demo.ok("apply -f -", instanceYAML("a", rival))
		}
		rivals = nil
		return map[string]any{"restartTrigger": o.Spec.RestartTrigger + 1}, nil
	})
	require.NoError(t, err)
	assert.EqualValues(t, 6, fetched[api.Instance](demo, "instance a").Spec.RestartTrigger)
}
