package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

// Only api runs in these tests, so no BMC is called.
const twoServers = "Name;BMC;User;Password;MAC;Rack\nA;127.0.0.1:1;root;hunter2;5254.0000.0001;R7\nB;127.0.0.1:2;root;hunter3;;R7\n"

func TestImportChangesOnlyWhatTheFileHasChanged(t *testing.T) {
	server, _, operator := newConsoles(t)
	const line = "host import - --erase --type small"
	assert.Contains(t, operator.ok(line+" --dry-run", twoServers), "2 hosts: 2 created (dry run)")
	assert.Empty(t, eventlog.List[*api.Host](server.Log))
	assert.Empty(t, eventlog.List[*api.Secret](server.Log))

	assert.Equal(t, "[1/2] host a created\n[2/2] host b created\n2 hosts: 2 created\n", operator.ok(line+" --insecure", twoServers))
	assert.Equal(t, api.HostSpec{
		Enrol: api.EnrolErase, HostType: "small", Ports: []api.HostPort{{MAC: "52:54:00:00:00:01", Provisioning: true}},
		BMC: &api.BMC{Address: "redfish://127.0.0.1:1", CredentialsSecret: "bmc-a", Insecure: true},
	}, fetched[api.Host](operator, "host a").Spec)

	operator.ok("apply -f -", "{kind: Host, metadata: {name: a, labels: {rack: R7, team: db}}, spec: {cordoned: true}}")
	before := fetched[api.Host](operator, "host a")
	assert.Contains(t, operator.ok(line, twoServers), "2 hosts: 2 unchanged")
	assert.Contains(t, operator.ok(line, "name,bmc,user,password\na,127.0.0.1:1,root,hunter4"), "1 host: 1 updated")
	assert.Equal(t, before, fetched[api.Host](operator, "host a"), "a password is in the Secret alone")

	history := operator.ok("events -o json")
	require.Contains(t, history, "bmc-a")
	assert.NotContains(t, history, "hunter")
}

func TestImportSendsNothingOfAFileThatItCannotReadOrWasNotToldWhatToDoWith(t *testing.T) {
	server, tenant, operator := newConsoles(t)
	assert.Contains(t, operator.fails(exitUsage, "host import - --type small", twoServers), "give either --erase")
	assert.Contains(t, operator.fails(exitUsage, "host import - --erase --adopt", twoServers), "give either --erase")
	assert.Contains(t, operator.fails(exitUsage, "host import - --erase --type small", twoServers+"C;;root;x\n"), "row 4: bmc: is missing")
	assert.Contains(t, operator.fails(exitRejected, "host import - --erase", twoServers), "give --type")
	assert.Contains(t, tenant.fails(exitRejected, "host import - --erase --type small", twoServers), "the operator's")
	assert.Empty(t, eventlog.List[*api.Host](server.Log))
	assert.Empty(t, eventlog.List[*api.Secret](server.Log))
}

func TestRejectedRowLeavesItsHostAndPasswordAsTheyWere(t *testing.T) {
	server, _, operator := newConsoles(t)
	operator.ok("host import - --adopt --type small", twoServers)
	logtest.Edit(t, server.Log, api.Fleet, "a", func(h *api.Host) { h.Status.ExternalID = "node" })
	before := fetched[api.Secret](operator, "secret bmc-a").Spec
	stdout, stderr := operator.start("host import - --adopt --type small",
		"name,bmc,user,password\na,127.0.0.1:9,root,other\nc,ipmi://127.0.0.1,root,x\nd,127.0.0.1:4,root,x").end(exitRejected)
	assert.Regexp(t, `row 2: .*another BMC(?s:.*)row 3: .*spec.ports`, stderr)
	assert.Contains(t, stdout, "3 hosts: 1 created, 2 rejected")
	assert.Equal(t, before, fetched[api.Secret](operator, "secret bmc-a").Spec)
	operator.fails(exitRejected, "get secret bmc-c")
}
