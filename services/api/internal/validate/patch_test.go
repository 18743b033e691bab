package validate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

func (w *world) patched(what, patch string) api.Object {
	w.t.Helper()
	request := Request{Target: target(what), What: events.PatchRequested, Data: []byte(patch)}
	decision := w.Decide(request, Facts{Stored: w.Catalog.Lookup(request.Key()), Now: w.now, SecretStore: w.secretStore})
	require.Empty(w.t, decision.Problems)
	return decision.Object
}

func TestAPatchDropsOnlyTheDigestsOfTheSecretTextThatItChanges(t *testing.T) {
	w := newWorld(t)
	w.must("instancepool p", `{metadata: {labels: {imageDigest: abc}}, spec: {hostSets: [{hostType: small, replicas: 1}], instance: {`+image+`, userData: "#cloud-config"}}}`)
	pool := w.patched("instancepool p", `{"metadata": {"labels": {"image": "web"}}, "spec": {"allOrNone": true}}`).(*api.InstancePool)
	assert.Equal(t, map[string]string{"image": "web", "imageDigest": "abc"}, pool.Metadata.Labels)
	assert.NotEmpty(t, pool.Spec.Instance.UserDataDigest)
	assert.Empty(t, w.patched("instancepool p", `{"spec": {"instance": {"userData": null}}}`).(*api.InstancePool).Spec.Instance.UserDataDigest)

	w.must("secret s", "spec: {data: {a: one, b: two}}")
	secret := w.patched("secret s", `{"spec": {"data": {"a": null}}}`).(*api.Secret)
	assert.Equal(t, map[string]string{"b": w.secretStore.Digest("two")}, secret.Spec.DataDigests)
}
