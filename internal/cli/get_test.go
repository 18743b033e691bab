package cli

import (
	"encoding/json"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/testkit/eventcheck"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestKindsAreTakenInAnyCaseAndNumber(t *testing.T) {
	for word, want := range map[string]string{
		"INSTANCES": "Instance", "pool": "InstancePool", "healthpolicies": "HealthPolicy", "NetworkClasses": "NetworkClass",
		"networkclass": "NetworkClass", "natgateways": "NATGateway", "externalips": "ExternalIP",
	} {
		kind, err := parseKind(word)
		require.NoError(t, err)
		assert.Equal(t, want, kind.Name)
	}
}

func TestGetPrintsATable(t *testing.T) {
	_, demo, _ := newConsoles(t)
	assert.Empty(t, demo.ok("get instances"))
	assert.Equal(t, "[]\n", demo.ok("get instances -o yaml"))
	assert.Contains(t, demo.ok("apply -o yaml -f -", instanceYAML("a")), "\nkind: Instance\n")
	assert.Regexp(t, `^NAME +PHASE +TYPE +HOST .* AGE\na +Pending +small +- .*s\n$`, demo.ok("get instances -l tier=web"))
	assert.Empty(t, demo.ok("get instances -l tier=db"))
	assert.Contains(t, demo.fails(exitRejected, "get instance b"), "NotFound")
}

func TestDescribeSaysWhatAResourceWaitsFor(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	assert.Regexp(t, `Waiting: +for the services to take up the request`, demo.ok("describe instance a"))
	server.Report(t, "demo", "a", events.Progressed, waitsFor("3 of type small: 2 claimed, 1 Critical"))
	text := demo.ok("describe instance a")
	assert.Regexp(t, `Waiting: +3 of type small: 2 claimed, 1 Critical \(NoHost\)`, text)
	assert.Regexp(t, `(?s)Spec:\n  hostType: small\n.*Conditions:.*Ready +False .*Events:.*created.*progressed`, text)
	server.Report(t, "demo", "a", events.Ready, isReady)
	assert.NotContains(t, demo.ok("describe instance a"), "Waiting")
}

func TestTenantsTextCannotSteerTheTerminal(t *testing.T) {
	server, demo, operator := newConsoles(t)
	const hostile = "\x1b[2J\u009b1m\r\nforged\u202e"
	demo.ok("apply -f -", `{kind: Instance, metadata: {name: a, annotations: {a: "\e[2J\x9b1m\r\nforged\u202e"}}, spec: {hostType: small, template: noop}}`)
	server.Report(t, "demo", "a", events.Progressed, waitsFor(hostile))
	for _, line := range []string{"describe instance a", "events instance a", "events -o json", "get instance a -o json"} {
		text := operator.ok(line)
		assert.Contains(t, text, "forged", line)
		assert.NotRegexp(t, "[\x1b\u009b\r\u202e]|\nforged", text, line)
	}
	assert.Equal(t, hostile, fetched[api.Instance](operator, "instance a").Metadata.Annotations["a"])
}

func TestEventsPrintsOneCloudEventALineAndFollows(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"), instanceYAML("b"))
	for line := range strings.Lines(demo.ok("events -o json")) {
		assert.NoError(t, eventcheck.Event([]byte(line)))
	}
	follow := demo.start("events instance a --follow -o json")
	var created events.Event
	require.NoError(t, json.Unmarshal([]byte(follow.expect("instance.created")), &created))
	server.Report(t, "demo", "b", events.Ready, isReady)
	server.Report(t, "demo", "a", events.Ready, isReady)
	assert.Contains(t, follow.expect("instance.ready"), `"subject":"a"`)
	follow.interrupt()
	rest, _ := follow.end(0)
	assert.Empty(t, rest)
	assert.Regexp(t, `^\S+ \S+  instance a +ready\n$`, demo.ok("events instance a --cursor "+created.Cursor))
}

func TestMistakesInUseNeedNoServer(t *testing.T) {
	nowhere := console{t: t, context: filepath.Join(t.TempDir(), "absent.json")}
	for line, want := range map[string]string{
		"aply": "apply", "host cordn a": "cordn", "get": "--help", "get instances -o xml": "json or yaml", "get toasters": "Instance, ",
		"apply": "-f FILE", "delete instance": "KIND NAME", "scale a": "give the size", "scale a x": "no size", "scale a 1 2": "one size",
		"scale subnet a 1": "only an InstancePool", "extend a 2d": "like 90m", "get instances": "metalbus dev",
	} {
		assert.Contains(t, nowhere.fails(exitUsage, line), want, line)
	}
}

func TestContextComesFromTheFlagThenTheEnvironmentThenDev(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv(contextVariable, "")
	assert.Contains(t, console{t: t}.fails(exitUsage, "get instances"), ".metalbus/context.json")
	t.Setenv(contextVariable, "from-variable.json")
	assert.Contains(t, console{t: t}.fails(exitUsage, "get instances"), "from-variable.json")
	assert.Contains(t, console{t: t, context: "from-flag.json"}.fails(exitUsage, "get instances"), "from-flag.json")
}

func TestServerThatHangsUpIsUnreachable(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			conn.Close()
		}
	}()
	assert.Contains(t, consoleFor(t, "nats://"+listener.Addr().String(), "demo").fails(exitUnreachable, "get instances"), "cannot reach Metalbus")
}
