package validate

import (
	"strings"
	"testing"

	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestSecretKeepsOnlyDigestsOfTheKeysThatAnUpdateNames(t *testing.T) {
	w := newWorld(t)
	first := w.must("secret s", `spec: {data: {a: "-----BEGIN PRIVATE KEY-----", b: "http://u:p@h/", c: gone}}`)
	assert.NotRegexp(t, "PRIVATE|u:p|gone", encode(t, first.Object))
	assert.Len(t, first.Secrets, 3)

	kept := first.Object.(*api.Secret).Spec.DataDigests["a"]
	second := w.must("secret s", `spec: {dataDigests: {a: "`+kept+`", b: stale}, data: {b: new}}`)
	assert.Equal(t, []string{"new"}, second.Secrets)
	assert.ElementsMatch(t, []string{kept, w.secretStore.Digest("new")}, kinds.Digests(second.Object))
}

func TestBadSecretOrReferenceNamesTheField(t *testing.T) {
	w := newWorld(t)
	w.must("secret full", "spec: {data: {a: "+strings.Repeat("x", 64<<10)+"}}")
	for _, c := range [][3]string{
		{"secret s", "data: {a: " + strings.Repeat("x", 64<<10+1) + "}", "spec.data.a TooLarge"},
		{"secret s", "", "spec.data Required"},
		{"secret s", "data: {a/b: x}", "spec.data.a/b Invalid"},
		{"secret s", "dataDigests: {a: unknown}", "spec.dataDigests.a NotFound"},
		{"secret s", `dataDigests: {a: ""}`, "spec.dataDigests.a Required"},
		{"instance i", noop + ", userData: x, userDataSecret: {name: s, key: k}", "spec.userDataSecret Invalid"},
		{"instance i", noop + ", networkDataSecret: {name: S}", "spec.networkDataSecret.name Invalid, spec.networkDataSecret.key Required"},
	} {
		assert.Equal(t, split(c[2]), faults(w.apply(c[0], "spec: {"+c[1]+"}")))
	}
}

func TestAnotherSecretNeedsAReinstall(t *testing.T) {
	w := newWorld(t)
	w.must("instance i", "spec: {"+imaged+", userDataSecret: {name: s, key: a}}")
	w.instance("i").Status.Host = &api.HostRef{Name: "h1"}
	const changed = imaged + ", userDataSecret: {name: s, key: b}"
	assert.Equal(t, []string{"spec.userDataSecret Immutable"}, faults(w.apply("instance i", "spec: {"+changed+"}")))
	w.must("instance i", "spec: {"+changed+", reinstallTrigger: 1}")
}

func TestImagePrefixesBindEachNewInstall(t *testing.T) {
	w := newWorld(t)
	const old = "hostType: small, "
	w.must("instance old", "spec: {"+old+image+"}")
	w.ImagePrefixes = []string{"https://good.example/"}
	w.must("instance old", "spec: {"+old+image+", runStrategy: Halted}")
	w.must("instance good", `spec: {hostType: small, image: {url: "https://good.example/a", checksum: "https://good.example/SUMS"}}`)
	for _, c := range [][3]string{
		{"instance old", old + image + ", reinstallTrigger: 1", "spec.image.url"},
		{"instance new", old + image, "spec.image.url"},
		{"instance new", old + `image: {url: "https://good.example/a", checksum: "https://other.example/SUMS"}`, "spec.image.checksum"},
		{"instancepool p", "hostSets: [{hostType: a, replicas: 1}], instance: {" + image + "}", "spec.instance.image.url"},
	} {
		assert.Equal(t, []string{c[2] + " Forbidden"}, faults(w.apply(c[0], "spec: {"+c[1]+"}")))
	}
}

func TestOldManifestUndoesNoRevocation(t *testing.T) {
	w := newWorld(t)
	pair, err := nkeys.CreateUser()
	require.NoError(t, err)
	user, err := pair.PublicKey()
	require.NoError(t, err)
	apply := func(spec string) api.TenantSpec {
		return w.must("tenant demo", "spec: {"+spec+"}").Object.(*api.Tenant).Spec
	}
	apply("revokeTrigger: 1")
	apply("revokedUsers: [" + user + "]")
	assert.Equal(t, api.TenantSpec{RevokeTrigger: 1, RevokedUsers: []string{user}}, apply(""))
	assert.Equal(t, api.TenantSpec{RevokeTrigger: 2}, apply("revokeTrigger: 2, revokedUsers: ["+user+"]"))
	assert.Equal(t, []string{"spec.revokedUsers[0] Invalid"}, faults(w.apply("tenant demo", `spec: {revokedUsers: ["*"]}`)))
}
