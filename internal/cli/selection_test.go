package cli

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestGetTakesTheFormsOfKubectl(t *testing.T) {
	_, demo, operator := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a", "restartTrigger: 9007199254740991"), instanceYAML("b"), poolYAML("p", oneSmall, ""))
	operator.ok("apply -f -", "{kind: Image, metadata: {name: shared}, spec: {url: 'oci://registry.example/a'}}")
	for line, want := range map[string]string{
		"instance/a pool/p instance/a -o name": "instance/a\ninstancepool/p\n",
		"instances b a -o name":                "instance/b\ninstance/a\n",
		"instances,pools -l !tier -o name":     "instancepool/p\n",
		"all -o name":                          "instance/a\ninstance/b\ninstancepool/p\nvirtualnetwork/default\nsubnet/default\nsecuritygroup/default\n",
		"images -o name":                       "image/shared\n",

		"instance/a -o jsonpath={.spec.restartTrigger}":                            "9007199254740991",
		"instance/a -o jsonpath={.status.absent}":                                  "",
		"instances -o jsonpath={.items[*].metadata.name}":                          "a b",
		"instances -o jsonpath={.items[?(@.spec.restartTrigger>1)].metadata.name}": "a",
		`instances -o jsonpath={.items[0].metadata.labels}{"\t\x1b\n"}`:            `{"tier":"web"}` + "\t\\x1b\n",
	} {
		assert.Equal(t, want, demo.ok("get "+line), line)
	}
	assert.Regexp(t, `^NAME .* AGE +LABELS\ninstance/a .* tier=web\n\nNAME +PHASE +WANTED.*\ninstancepool/p .* a=b\n$`, demo.ok("get instance/a pool/p --show-labels"))
	assert.Regexp(t, `^a +Pending .*\nb +Pending .*\n$`, demo.ok("get instances --no-headers"))
	assert.Equal(t, "instance/a\n", operator.ok("get -n demo instance/a -o name"))
	assert.Equal(t, 2, strings.Count(demo.ok("describe instances -l tier=web"), "\nSpec:"))

	stdout, stderr := demo.start("get instances a absent -o name").end(exitRejected)
	assert.Equal(t, "instance/a\n", stdout)
	assert.Contains(t, stderr, "absent")
}

func TestEveryCommandTakesKindSlashName(t *testing.T) {
	server, demo, operator := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a", "expiresAt: 2999-01-01T00:00:00Z"), poolYAML("p", oneSmall, ""))
	logtest.Create(t, server.Log, api.Fleet, "h", &api.Host{})
	for _, line := range []string{
		"describe instance/a", "events instance/a", "restart instance/a a", "stop instances/a", "start instance/a", "extend instance/a 1h",
		"scale pool/p 2", "scale instancepool/p --replicas=3", "rollout pool/p", "label instance/a x=y", "wait instance/a --for create",
	} {
		assert.NotEmpty(t, demo.ok(line), line)
	}
	assert.EqualValues(t, 1, fetched[api.Instance](demo, "instance/a").Spec.RestartTrigger)
	operator.ok("host cordon host/h")
	operator.ok("host maintain host/h --reason fans")
	assert.Equal(t, "instance a deleting\ninstancepool p deleting\n", demo.ok("delete instance/a pool/p"))
}

func TestMistakesInASelectionNeedNoServer(t *testing.T) {
	nowhere := console{t: t, context: filepath.Join(t.TempDir(), "absent.json")}
	for line, want := range map[string]string{
		"get instance/": "NAME is empty", "get instance/a b": "has no kind", "get instances pool/a": "not both", "get all a": "takes no NAME",
		"get all --watch": "one kind", "get instances -o jsonpath={.a": "unclosed", "stop pool/a": "not to instancepools", "ssh subnet/a": "not to subnets",
		"delete all": "--selector", "delete instances --selector=": "--selector", "delete instance a -l a=b": "not both", "delete -f - -l a=b": "either",
		"label instances a=b": "--selector", "label instance a": "KEY=VALUE", "label instance a b=c b-": "twice", "edit instances": "KIND NAME",
		"patch instance/a": "patch", "patch instance/a -p []": "--type json", "patch instance/a -p {} --type json": "list of operations",
		"patch instance/a -p {} --type strategic": "merge or json", "patch instance/a -p {a:1,a:1}": "duplicate key",
		"wait instance/a": "--for", "wait instance/a --for Ready": "condition=TYPE", "wait instance/a --for condition=Ready=yes": "True, False",
		"apply -f - --prune": "needs --selector", "apply -f - --prune --selector=": "needs --selector", "events --since yesterday": "how long ago",
	} {
		assert.Contains(t, nowhere.fails(exitUsage, line), want, line)
	}
}

func TestTablesShowHealthLinksAndReservations(t *testing.T) {
	server, demo, operator := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"),
		"{kind: SecurityGroup, metadata: {name: db}, spec: {virtualNetwork: default, ingress: [{protocol: tcp, fromGroup: web}, {protocol: icmp}], egress: [{protocol: all}]}}")
	server.Report(t, "demo", "a", events.HealthChanged, api.Condition{Type: api.ConditionHealthy, Status: api.False, Reason: "CriticalError"})
	logtest.Edit(t, server.Log, "demo", "a", func(i *api.Instance) {
		bond := &api.BondStatus{Mode: api.BondLACP, Interfaces: []string{"eth0", "eth1"}}
		i.Status.Install = &api.Install{Serial: 1}
		i.Status.NetworkAttachments = []api.AttachmentStatus{
			{Subnet: "back", Bond: bond, VLAN: 104, ReservedAddress: "10.1.0.2", AddedToInstall: 1},
			{Subnet: "front", Bond: bond, Primary: true, IPv6Address: "fd00::2", DNSName: "a.net.internal"},
		}
	})
	assert.Regexp(t, `HEALTH .*\na .* Critical `, demo.ok("get instances"))
	assert.Regexp(t, `fd00::2 +a\.net\.internal +back:eth0\+eth1\.104,front:eth0\+eth1 `, demo.ok("get instances -o wide"))
	assert.Regexp(t, `Set up by hand: +10.1.0.2 on eth0\+eth1.104, (?s:.*)back .* lacp of eth0, eth1 +104 `, demo.ok("describe instance/a"))
	assert.Regexp(t, ` any-IPv4,own-IPv6,group:web +anywhere\b`, demo.ok("get securitygroup/db -o wide"))

	logtest.Create(t, server.Log, api.Fleet, "h", &api.Host{Status: api.HostStatus{HostType: "small", Reservation: &api.Owner{Tenant: "acme", Name: "launch"}}})
	logtest.Create(t, server.Log, api.Fleet, "old", &api.Host{Status: api.HostStatus{HostType: "small", Stage: api.StageRetired}})
	assert.Regexp(t, `RESERVED .*\nh .* acme/launch `, operator.ok("get hosts"))
	assert.Equal(t, "1", strings.Fields(operator.ok("capacity"))[7], "a retired host is not in the total")
}

func TestTenantWatchesWhatTheOperatorShares(t *testing.T) {
	server, demo, _ := newConsoles(t)
	logtest.Create(t, server.Log, api.Fleet, "small", &api.HostType{})
	watch := demo.start("get hosttypes --watch")
	watch.expect("small")
	logtest.Create(t, server.Log, api.Fleet, "large", &api.HostType{})
	require.Contains(t, watch.expect(""), "large", "what has not changed is not shown again")
	logtest.Edit(t, server.Log, api.Fleet, "small", func(o *api.HostType) {
		o.Metadata.Deletion = &api.Deletion{RequestedAt: time.Now(), FinishedAt: time.Now()}
	})
	assert.Contains(t, watch.expect("Deleted"), "small")
	watch.interrupt()
	watch.end(0)
}
