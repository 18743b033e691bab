package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/testkit/apitest"
	"github.com/metalbus/metalbus/pkg/api"
)

// shop has the instances keep and old, and beside them much with the same label that is not the tenant's to prune.
func shop(t *testing.T) (server *apitest.API, demo, operator console) {
	server, demo, operator = newConsoles(t)
	demo.ok("apply -f -", instanceYAML("keep"), instanceYAML("old"), strings.Replace(instanceYAML("other"), "tier: web", "tier: db", 1))
	logtest.Edit(t, server.Log, "demo", "old", func(i *api.Instance) { i.Status.Host = &api.HostRef{Name: "host-7"} })
	demo.ok("label subnet/default tier=web")
	operator.ok("apply --tenant acme -f -", instanceYAML("theirs"))
	operator.ok("apply -f -", "{kind: Image, metadata: {name: shared, labels: {tier: web}}, spec: {url: 'oci://registry.example/a'}}")
	operator.ok("apply --tenant demo -f -", "{kind: Member, metadata: {name: ann, labels: {tier: web}}, spec: {role: viewer}}")
	member := &api.Instance{}
	member.Metadata.Labels, member.Metadata.Owner = map[string]string{"tier": "web"}, &api.OwnerRef{Kind: "InstancePool", Name: "p", UID: "u"}
	logtest.Create(t, server.Log, "demo", "p-1", member)
	return server, demo, operator
}

func beingDeleted(operator console) []string {
	return strings.Fields(operator.ok("get all,members -o jsonpath={.items[?(@.metadata.deletion)].metadata.name}"))
}

func manifestFolder(t *testing.T, documents ...string) string {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "inner"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "inner", "all.yaml"), []byte(strings.Join(documents, "\n---\n")), 0o600))
	return dir
}

func TestPruneListsAsksAndDeletesOnlyWhatTheManifestsLack(t *testing.T) {
	_, demo, operator := shop(t)
	dir := manifestFolder(t, instanceYAML("keep"), instanceYAML("new"))
	line := "apply --prune -l tier=web -R -f " + dir
	for _, answer := range []string{"", "n\n", "yes please\n"} {
		assert.Contains(t, demo.fails(exitOther, line, answer), "deletes them:\n  instance old: erases the disks of host-7\nGo on?")
	}
	assert.Contains(t, demo.fails(exitUsage, "apply --prune -l tier=web -f -", instanceYAML("keep")), "--yes")
	assert.Contains(t, demo.fails(exitUsage, "apply --prune -l tier=web -f "+dir), "-R")
	assert.Contains(t, demo.fails(exitUsage, "apply --prune --yes -l tier=db -R -f "+dir), "no document matches")
	assert.Contains(t, demo.fails(exitUsage, "apply --prune --yes -l tier=web -f -", "[]"), "no document matches")
	demo.ok(line + " --dry-run")
	demo.fails(exitRejected, "get instance/new")
	assert.Contains(t, demo.fails(exitRejected, "apply --prune --yes -l tier=web -f -", instanceYAML("keep"), instanceYAML("new", "flavor: x")), "nothing is pruned")
	// A manifest names this one, though without the label now.
	assert.Equal(t, "instance keep unchanged\n", demo.ok("apply --prune --yes -l tier=web -f -", instanceYAML("keep"), strings.Replace(instanceYAML("old"), "tier: web", "", 1)))
	require.Empty(t, beingDeleted(operator))

	assert.Equal(t, "instance keep unchanged\ninstance new created\ninstance old deleting\n", demo.ok(line, "y\n"))
	assert.Equal(t, "instance demo/keep unchanged\ninstance demo/new unchanged\n", operator.ok(line+" --tenant demo"))
	assert.Equal(t, []string{"old"}, beingDeleted(operator))
}

func TestOperatorPrunesOnlyWhereTheManifestsGoAndNoTenantOrHost(t *testing.T) {
	server, _, operator := shop(t)
	host := &api.Host{Spec: api.HostSpec{Enrol: api.EnrolErase}}
	host.Metadata.Labels = map[string]string{"tier": "web"}
	logtest.Create(t, server.Log, api.Fleet, "h", host)
	operator.ok("label tenant/acme tier=web")
	assert.Equal(t, "instance demo/keep unchanged\ninstance demo/old deleting\n",
		operator.ok("apply --prune --yes -l tier=web -f -", strings.Replace(instanceYAML("keep"), "name: keep", "name: keep, tenant: demo", 1)))
	assert.Equal(t, "hosttype small created\nimage fleet/shared deleting\n",
		operator.ok("apply --prune --yes -l tier=web -f -", "{kind: HostType, metadata: {name: small, labels: {tier: web}}, spec: {}}"))
}

// answerAfter is a person who does something else before they say yes.
type answerAfter func()

func (meanwhile answerAfter) Read(p []byte) (int, error) {
	meanwhile()
	return copy(p, "y\n"), io.EOF
}

func TestPruneSparesWhatChangedWhileItAsked(t *testing.T) {
	for _, change := range []string{"label instance/old tier-", "stop old"} {
		t.Run(change, func(t *testing.T) {
			_, demo, operator := shop(t)
			args := []string{"apply", "--prune", "-l", "tier=web", "-R", "-f", manifestFolder(t, instanceYAML("keep")), "--context", demo.context}
			assert.Equal(t, exitRejected, run(t.Context(), args, streams{in: answerAfter(func() { demo.ok(change) }), out: io.Discard, err: io.Discard}))
			assert.Empty(t, beingDeleted(operator))
		})
	}
}

func TestDeleteBySelectorPassesOverWhatMetalbusMade(t *testing.T) {
	_, demo, operator := shop(t)
	assert.Contains(t, operator.fails(exitUsage, "delete all -l tier=web"), "--tenant")
	assert.Equal(t, "instance keep (dry run)\ninstance old: erases the disks of host-7 (dry run)\n", demo.ok("delete all -l tier=web --dry-run"))
	assert.Empty(t, demo.ok("delete images -l tier=web"))
	demo.fails(exitRejected, "delete image/shared --dry-run")
	assert.Empty(t, demo.ok("delete instance/absent --ignore-not-found --wait"))
	require.Empty(t, beingDeleted(operator))
	_, stderr := demo.start("delete all -l tier=web").end(0)
	assert.Contains(t, stderr, "instance p-1 is passed over")
	assert.Equal(t, []string{"keep", "old"}, beingDeleted(operator))
}

func TestDiffShowsWhatApplyWouldStoreAndNoSecret(t *testing.T) {
	_, demo, _ := newConsoles(t)
	demo.ok("apply -f -", withUserData("a"), instanceYAML("b"))
	assert.Empty(t, demo.ok("diff -f -", withUserData("a"), instanceYAML("b")), "defaults are no difference")
	changed := strings.Replace(withUserData("a", "runStrategy: Halted"), "hush", "hushed", 1)
	stdout, stderr := demo.start("diff --prune -l tier=web -f -", changed, instanceYAML("c")).end(exitOther)
	assert.Empty(t, stderr)
	assert.NotContains(t, stdout, "hush")
	assert.Regexp(t, `(?s)^--- live/instance/a\n\+\+\+ applied/instance/a\n@@.*-  runStrategy: Always\n-  userDataDigest: \S+\n\+  runStrategy: Halted\n\+  userDataDigest: `+
		`.*applied/instance/c\n@@ -0,0 .*\+  name: c\n.*applied/instance/b\n.*-  name: b\n`, stdout)
	assert.Contains(t, demo.fails(exitRejected, "diff -f -", instanceYAML("b", "flavor: x")), "spec.flavor: is not a known field; there are: hostType")
	assert.Contains(t, demo.fails(exitRejected, "diff -f -", instanceYAML("B")), "stdin: document 1")
	assert.Empty(t, demo.ok("diff --prune -l tier=web -f -", withUserData("a"), instanceYAML("b")), "nothing was changed")
}

func TestAReservationIsTheOperatorsOwnAlthoughItHasAnOwner(t *testing.T) {
	reservation := &api.Reservation{Header: api.Header{Metadata: api.Metadata{Owner: &api.OwnerRef{Kind: "Tenant", Name: "demo"}}}}
	assert.False(t, madeByMetalbus(reservation))
}

func TestAPoolsProtectionIsNotSaidToRefuseItsDeletion(t *testing.T) {
	_, demo, _ := newConsoles(t)
	demo.ok("apply -f -", "{apiVersion: metalbus.io/v1, kind: InstancePool, metadata: {name: p}, "+
		"spec: {hostSets: [{hostType: small, replicas: 1}], instance: {template: noop, deletionProtection: true}}}")
	assert.Contains(t, demo.ok("delete pool p --dry-run"), "erases the disks of each member")
	assert.Contains(t, demo.ok("delete pool p"), "deleting")
}
