package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestWaitForAConditionNeedsItOfEachResourceAndOfItsPresentSpec(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"), instanceYAML("b"))
	server.Report(t, "demo", "a", events.Ready, isReady)
	server.Report(t, "demo", "b", events.Ready, isReady)
	demo.ok("restart b")
	assert.Contains(t, demo.fails(exitTimeout, "wait instance/b --for condition=Ready --timeout 0"), "instance b is ")

	wait := demo.start("wait instances -l tier=web --for condition=ready")
	wait.expect("instance a condition met")
	server.Report(t, "demo", "b", events.Ready, isReady)
	rest, _ := wait.end(0)
	assert.Equal(t, "instance b condition met\n", rest)

	demo.ok("restart b")
	wait = demo.start("wait instances a b --for condition=Ready")
	wait.expect("instance a condition met")
	server.Report(t, "demo", "b", events.Failed, api.Condition{Type: api.ConditionFailed, Status: api.True, Reason: "Power", Message: "the BMC refuses"})
	_, stderr := wait.end(exitFailed)
	assert.Contains(t, stderr, "the BMC refuses")
	demo.ok("wait instance/b --for condition=Failed")
}

func TestWaitJudgesFieldsAndSaysWhatIsStillOpen(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"), instanceYAML("b"))
	server.Report(t, "demo", "a", events.Progressed, waitsFor("no host is free"))
	for condition, code := range map[string]int{
		"condition=Ready=False": 0, "condition=Healthy": exitTimeout, "jsonpath={.status.phase}=Pending": 0, "jsonpath=status.phase=Ready": exitTimeout,
		"jsonpath={.metadata.generation}=1": 0, `jsonpath={.status.conditions[?(@.type=="Ready")].reason}=NoHost`: 0, "jsonpath={.spec.hostType}": 0,
		"jsonpath={.status.primaryAddress}": exitTimeout, "jsonpath={.status.conditions[5].type}": exitTimeout, "jsonpath={.spec.*}=small": exitUsage,
	} {
		t.Log(condition)
		demo.start("wait instance/a --timeout 0 --for " + condition).end(code)
	}
	demo.fails(exitRejected, "wait instance/absent --for condition=Ready")
	demo.fails(exitRejected, "wait instances -l tier=db --for condition=Ready")

	server.Report(t, "demo", "b", events.Ready, isReady)
	wait := demo.start("wait --for condition=Ready -f -", instanceYAML("a"), instanceYAML("b"))
	wait.expect("instance b condition met")
	wait.expire()
	_, stderr := wait.end(exitTimeout)
	assert.Contains(t, stderr, "instance a is Pending: no host is free")
}

func TestWaitForCreationAndDeletion(t *testing.T) {
	server, demo, operator := newConsoles(t)
	wait := demo.start("wait instance/a subnet/default --for create")
	wait.expect("subnet default condition met")
	demo.ok("apply -f -", instanceYAML("a"), instanceYAML("b"))
	wait.expect("instance a condition met")
	wait.end(0)

	server.Report(t, "demo", "b", events.Ready, isReady)
	gone, ready := operator.start("wait instances absent a --for delete"), demo.start("wait instances a b --for condition=Ready")
	gone.expect("instance absent condition met")
	ready.expect("instance b condition met")
	demo.ok("delete instance/a")
	demo.fails(exitTimeout, "wait instance/a --for delete --timeout 0")
	server.Bury(t, "demo", "a")
	gone.end(0)
	ready.end(exitFailed)
}

func TestWaitSaysWhyAChangeOfAttachmentsIsNotMade(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	server.Report(t, "demo", "a", events.Ready, isReady)
	patch := demo.start(`patch instance/a --wait -p {"spec":{"autoExternalIP":true}}`)
	patch.expect("updated")
	_, err := eventlog.Update(t.Context(), server.Log, "demo", "a", func(i *api.Instance) (events.What, error) {
		resource.SetCondition(i, api.Condition{Type: api.ConditionAttachmentsChanged, Status: api.False, Reason: "SubnetNotFound", Message: "no such subnet"})
		return events.Progressed, nil
	})
	require.NoError(t, err)
	assert.Contains(t, patch.expect("waiting"), "no such subnet")
	patch.interrupt()
	patch.end(exitInterrupted)
}
