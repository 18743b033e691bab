package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

var isReady = api.Condition{Type: api.ConditionReady, Status: api.True, Reason: "Ready"}

func waitsFor(message string) api.Condition {
	return api.Condition{Type: api.ConditionReady, Status: api.False, Reason: "NoHost", Message: message}
}

func TestWhatGetPrintsAppliesUnchanged(t *testing.T) {
	_, demo, _ := newConsoles(t)
	odd := `{kind: Instance, metadata: {name: b, labels: {a: "no", b: "010"}, annotations: {c: "ü😀\x85\u202e\e[2J\n x \n"}},
  spec: {hostType: small, template: noop, restartTrigger: 9007199254740991}}`
	assert.Equal(t, "instance a created\ninstance b created\n", demo.ok("apply -f -", strings.Replace(instanceYAML("a", "userData: hush"), "template: noop", "image: {url: 'oci://registry.example/a'}", 1), odd))
	for _, format := range []string{"json", "yaml"} {
		all := demo.ok("get instances -o " + format)
		assert.NotContains(t, all, "hush")
		assert.Equal(t, "instance a unchanged\ninstance b unchanged\n", demo.ok("apply -f -", all))
		assert.Equal(t, "instance b unchanged\n", demo.ok("apply -f -", demo.ok("get Instance b -o "+format)))
	}
}

func TestNothingIsAppliedByADryRunOrWithAnUnreadableDocument(t *testing.T) {
	_, demo, _ := newConsoles(t)
	assert.Equal(t, "instance a created (dry run)\n", demo.ok("apply --dry-run --wait -f -", instanceYAML("a")))
	assert.Contains(t, demo.fails(exitUsage, "apply -f -", instanceYAML("a"), "kind: [Instance"), "stdin: document 2")
	assert.Equal(t, "[]\n", demo.ok("get instances -o json"))
}

func TestRejectionFailsTheCommandButNotTheOtherDocuments(t *testing.T) {
	_, demo, _ := newConsoles(t)
	stdout, stderr := demo.start("apply --wait -f -", instanceYAML("a", "sshKey: []", "runStrategy: Often"), instanceYAML("B"), instanceYAML("c")).end(exitRejected)
	assert.Equal(t, "instance c created\n", stdout)
	for _, want := range []string{"instance a: spec.sshKey: ", "sshKeys", "instance a: spec.runStrategy: ", `document 2, line 5: metadata.name: "B" is not a DNS label`} {
		assert.Contains(t, stderr, want)
	}
}

func TestWaitShowsEachStepOfEachResourceAsItHappens(t *testing.T) {
	server, demo, _ := newConsoles(t)
	apply := demo.start("apply --wait -f -", instanceYAML("a"), instanceYAML("b"))
	apply.expect("instance b created")
	server.Report(t, "demo", "b", events.Progressed, waitsFor("no host is free"))
	assert.Regexp(t, `^ +\d+\.\ds  instance b  waiting +no host is free \(NoHost\)\n`, apply.expect("waiting"))
	server.Report(t, "demo", "a", events.Ready, isReady)
	apply.expect("instance a  ready")
	server.Report(t, "demo", "b", events.PoweredOn, waitsFor("a lease"))
	apply.expect("instance b  powered-on")
	server.Report(t, "demo", "b", events.Ready, isReady)
	rest, _ := apply.end(0)
	assert.Regexp(t, `^ +\S+  instance b  ready\n$`, rest)

	assert.Regexp(t, `^instance a unchanged\n +\S+  instance a  ready\n$`, demo.ok("apply --wait -f -", instanceYAML("a")))
}

func TestWaitIsNotFooledByAnEarlierGeneration(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	server.Report(t, "demo", "a", events.Ready, isReady)
	apply := demo.start("apply --wait -f -", instanceYAML("a", "restartTrigger: 1"))
	apply.expect("instance a  updated")
	server.Report(t, "demo", "a", events.Failed, api.Condition{Type: api.ConditionFailed, Status: api.True, Reason: "Power", Message: "the BMC refuses"})
	_, stderr := apply.end(exitFailed)
	assert.Equal(t, "metalbus: instance a failed: the BMC refuses (Power)\n", stderr)
}

func TestTimeoutSaysWhatIsStillAwaited(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	server.Report(t, "demo", "a", events.Progressed, waitsFor("no host is free"))
	apply := demo.start("apply --wait -f -", instanceYAML("a"))
	apply.expect("waiting")
	apply.expire()
	_, stderr := apply.end(exitTimeout)
	assert.Contains(t, stderr, "instance a is Pending, waiting: no host is free")
	assert.Contains(t, demo.fails(exitUnreachable, "apply --timeout 1ns -f -", instanceYAML("a")), "deadline exceeded")

	server.Stop()
	polls, err := server.NATS.SubscribeSync(events.QuerySubject("demo", events.QueryOutcome))
	require.NoError(t, err)
	apply = demo.start("apply -f -", instanceYAML("b"), instanceYAML("c"))
	_, err = polls.NextMsg(logtest.Patience)
	require.NoError(t, err)
	apply.expire()
	_, stderr = apply.end(exitTimeout)
	assert.Contains(t, stderr, "instance b: the request is stored, but no outcome came in time")
	assert.Contains(t, stderr, "the 1 after it was not sent")
}

func TestDeleteWaitsForTheLastEvent(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"), instanceYAML("b"), instanceYAML("c"))
	remove := demo.start("delete instances a b --wait")
	remove.expect("instance b deleting")
	server.Bury(t, "demo", "b")
	remove.expect("instance b  deleted")
	server.Bury(t, "demo", "a")
	rest, _ := remove.end(0)
	assert.Contains(t, rest, "instance a  deleted")

	stdout, stderr := demo.start("delete -f -", instanceYAML("a"), instanceYAML("c")).end(exitRejected)
	assert.Equal(t, "instance c deleting\n", stdout)
	assert.Contains(t, stderr, "NotFound")
}

func TestSavedResourceDoesNotDeleteItsNamesake(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	saved := demo.ok("get instance a -o yaml")
	demo.ok("delete -f -", saved)
	server.Bury(t, "demo", "a")
	demo.ok("apply -f -", instanceYAML("a"))
	assert.Contains(t, demo.fails(exitRejected, "delete -f -", saved), "Conflict")
}

func TestOperatorActsForTheTenantThatIsNamedOrImplied(t *testing.T) {
	server, demo, operator := newConsoles(t)
	acmes := strings.Replace(instanceYAML("a"), "name: a", "name: a, tenant: acme", 1)
	assert.Contains(t, operator.fails(exitUsage, "apply -f -", acmes, instanceYAML("b")), "--tenant")
	assert.Contains(t, operator.fails(exitUsage, "apply --tenant demo -f -", acmes), "metadata.tenant")
	assert.Contains(t, demo.fails(exitUsage, "get instances --tenant acme"), "operator's context")
	assert.Equal(t, "instance acme/a created\n", operator.ok("apply -f -", acmes))
	operator.ok("apply --tenant demo -f -", instanceYAML("a"), instanceYAML("b"))

	assert.Regexp(t, `^TENANT +NAME.*\nacme +a .*\ndemo +a .*\ndemo +b .*\n$`, operator.ok("get instances"))
	assert.Len(t, fetched[[]api.Instance](operator, "instances --tenant acme"), 1)
	assert.Contains(t, operator.fails(exitUsage, "delete instance b a"), "several tenants (acme, demo)")
	assert.Nil(t, fetched[api.Instance](operator, "instance b").Metadata.Deletion)
	operator.fails(exitRejected, "get instance c")

	demo.fails(exitRejected, "delete instance b --force")
	assert.Equal(t, "instance demo/b deleting\n", operator.ok("delete instance b --force"))
	assert.False(t, logtest.Await(t, server.Log, "demo", "b", func(o *api.Instance) bool { return o.Metadata.Deletion != nil }).Metadata.Deletion.ForcedAt.IsZero())
	server.Bury(t, "demo", "b")
	assert.Regexp(t, `instance demo/b +deleted`, operator.ok("events instance b"))
}
