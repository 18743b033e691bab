//go:build real

package console

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestTenantTakesAnInstanceThroughItsLifeWithNoReload(t *testing.T) {
	t.Parallel()
	r := newRack(t, t.TempDir(), 1)
	b := signedIn(t, r.Tenant)
	assert.NotContains(t, eval[string](b, "location.href"), r.Tenant.Token)
	b.until("window.neverReloaded = true")
	b.sees("main", "No instances yet")

	b.click("a", "Create instance")
	b.fill("#name", "web")
	assert.Equal(t, 3, eval[int](b, `document.querySelectorAll("form [required]").length`))
	b.sees("#hostType-hint", "small (1 free)")
	b.fill("#hostType", "small")
	b.fill("#image", site.Image.URL)
	b.sees("#checksum-hint", "http://127.0.0.1:9/SHA256SUMS")
	b.click("label", "external address")
	b.click("button", "Create")
	b.sees(".title", "Ready")
	web := site.Get[*api.Instance](r.user, "web")
	assert.Equal(t, "http://127.0.0.1:9/SHA256SUMS", web.Spec.Image.Checksum)
	b.sees(".run li", "Ready")
	for _, step := range []string{"Host assigned", "Provisioned", "Network attached", "Powered on", "Address discovered", "Ready"} {
		assert.Regexp(t, `\d (ms|s)$`, eval[string](b, showing(".run li", step)+"?.textContent ?? ''"), step)
	}
	b.sees("[aria-label=Events]", "ready")

	b.click("nav a", "Networks")
	b.sees(".drawing li li li", web.Status.PrimaryAddress)
	b.sees(".drawing li li li .external", web.Status.ExternalAddress)
	b.click(".drawing a", "web")

	r.operate("sim", "health", "host-1", "Critical")
	b.sees("main [role=alert]", "Critical")
	r.operate("sim", "health", "host-1", "OK")
	b.lacks("main [role=alert]", "")
	b.sees(".title", "Healthy")

	b.click("main button", "Delete")
	b.click("dialog button", "Delete")
	b.sees(".title", "Deleted")
	b.sees(".run li", "Wiped")
	b.click("nav a", "Instances")
	b.sees("main", "No instances yet")
	assert.True(t, eval[bool](b, "window.neverReloaded === true"))
	site.Check(t, r.ConfigFile, r.SimURL)
}

func TestPowerAndReinstallChangeNothingElseAndOnlyWhatTheUserSaw(t *testing.T) {
	t.Parallel()
	r := newRack(t, t.TempDir(), 1)
	wanted := site.Instance("web", func(spec *api.InstanceSpec) { spec.UserData = "#cloud-config\n" })
	wanted.Metadata.Labels = map[string]string{"tier": "web"}
	before := r.user.Up(wanted)
	b := signedIn(t, r.Tenant)
	b.click("main a", "web")
	for _, step := range [][2]string{{"Stop", "Stopped"}, {"Start", "Ready"}, {"Restart", "Ready"}, {"Reinstall", "Ready"}} {
		if b.click("main button", step[0]); step[0] == "Reinstall" {
			b.click("dialog button", "Reinstall")
		}
		b.sees(".run:first-of-type[data-key^="+step[0]+"] li", step[1])
	}
	after, want := site.Get[*api.Instance](r.user, "web"), before.Spec
	want.RestartTrigger, want.ReinstallTrigger = 1, 1
	require.NotEmpty(t, want.UserDataDigest)
	assert.Equal(t, want, after.Spec)
	assert.Equal(t, before.Metadata.Labels, after.Metadata.Labels)

	b.click("main button", "Reinstall")
	wanted.Spec.AllowReplace = true
	r.user.Up(wanted)
	b.click("dialog button", "Reinstall")
	b.sees("dialog", "changed meanwhile")
	b.click("dialog button", "Close")
	b.lacks("dialog", "")
	assert.EqualValues(t, 1, site.Get[*api.Instance](r.user, "web").Spec.ReinstallTrigger)

	b.click("main button", "Delete")
	r.user.Down(wanted)
	namesake := r.user.Up(site.Instance("web"))
	b.click("dialog button", "Delete")
	b.sees("dialog", "changed meanwhile")
	assert.Nil(t, site.Get[*api.Instance](r.user, namesake.Metadata.Name).Metadata.Deletion)
}

func TestMarkupStaysTextAndErrorsAreShownAtTheirFields(t *testing.T) {
	t.Parallel()
	r := newRack(t, t.TempDir(), 1)
	odd := site.Instance("odd", func(spec *api.InstanceSpec) { spec.HostType = markup })
	odd.Metadata.Annotations = map[string]string{"note": markup}
	r.user.Apply(odd)
	p := newProxy(t)
	b := signedIn(t, p.connect(r))
	parsed := func() int { return eval[int](b, `document.querySelectorAll("main img, main b").length`) }
	b.sees("td[data-column=Type]", markup)
	b.click("main a", "odd")
	b.sees("[aria-label=Annotations] dd", markup)
	b.sees("main [role=alert]", markup)
	assert.Zero(t, parsed())

	b.visit("#/create", "Create instance")
	b.click("button", "Create")
	b.sees("#image-error", "is required")
	b.fill("#name", "odd")
	b.fill("#hostType", "small")
	b.fill("#image", "ftp://127.0.0.1/disk")
	b.press(kb.Enter)
	b.sees("#name-error", "another instance")
	b.fill("#name", markup)
	b.press(kb.Enter)
	b.sees("#name-error", "DNS label")
	b.fill("#name", "new")
	b.fill("#sshKeys", "no key")
	b.click("button", "Create")
	b.sees("#image-error", "must begin with http://")
	b.until(`document.activeElement.id === "image"`)
	assert.Equal(t, []string{"image", "sshKeys"}, eval[[]string](b, `[...document.querySelectorAll("[aria-invalid=true]")].map((e) => e.id)`))

	// The API quotes no markup in a refusal, so the proxy makes one up.
	p.refuse.Store(&refusal{path: "/new", Problem: events.Problem{Status: http.StatusUnprocessableEntity, Errors: []events.FieldError{
		{Field: "spec.hostType", Message: markup}, {Field: "spec.other", Message: markup},
	}}})
	b.click("button", "Create")
	b.sees("#hostType-error", markup)
	b.sees("form [role=alert]", markup)
	assert.Zero(t, parsed())
}
