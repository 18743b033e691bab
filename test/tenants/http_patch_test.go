package tenants

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestAPatchChangesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	demo, web := callerOf(t, s.Tenant), " /v1/tenants/demo/instances/web"
	demo.must(http.StatusNotFound, "PATCH"+web, noImage)
	// No host has this type, so all of the spec can still change.
	made := decode[api.Instance](t, demo.must(http.StatusCreated, "PUT"+web, `{
		"metadata": {"labels": {"app": "web", "tier": "front"}, "annotations": {"a": "1", "b": "2"}},
		"spec": {"hostType": "huge", "userData": "#cloud-config", "expiresAt": "2099-01-01T00:00:00Z", "allowReplace": true,
			"image": {"url": "http://images.example/a.qcow2", "checksum": "`+strings.Repeat("a", 64)+`", "format": "qcow2"}}}`).body)
	patch := func(body string) api.Instance {
		return decode[api.Instance](t, demo.must(http.StatusOK, "PATCH"+web, body, "Content-Type: application/merge-patch+json").body)
	}

	got := patch(`{"metadata": {"labels": {"tier": null, "zone": "a"}, "annotations": {"a": null}}}`)
	assert.Equal(t, map[string]string{"app": "web", "zone": "a"}, got.Metadata.Labels)
	assert.Equal(t, map[string]string{"b": "2"}, got.Metadata.Annotations)
	assert.Equal(t, made.Spec, got.Spec)
	assert.Equal(t, made.Metadata.Generation, got.Metadata.Generation)

	got = patch(`{"spec": {"runStrategy": "Halted", "expiresAt": null, "allowReplace": null}}`)
	want := made.Spec
	want.RunStrategy, want.ExpiresAt, want.AllowReplace = api.RunHalted, nil, false
	assert.Equal(t, want, got.Spec)
	assert.Len(t, got.Metadata.Labels, 2)

	got = patch(`{"metadata": {"labels": null}, "spec": {"userData": null, "image": {"url": "oci://images.example/b:1"}}}`)
	assert.Equal(t, &api.Image{URL: "oci://images.example/b:1"}, got.Spec.Image)
	assert.Empty(t, got.Spec.UserDataDigest)
	assert.Empty(t, got.Metadata.Labels)

	assert.Contains(t, demo.must(http.StatusUnprocessableEntity, "PATCH"+web, `{"spec": {"runStrategi": "Always"}}`).body, "spec.runStrategi")
	assert.Contains(t, demo.must(http.StatusUnprocessableEntity, "PATCH"+web, `{"spec": {"deletionProtecton": null}}`).body, "spec.deletionProtecton")
	assert.Contains(t, demo.must(http.StatusUnprocessableEntity, "PATCH"+web, `{"spec": {"hostType": "small"}}`).body, "Immutable")
	demo.must(http.StatusUnprocessableEntity, "PATCH"+web, `{"metadata": 1, "spec": []}`)
	demo.must(http.StatusConflict, "PATCH"+web, `{"metadata": {"generation": 1}, "spec": {"runStrategy": "Always"}}`)
	demo.must(http.StatusBadRequest, "PATCH"+web, `[{"op": "remove", "path": "/spec"}]`)
	assert.Equal(t, got.Spec, patch(`{}`).Spec)

	keys := " /v1/tenants/demo/secrets/keys"
	before := decode[api.Secret](t, demo.must(http.StatusCreated, "PUT"+keys, `{"spec": {"data": {"kept": "1", "gone": "2"}}}`).body).Spec.DataDigests
	after := decode[api.Secret](t, demo.must(http.StatusOK, "PATCH"+keys, `{"spec": {"data": {"gone": null, "new": "2"}}}`).body).Spec.DataDigests
	assert.Equal(t, map[string]string{"kept": before["kept"], "new": before["gone"]}, after)
}

func TestARepeatedPowerActionHappensOnce(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	demo, web := callerOf(t, s.Tenant), "POST /v1/tenants/demo/instances/web/"
	act := func(action string, headers ...string) api.InstanceSpec {
		return decode[api.Instance](t, demo.must(http.StatusOK, web+action, "", headers...).body).Spec
	}
	for range 2 {
		assert.EqualValues(t, 1, act("restart", "Idempotency-Key: once").RestartTrigger)
	}
	demo.must(http.StatusConflict, web+"restart?generation=1", "")
	demo.must(http.StatusBadRequest, web+"restart", `{"metadata": {"generation": 1}}`)
	demo.must(http.StatusBadRequest, web+"start?force=true", "")

	require.EqualValues(t, 1, act("stop?force=true").ForceOffTrigger)
	site.Await(s.User, "web", site.In[*api.Instance](api.PhaseStopped))
	assert.Contains(t, demo.must(http.StatusConflict, web+"restart", "").body, "it is stopped")
	assert.EqualValues(t, 1, act("start").RestartTrigger)
	site.Await(s.User, "web", site.In[*api.Instance](api.PhaseReady))

	history, err := io.ReadAll(demo.follow("/v1/tenants/demo/events?kind=instance&follow=false").lines)
	require.NoError(t, err)
	assert.Contains(t, string(history), "io.metalbus.instance.stopped")
}
