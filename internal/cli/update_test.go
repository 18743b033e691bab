package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/testkit/apitest"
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

func withUserData(name string, moreSpec ...string) string {
	return strings.Replace(instanceYAML(name, append(moreSpec, "userData: hush")...), "template: noop", "image: {url: 'oci://registry.example/a', user: me}", 1)
}

func TestChangeOfTheSpecUndoesNoLabelThatIsSetMeanwhile(t *testing.T) {
	server, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a"))
	_, err := edit(t.Context(), target{client: client.New(server.NATS, "demo"), kind: instanceKind, name: "a"}, func(*api.Instance) (map[string]any, error) {
		demo.ok("label instance/a late=yes tier-")
		return map[string]any{"runStrategy": api.RunHalted}, nil
	})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"late": "yes"}, fetched[api.Instance](demo, "instance/a").Metadata.Labels)
}

func TestMaintenanceNowDropsAnEarlierStartTime(t *testing.T) {
	server, _, operator := newConsoles(t)
	logtest.Create(t, server.Log, api.Fleet, "h", &api.Host{})
	operator.ok("host maintain h --reason fans --at 48h")
	operator.ok("host maintain h --reason fans")
	assert.Equal(t, &api.Maintenance{Reason: "fans"}, fetched[api.Host](operator, "host/h").Spec.Maintenance)
}

func TestLabelChangesOnlyTheLabelsThatItNames(t *testing.T) {
	server, demo, operator := newConsoles(t)
	demo.ok("apply -f -", withUserData("a"), instanceYAML("b"))
	before := fetched[api.Instance](demo, "instance/a")
	assert.Equal(t, "instance a updated\ninstance b updated\n", demo.ok("label instances -l tier=web zone=no empty="))
	assert.Contains(t, demo.fails(exitRejected, "label instance a zone=b"), "--overwrite")
	assert.Contains(t, demo.fails(exitRejected, "label instance a bad=*"), "metadata.labels.bad")
	demo.ok("label instance a zone=b tier- absent- --overwrite")
	after := fetched[api.Instance](demo, "instance/a")
	assert.Equal(t, map[string]string{"zone": "b", "empty": ""}, after.Metadata.Labels)
	assert.Equal(t, before.Spec, after.Spec)
	demo.ok("label instance a zone- empty-")
	assert.Empty(t, fetched[api.Instance](demo, "instance/a").Metadata.Labels)

	assert.Contains(t, operator.fails(exitUsage, "label instances -l tier=web a=b"), "--tenant")
	logtest.Create(t, server.Log, api.Fleet, "small", &api.HostType{})
	assert.Contains(t, demo.fails(exitRejected, "label hosttype/small a=b"), "the operator's")
}

func TestPatchKeepsWhatItLeavesAlone(t *testing.T) {
	_, demo, _ := newConsoles(t)
	demo.ok("apply -f -", withUserData("a"))
	want := fetched[api.Instance](demo, "instance/a").Spec
	require.NotEmpty(t, want.UserDataDigest)
	patched := func(options, patch string) api.Instance {
		demo.ok("patch instance/a --patch-file - "+options, patch)
		return fetched[api.Instance](demo, "instance/a")
	}
	got := patched("", "metadata: {labels: {tier: null, build: 010}}\nspec: {deletionProtection: true}")
	assert.Equal(t, map[string]string{"build": "010"}, got.Metadata.Labels)
	assert.True(t, orZero(got.Spec.DeletionProtection))

	got = patched("--type json", `[{"op": "remove", "path": "/spec/deletionProtection"}, {"op": "remove", "path": "/spec/image/user"},
		{"op": "add", "path": "/spec/networkAttachments/0/securityGroups/-", "value": "web"}]`)
	want.DeletionProtection, want.Image.User, want.NetworkAttachments[0].SecurityGroups = new(false), "", []string{"default", "web"}
	assert.Equal(t, want, got.Spec)

	for patch, why := range map[string]string{
		`[{"op": "test", "path": "/spec/hostType", "value": "large"}]`:                                                                            "does not apply",
		`[{"op": "replace", "path": "/metadata/generation", "value": 1}]`:                                                                         "generation",
		`[{"op": "replace", "path": "/metadata/name", "value": "b"}]`:                                                                             "metadata.name",
		`[{"op": "replace", "path": "/spec", "value": 1}]`:                                                                                        "spec",
		"[" + strings.Repeat(`{"op": "copy", "from": "/spec", "path": "/spec/networkAttachments/-"},`, 40) + `{"op": "remove", "path": "/spec"}]`: "does not apply",
	} {
		assert.Contains(t, demo.fails(exitRejected, "patch instance/a --type json --patch-file -", patch), why)
	}
	assert.Equal(t, want, fetched[api.Instance](demo, "instance/a").Spec)
}

// It is not parallel, since it sets the editor.
func TestEditAppliesWhatWasSavedOrKeepsTheFile(t *testing.T) {
	server := apitest.New(t, "demo")
	demo, scratch := consoleFor(t, server.Server.ClientURL(), "demo"), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	demo.ok("apply -f -", withUserData("a", "expiresAt: 2999-01-01T00:00:00Z"))
	demo.ok(`patch instance/a -p {"metadata":{"annotations":{"old":"x"}}}`)
	want := fetched[api.Instance](demo, "instance/a").Spec

	// This editor waits for its turn, so that the test can come between the reading and the saving.
	turn := filepath.Join(t.TempDir(), "turn")
	require.NoError(t, unix.Mkfifo(turn, 0o600))
	editing := func(script, meanwhile string, code int) string {
		t.Setenv("VISUAL", "echo opened; read _ <"+turn+"; sed -i -e '"+script+"'")
		job := demo.start("edit instance/a")
		job.expect("opened")
		demo.ok(meanwhile)
		require.NoError(t, os.WriteFile(turn, []byte("\n"), 0o600))
		_, stderr := job.end(code)
		return stderr
	}
	assert.Contains(t, editing("", "get instances", 0), "Nothing was changed")
	editing("/expiresAt/d; /old: x/d; s/tier: web/tier: db/", "label instance/a late=yes", 0)
	got := fetched[api.Instance](demo, "instance/a")
	want.ExpiresAt = nil
	assert.Equal(t, want, got.Spec)
	assert.Equal(t, map[string]string{"tier": "db", "late": "yes"}, got.Metadata.Labels)
	assert.Empty(t, got.Metadata.Annotations)
	left, _ := filepath.Glob(filepath.Join(scratch, "metalbus-*"))
	assert.Empty(t, left)

	stderr := editing("s/Always/Halted/", "restart a", exitRejected)
	assert.Contains(t, stderr, "Conflict")
	_, path, _ := strings.Cut(strings.TrimSpace(stderr), "is kept in ")
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(kept), "Halted")
	assert.Contains(t, editing("s/name: a/name: b/", "get instances", exitUsage), "only instance a")
	assert.Equal(t, api.RunAlways, fetched[api.Instance](demo, "instance/a").Spec.RunStrategy)
}

func TestRemovingAPoolsProtectionTurnsItOff(t *testing.T) {
	was := decodeObject([]byte(`{"spec": {"instance": {"template": "noop", "deletionProtection": true}}}`))
	is := decodeObject([]byte(`{"spec": {"instance": {"template": "noop"}}}`))
	assert.Equal(t, jsonObject{"instance": jsonObject{"deletionProtection": false}}, patchBetween(was, is)["spec"])
}
