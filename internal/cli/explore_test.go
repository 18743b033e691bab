package cli

import (
	"encoding/json"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/testkit/apitest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestSelectorsTakeEveryOperator(t *testing.T) {
	_, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"), strings.Replace(instanceYAML("b"), "tier: web", "tier: db, canary: ''", 1))
	for selector, want := range map[string]string{"tier==web": "a", "tier!=web": "b", "canary": "b", "tier,!canary": "a", "tier=db -l !canary": ""} {
		got := ""
		for _, i := range fetched[[]api.Instance](demo, "instances -l "+selector) {
			got += i.Metadata.Name
		}
		assert.Equal(t, want, got, selector)
	}
	assert.Contains(t, demo.fails(exitUsage, "get instances -l tier:web"), "--selector")
	assert.Contains(t, demo.fails(exitUsage, "get instance a -l tier=db"), "not both")
}

func TestWatchListsAndThenShowsEachChangeOfWhatIsSelected(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"), strings.Replace(instanceYAML("b"), "web", "db", 1))
	table, lines := demo.start("get instances -l tier=web --watch"), demo.start("get instance a -w -o json")
	assert.Regexp(t, `^NAME +PHASE`, table.expect(""))
	assert.Regexp(t, `^a +Pending`, table.expect(""))
	next := func() (i api.Instance) {
		require.NoError(t, json.Unmarshal([]byte(lines.expect("")), &i))
		return i
	}
	assert.EqualValues(t, 1, next().Metadata.Revision)

	server.Report(t, "demo", "b", events.Ready, isReady)
	server.Report(t, "demo", "a", events.Progressed, waitsFor("a host"))
	server.Report(t, "demo", "a", events.Ready, isReady)
	demo.ok("delete instance a")
	server.Bury(t, "demo", "a")
	for _, phase := range []string{"Ready", "Deleting", "Deleted"} {
		assert.Regexp(t, `^a +`+phase, table.expect(""))
	}
	for revision := 2; revision <= 5; revision++ {
		assert.EqualValues(t, revision, next().Metadata.Revision)
	}
	for _, watch := range []*job{table, lines} {
		watch.interrupt()
		rest, _ := watch.end(0)
		assert.Empty(t, rest)
	}

	assert.Contains(t, demo.ok("events instance a"), "deleted")
	assert.Contains(t, demo.fails(exitRejected, "events instance never"), "NotFound")
	assert.Contains(t, demo.fails(exitRejected, "get instance never --watch"), "NotFound")
}

func TestCapacityTellsATenantOnlyHowManyAreFree(t *testing.T) {
	server, demo, operator := newConsoles(t)
	assert.Equal(t, "[]\n", demo.ok("capacity -o json"))
	for name, change := range map[string]func(*api.Host){
		"free":     func(*api.Host) {},
		"claimed":  func(h *api.Host) { h.Status.Owner = &api.Owner{Tenant: "acme", Name: "db"} },
		"cordoned": func(h *api.Host) { h.Spec.Cordoned = new(true) },
		"sick":     func(h *api.Host) { h.Status.HostType, h.Status.Health = "large", "Critical" },
	} {
		host := &api.Host{}
		host.Status.HostType, host.Status.Conditions = "small", []api.Condition{{Type: api.ConditionHealthy, Status: api.True}}
		change(host)
		logtest.Create(t, server.Log, api.Fleet, name, host)
	}
	assert.JSONEq(t, `[{"hostType": "large", "free": 0}, {"hostType": "small", "free": 1}]`, demo.ok("capacity -o json"))
	assert.Equal(t, "TYPE   FREE\nlarge  0\nsmall  1\n", demo.ok("capacity"))
	assert.Regexp(t, `large +0 +1 +1 Critical\nsmall +1 +3 +1 claimed, 1 cordoned\n$`, operator.ok("capacity"))
}

func TestExplainNeedsNoServer(t *testing.T) {
	nowhere := console{t: t, context: "absent.json"}
	for path, want := range map[string]string{
		"":                          `(?m)^NATGateway +object`,
		"instances":                 `(?s)^Instance \(object\).*a physical server.*\nspec +object`,
		"instance.spec.image":       `(?m)^url +string +url is http`,
		"INSTANCE.runstrategy":      `(?s)^Instance.spec.runStrategy \(string\).*Values: Always, Halted`,
		"pool.hostSets[0].replicas": `^InstancePool.spec.hostSets.replicas \(integer, required\)`,
		"host.metadata.labels":      `map of string`,
	} {
		assert.Regexp(t, want, nowhere.ok("explain "+path), path)
	}
	assert.Contains(t, nowhere.fails(exitUsage, "explain instance.spec.image.uri"), "there are: name, tenant, url, checksum")
	assert.Contains(t, nowhere.fails(exitUsage, "explain instance.hostType.x"), "has no fields")
	assert.Equal(t, nowhere.ok("version"), nowhere.ok("--version"))
}

// completions gives what a shell would offer for the line's last word.
func (c console) completions(line string) []string {
	words := strings.Split(line, " ")
	code, stdout, stderr := runServerCommand(c.t, append([]string{"__complete", "--context=" + c.context}, words...)...)
	require.Zero(c.t, code)
	require.Regexp(c.t, `^Completion ended with directive: .*NoFileComp\n$`, stderr)
	offered := strings.Fields(stdout)
	return offered[:len(offered)-1]
}

// Its steps are in one test, which is not parallel, since they set completionPatience.
func TestCompletionOffersKindsAndNamesAndIsSilentWithoutAServer(t *testing.T) {
	defer func(was time.Duration) { completionPatience = was }(completionPatience)
	completionPatience = logtest.Patience
	server := apitest.New(t, "demo", "acme")
	demo, operator := consoleFor(t, server.Server.ClientURL(), "demo"), consoleFor(t, server.Server.ClientURL(), "fleet")
	demo.ok("apply -f -", instanceYAML("web-1"), instanceYAML("web-2"), poolYAML("workers", oneSmall, ""))
	operator.ok("apply --tenant acme -f -", instanceYAML("wiki"))
	logtest.Create(t, server.Log, api.Fleet, "host-1", &api.Host{Status: api.HostStatus{HostType: "small"}})
	for line, want := range map[string]string{
		"get ins": "instance instancepool", "describe instances w": "web-1 web-2", "events instance web-1 ": "",
		"delete instance web-1 ": "web-2", "stop instance web-2 ": "web-1", "extend w": "web-1 web-2 workers", "scale ": "workers",
		"get instance/we": "instance/web-1 instance/web-2", "get hosts ": "", "create instance a --type ": "small", "explain instance.spec.ima": "instance.spec.image",
	} {
		assert.Equal(t, strings.Fields(want), demo.completions(line), line)
	}
	for line, want := range map[string]string{
		"events instance ": "web-1 web-2 wiki", "restart --tenant acme ": "wiki", "host cordon ": "host-1", "sim show ": "host-1",
		"get instance wiki --tenant a": "acme",
	} {
		assert.Equal(t, strings.Fields(want), operator.completions(line), line)
	}

	completionPatience = time.Millisecond
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer mute.Close()
	for _, c := range []console{{t: t, context: "absent.json"}, consoleFor(t, "nats://"+mute.Addr().String(), "demo")} {
		assert.Empty(t, c.completions("get instance "))
		assert.Equal(t, []string{"subnet"}, c.completions("get sub"))
	}
}
