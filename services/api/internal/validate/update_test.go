package validate

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// samples has a spec of each kind: its example, unless one here is fuller or more awkward.
var samples = withExamples(map[string]string{
	"instance": "hostType: small, hostSelector: {rack: a}, " + strings.Replace(image, checksum, strings.ToUpper(checksum), 1) + `, sshKeys: ["` + publicKey + ` me\r\n"], userData: x, networkData: '{"links": []}',
		expiresAt: "2030-06-01T02:00:00+02:00", deletionProtection: false, restartTrigger: 2, templateParameters: {}`,
	"instancepool":         "hostSets: [{hostType: a, replicas: 0}], instance: {image: {url: 'oci://r.example/a'}, userData: x}",
	"secret":               `data: {a: text, empty: ""}`,
	"virtualnetwork":       "ipv4CIDR: 10.0.0.0/16",
	"subnet":               "virtualNetwork: net, ipv4CIDR: 10.0.2.0/24, dhcp: false, dnsServers: []",
	"securitygroup":        "virtualNetwork: net, ingress: [{protocol: tcp, portFrom: 22, portTo: 22}]",
	"externalip":           "pool: public",
	"externalipattachment": "externalIP: a, endpoint: {subnet: front, address: 10.0.1.9}",
	"natgateway":           "virtualNetwork: other, externalIP: a",
	"tenant":               "quota: {Instance: 1}",
	"networkclass":         "fabricManager: linux",
	"externalippool":       "cidrs: [198.51.100.0/24]",
	"healthpolicy":         `strategy: replace, maxUnhealthy: "10%", timeout: 90s`,
})

func withExamples(specs map[string]string) map[string]string {
	for _, kind := range api.Kinds() {
		specs[kind.Token()] = cmp.Or(specs[kind.Token()], example(kind))
	}
	return specs
}

// example is without its braces, as the specs of these tests are.
func example(kind api.Kind) string {
	return strings.TrimSuffix(strings.TrimPrefix(kinds.Of(kind).Example, "{"), "}")
}

func TestEveryKindsExampleIsAccepted(t *testing.T) {
	for _, kind := range api.Kinds() {
		assert.Empty(t, newWorld(t).apply(kind.Token()+" h1", "spec: "+kinds.Of(kind).Example).Problems, kind.Name)
	}
}

func TestNewResourceIsHeldAsItsDescriptorSaysAndAnUpdateKeepsTheStoredHolds(t *testing.T) {
	w := newWorld(t)
	assert.Equal(t, []string{"api"}, w.must("secret a", "{spec: {data: {a: b}}, status: {heldBy: [forged]}}").Object.Common().HeldBy)
	assert.Equal(t, []string{"networking"}, w.must("instance a", "spec: {"+noop+"}").Object.Common().HeldBy)
	w.Catalog.Lookup(target("secret a").Key()).Common().HeldBy = nil
	assert.Empty(t, w.must("secret a", "spec: {data: {a: c}}").Object.Common().HeldBy)
}

func TestManifestAndReadResourceBothApplyAgainAsUnchanged(t *testing.T) {
	for _, kind := range api.Kinds() {
		w, what, manifest := newWorld(t), kind.Token()+" h1", "spec: {"+samples[kind.Token()]+"}"
		require.NotEqual(t, events.ResultUnchanged, w.must(what, manifest).Result, what)
		stored := w.Catalog.Lookup(target(what).Key())
		stored.Head().Metadata.Revision, stored.Common().Phase = 3, api.PhasePending
		read := encode(t, stored)
		stored.Head().Metadata.Revision, stored.Common().Phase = 9, api.PhaseReady
		w.now = now.AddDate(1, 0, 0)
		for _, data := range []string{manifest, read} {
			decision := w.must(what, data)
			assert.Equal(t, events.ResultUnchanged, decision.Result, data)
			assert.Empty(t, decision.Secrets)
		}
	}
}

func TestUpdateIsRefusedForExactlyWhatCannotChange(t *testing.T) {
	for _, c := range []struct{ kind, before, after, want string }{
		{"instance", noop, "hostType: big, template: noop, hostSelector: {a: b}, autoExternalIP: true", "spec.hostType Immutable"},
		{"instance", noop, noop + ", networkAttachments: [{subnet: default, securityGroups: [web]}], allowReplace: true", ""},
		{"instance", noop, noop + ", networkAttachments: [{subnet: front, address: 10.0.1.9}]", ""},
		{"instance", noop + ", networkAttachments: [{subnet: a, interface: a, primary: true}, {subnet: b, interface: b}]", noop, "spec.networkAttachments Required"},
		{"instance", noop + ", deletionProtection: true", noop + ", reinstallTrigger: 1", "spec.reinstallTrigger Forbidden"},
		{"instance", noop + ", deletionProtection: true", noop + `, expiresAt: "2031-01-01T00:00:00Z"`, "spec.expiresAt Invalid"},
		{"instance", noop + `, expiresAt: "2031-01-01T00:00:00Z"`, noop + ", deletionProtection: true", "spec.expiresAt Invalid"},
		{"instance", noop + `, expiresAt: "2031-01-01T00:00:00Z"`, noop + ", deletionProtection: true, expiresAt: null", ""},
		{"instancepool", samples["instancepool"], "hostSets: [{hostType: b, replicas: 5}], instance: {" + image + "}", ""},
		{"virtualnetwork", samples["virtualnetwork"], "ipv4CIDR: 10.0.0.0/8, networkClass: a", "spec.ipv4CIDR Immutable, spec.networkClass Immutable"},
		{"subnet", samples["subnet"], "virtualNetwork: b, ipv4CIDR: 10.0.3.0/24, dnsServers: [1.1.1.1]", "spec.virtualNetwork Immutable, spec.ipv4CIDR Immutable, spec.dhcp Immutable"},
		{"securitygroup", samples["securitygroup"], "virtualNetwork: b", "spec.virtualNetwork Immutable"},
		{"externalip", samples["externalip"], "", "spec.pool Immutable"},
		{"externalipattachment", samples["externalipattachment"], "externalIP: b, instance: a", "spec.externalIP Immutable, spec.instance Immutable, spec.endpoint Immutable"},
		{"natgateway", samples["natgateway"], "virtualNetwork: b, externalIP: b", "spec.virtualNetwork Immutable, spec.externalIP Immutable"},
		{"networkclass", samples["networkclass"], "k8sManager: ovn, attachBeforeImaging: true, default: true", "spec.fabricManager Immutable, spec.k8sManager Immutable, spec.default Conflict"},
		{"externalippool", samples["externalippool"], "cidrs: [203.0.113.0/24], networkClass: a", "spec.cidrs Immutable, spec.networkClass Immutable"},
	} {
		w := newWorld(t)
		w.must(c.kind+" a", "spec: {"+c.before+"}")
		assert.ElementsMatch(t, split(c.want), faults(w.apply(c.kind+" a", "spec: {"+c.after+"}")), "%s: %s", c.kind, c.after)
	}
}

func TestTheExternalAddressIsGivenUpOnlyOnPurpose(t *testing.T) {
	for request, want := range map[string]string{
		"spec: {" + noop + "}":                              "spec.autoExternalIP Required",
		"spec: {" + noop + ", autoExternalIP: false}":       "",
		"spec: {" + noop + ", autoExternalIP: null}":        "",
		"{metadata: {generation: 1}, spec: {" + noop + "}}": "",
	} {
		w := newWorld(t)
		w.must("instance a", "spec: {"+noop+", autoExternalIP: true}")
		assert.ElementsMatch(t, split(want), faults(w.apply("instance a", request)), request)
		assert.Equal(t, want != "", w.instance("a").Spec.AutoExternalIP, request)
	}
}

func TestWhatIsOnTheDiskChangesOnlyWithARaisedTrigger(t *testing.T) {
	for field, change := range map[string]string{
		"spec.image.url":          strings.Replace(image, "a.qcow2", "b.qcow2", 1),
		"spec.image.checksum":     strings.Replace(image, checksum, strings.Repeat("cd", 32), 1),
		"spec.image.checksumType": strings.Replace(image, "}", ", checksumType: sha256}", 1),
		"spec.image.format":       strings.Replace(image, "}", ", format: raw}", 1),
		"spec.template":           image + ", template: raid",
		"spec.templateParameters": image + ", templateParameters: {a: b}",
		"spec.sshKeys":            image + ", sshKeys: [" + publicKey + "]",
		"spec.userData":           image + ", userData: x",
		"spec.networkData":        image + `, networkData: '{"links": []}'`,
	} {
		w, template := newWorld(t), ""
		if w.Templates = []string{"raid"}; field == "spec.templateParameters" {
			template = ", template: raid"
		}
		change += template
		for _, name := range []string{"waiting", "planned", "placed"} {
			w.must("instance "+name, "spec: {hostType: a, reinstallTrigger: 2, "+image+template+"}")
		}
		w.instance("planned").Status.Install = &api.Install{State: api.InstallPlanned}
		w.instance("placed").Status.Host = &api.HostRef{Name: "h1"}
		w.must("instance waiting", "spec: {hostType: a, "+change+"}")
		for _, name := range []string{"planned", "placed"} {
			assert.Equal(t, []string{field + " Immutable"}, faults(w.apply("instance "+name, "spec: {hostType: a, reinstallTrigger: 2, "+change+"}")))
			w.must("instance "+name, "spec: {hostType: a, reinstallTrigger: 3, "+change+"}")
		}
		assert.NotNil(t, w.instance("placed").Status.Host, "status is kept")
	}
}

func TestOldFileNeverReinstallsRestartsOrUnprotects(t *testing.T) {
	w := newWorld(t)
	old := "spec: {" + noop + ", restartTrigger: 1}"
	w.must("instance a", old)
	w.must("instance a", "spec: {"+noop+", restartTrigger: 4, reinstallTrigger: 2, runStrategy: Halted}")
	w.must("instance a", "spec: {"+noop+", deletionProtection: true}")
	assert.Equal(t, events.ResultUnchanged, w.must("instance a", old).Result)
	spec := w.instance("a").Spec
	assert.Equal(t, []any{int64(4), int64(2), api.RunHalted, true}, []any{spec.RestartTrigger, spec.ReinstallTrigger, spec.RunStrategy, *spec.DeletionProtection})
}

func TestExpiryIsKeptUnlessItIsNull(t *testing.T) {
	w := newWorld(t)
	w.must("instance a", `spec: {`+noop+`, expiresAt: "2030-01-01T03:00:00+02:00"}`)
	w.must("instance a", "spec: {"+noop+"}")
	assert.Equal(t, now.Add(time.Hour), *w.instance("a").Spec.ExpiresAt)
	w.must("instance a", "spec: {"+noop+", expiresAt: null}")
	assert.Nil(t, w.instance("a").Spec.ExpiresAt)
}

func TestLabelsAreReplacedAnnotationsMergedAndNeitherRaisesTheGeneration(t *testing.T) {
	w := newWorld(t)
	w.must("instance a", "{metadata: {labels: {a: b}, annotations: {one: '1', two: '2'}}, spec: {"+imaged+", userData: x}}")
	spec := w.instance("a").Spec
	w.must("instance a", "metadata: {annotations: {one: null, three: '3', absent: null}}")
	meta := w.instance("a").Metadata
	assert.Equal(t, []any{map[string]string{"a": "b"}, map[string]string{"two": "2", "three": "3"}, int64(1)}, []any{meta.Labels, meta.Annotations, meta.Generation})
	assert.Equal(t, spec, w.instance("a").Spec)

	w.must("instance a", "spec: {"+noop+"}")
	meta = w.instance("a").Metadata
	assert.Equal(t, []any{0, 2, int64(2)}, []any{len(meta.Labels), len(meta.Annotations), meta.Generation})
}

func TestPreconditionsHoldForUpdatesAndDeletions(t *testing.T) {
	for _, deletion := range []bool{false, true} {
		w := newWorld(t)
		assert.Equal(t, []string{"metadata.uid Conflict"}, faults(w.decide("subnet front", "metadata: {uid: other}", deletion)))
		assert.Equal(t, []string{"metadata.generation Conflict"}, faults(w.decide("subnet front", "metadata: {generation: 2}", deletion)))
		assert.Contains(t, faults(w.decide("subnet absent", "metadata: {uid: uid-absent}", deletion)), "metadata.uid Conflict")
		assert.Empty(t, w.decide("subnet front", "metadata: {uid: uid-front, generation: 1}", deletion).Problems)
	}
}

func TestOperatorSetsAHostsLabelsButNotItsFacts(t *testing.T) {
	w := newWorld(t)
	w.must("host h1", "metadata: {labels: {rack: a}}")
	w.must("host h1", "spec: {cordoned: true, recoverTrigger: 2}")
	host := w.must("host h1", "spec: {recoverTrigger: 1}").Object.(*api.Host)
	assert.Equal(t, api.HostSpec{Cordoned: new(true), RecoverTrigger: 2}, host.Spec)
	assert.Equal(t, map[string]string{"metalbus.io/type": "big iron", "rack": "a"}, host.Metadata.Labels)
	assert.Equal(t, map[string]string{"metalbus.io/type": "big iron"}, w.must("host h1", "metadata: {labels: {}}").Object.Head().Metadata.Labels)
	assert.Equal(t, []string{"metadata.labels.metalbus.io/new Forbidden", "metadata.labels.metalbus.io/type Forbidden"},
		faults(w.apply("host h1", "metadata: {labels: {metalbus.io/type: small, metalbus.io/new: a}}")))
	assert.Equal(t, []string{"kind Forbidden"}, faults(w.delete("host h1", "")))
}

func TestOnlyTheOperatorSetsAnOwnerThatLivesAndNothingIsAdopted(t *testing.T) {
	w := newWorld(t)
	w.must("instance a", "spec: {"+noop+"}")
	w.must("externalip by-hand", "spec: {}")
	const owned = "{metadata: {owner: {kind: Instance, name: a, uid: uid-a}}, spec: {}}"
	assert.Equal(t, []string{"metadata.owner Forbidden"}, faults(w.apply("externalip auto", owned)))

	w.operator = true
	conflict := []string{"metadata.owner Conflict"}
	assert.Equal(t, conflict, faults(w.apply("externalip by-hand", owned)))
	assert.Equal(t, conflict, faults(w.apply("externalip auto", strings.Replace(owned, "uid-a", "earlier", 1))))
	assert.Equal(t, new(resource.RefOf(w.instance("a"))), w.must("externalip auto", owned).Object.Head().Metadata.Owner)
	require.Empty(t, w.delete("instance a", "").Problems)
	assert.Equal(t, conflict, faults(w.apply("externalip late", owned)))

	w.operator = false
	assert.Equal(t, events.ResultUnchanged, w.must("externalip auto", owned).Result)
	assert.Equal(t, events.ResultUnchanged, w.must("externalip auto", "spec: {}").Result)
}

func TestDeletionIsRecordedOnceAndForcedOnlyByTheOperator(t *testing.T) {
	w := newWorld(t)
	assert.Equal(t, []string{"metadata.name NotFound"}, faults(w.delete("instance a", "")))
	w.must("instance a", "spec: {"+noop+", deletionProtection: true}")
	w.operator = true
	assert.Equal(t, []string{"spec.deletionProtection Forbidden"}, faults(w.delete("instance a", "force: true")))
	assert.Equal(t, []string{"metadata.uid Conflict", "spec.deletionProtection Forbidden"}, faults(w.delete("instance a", "metadata: {uid: another}")))
	w.operator = false
	w.must("instance a", "spec: {"+noop+", deletionProtection: false}")
	assert.Equal(t, []string{"force Forbidden"}, faults(w.delete("instance a", "force: true")))

	assert.Equal(t, events.Deleting, w.delete("instance a", "").What)
	again := w.delete("instance a", "")
	assert.Equal(t, []any{events.ResultDeleting, events.What("")}, []any{again.Result, again.What})
	assert.Equal(t, []string{"metadata.name Conflict"}, faults(w.apply("instance a", "spec: {"+noop+"}")))

	w.operator, w.now = true, now.Add(time.Hour)
	require.Empty(t, w.delete("instance a", "force: true").Problems)
	assert.Equal(t, &api.Deletion{RequestedAt: now, ForcedAt: w.now}, w.instance("a").Metadata.Deletion)
	assert.EqualValues(t, 3, w.instance("a").Metadata.Generation)
}

// Each value of each sample is replaced in turn by one of every JSON type.
func TestAnyValueAnywhereIsRefusedOrGivesAResourceThatAppliesAgain(t *testing.T) {
	accepted := 0
	for kind, spec := range samples {
		var tree any
		require.NoError(t, yaml.Unmarshal([]byte("spec: {"+spec+"}"), &tree))
		for _, value := range []any{nil, true, 0, -1, 1e30, "", "x", []any{}, []any{nil}, []any{1}, map[string]any{}, map[string]any{"": nil}} {
			eachReplacement(tree, value, func() {
				w := newWorld(t)
				if decision := w.apply(kind+" a", encode(t, tree)); len(decision.Problems) == 0 {
					accepted++
					assert.Equal(t, events.ResultUnchanged, w.must(kind+" a", encode(t, decision.Object)).Result, encode(t, tree))
				}
			})
		}
	}
	assert.NotZero(t, accepted)
}

func eachReplacement(tree, value any, try func()) {
	replace := func(original any, set func(any)) {
		set(value)
		try()
		set(original)
		eachReplacement(original, value, try)
	}
	switch tree := tree.(type) {
	case map[string]any:
		for name, member := range tree {
			replace(member, func(v any) { tree[name] = v })
		}
	case []any:
		for i, item := range tree {
			replace(item, func(v any) { tree[i] = v })
		}
	}
}
