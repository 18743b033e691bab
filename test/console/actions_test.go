//go:build real

package console

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestAnActionAsksFirstAndIsDoneOnceHoweverOftenItIsClickedOrSent(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	b := r.operator()
	twice := func(button, result string) {
		t.Helper()
		before := r.proxy.changes.Load()
		b.doubleClick(".heading button", button, func() { b.sees("dialog", button) })
		assert.Len(t, b.texts("dialog"), 1)
		assert.Equal(t, before, r.proxy.changes.Load(), "%s asks first", button)
		b.doubleClick("dialog "+submit, button, func() {})
		b.sees(".title", result)
		b.lacks("dialog", "")
		assert.Equal(t, before+1, r.proxy.changes.Load(), button)
	}
	unheard := func(selector string) {
		t.Helper()
		r.proxy.deaf.Store(true)
		b.click(selector, "")
		b.sees("form [role=alert]", "Unknown")
		b.lacks("form :is(input, select):enabled", "")
		r.proxy.deaf.Store(false)
		b.click(selector, "Try again")
		b.lacks("form", "")
	}

	b.visit("#/create?tenant=demo", "Create instance")
	b.fill("Name", "web")
	b.fill("Host type", "small")
	b.fill("Image", "debian-13")
	unheard(submit)
	b.sees(".title", "Ready")
	b.click(".heading button", "Restart")
	unheard("dialog " + submit)
	b.sees(".run[data-key^=Restart] li", "Ready")
	assert.EqualValues(t, 1, r.instance("web").Spec.RestartTrigger)

	b.until("(" + showing(".heading button", "Stop") + ".focus(), true)")
	b.press(kb.Enter + kb.Enter)
	b.click("dialog button", "Cancel")
	b.lacks("dialog", "")
	assert.Equal(t, api.RunAlways, r.instance("web").Spec.RunStrategy)
	twice("Stop", "Stopped")
	assert.Equal(t, 2, r.Show("host-1").Boots)
	b.visit("#/hosts/host-1", "host-1")
	twice("Cordon", "Cordoned")
	assert.Equal(t, new(true), site.Get[*api.Host](r.Admin, "host-1").Spec.Cordoned)

	b.visit("#/instances/demo/web", "demo/web")
	b.click(".heading button", "Delete")
	unheard("dialog " + submit)
	b.sees(".title", "Deleted")
}

func TestPowerAndReinstallChangeNothingElseAndOnlyWhatTheUserSaw(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	wanted := site.Instance("web", func(spec *api.InstanceSpec) { spec.UserData, spec.SSHKeys = "#cloud-config\n", []string{publicKey} })
	wanted.Metadata.Labels = map[string]string{"tier": "web"}
	before := r.Up(wanted)
	b := r.tenant()
	b.click("main a", "web")
	for _, step := range [][2]string{{"Stop", "Stopped"}, {"Start", "Ready"}, {"Restart", "Ready"}, {"Reinstall", "Ready"}} {
		b.act(".heading button", step[0])
		b.sees(".run:first-of-type[data-key^="+step[0]+"] li", step[1])
	}
	after, want := r.instance("web"), before.Spec
	want.RestartTrigger, want.ReinstallTrigger = 1, 1
	require.NotEmpty(t, want.UserDataDigest)
	assert.Equal(t, want, after.Spec)
	assert.Equal(t, before.Metadata.Labels, after.Metadata.Labels)

	r.fail("host-1", hardware.FailShutdown)
	b.act(".heading button", "Reinstall", "Image", "fedora-43", "User data", "#cloud-config\nruncmd: [date]\n")
	b.sees("[aria-label=Details]", "fedora-43")
	b.act(".heading button", "Cut the power")
	r.fail("host-1", hardware.FailNone)
	after = site.Await(r.User, "web", func(i *api.Instance) bool {
		return i.Status.Attempts.ReinstallTrigger == 2 && i.Status.Phase == api.PhaseReady
	})
	assert.NotEqual(t, want.UserDataDigest, after.Spec.UserDataDigest)

	b.click(".heading button", "Reinstall")
	after.Spec.AllowReplace = true
	r.Up(after)
	b.click("dialog "+submit, "Reinstall")
	b.sees("dialog", "changed meanwhile")
	b.click("dialog button", "Close")
	b.lacks("dialog", "")
	assert.EqualValues(t, 2, r.instance("web").Spec.ReinstallTrigger)

	b.sees("main", "allowReplace")
	for _, protected := range []bool{true, false} {
		b.until(script(`document.querySelector(".heading [data-key=Delete]").disabled !== %s`, protected))
		b.click("main button", "Settings")
		b.tick("Protect it from deletion, reinstall and replacement")
		b.confirm()
	}
	b.click(".heading button", "Delete")
	r.Down(wanted)
	r.Up(site.Instance("web"))
	b.click("dialog "+submit, "Delete")
	b.sees("dialog", "changed meanwhile")
	assert.Nil(t, r.instance("web").Metadata.Deletion)
}

func TestMarkupStaysTextAndErrorsAreShownAtTheirFields(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	odd := site.Instance("odd", func(spec *api.InstanceSpec) { spec.HostType = markup })
	odd.Metadata.Annotations = map[string]string{"note": markup}
	r.Apply(odd)
	b := r.tenant()
	b.sees("td[data-column=Type]", markup)
	b.click("main a", "odd")
	b.sees("[aria-label=Annotations] dd", markup)
	b.sees("main [role=alert]", markup)
	assert.Empty(t, b.texts("main img, main b"))

	b.visit("#/create", "Create instance")
	b.fill("Host type", "small")
	for _, name := range []string{"", "..", markup} {
		b.fill("Name", name)
		b.click(submit, "Create")
		b.until("document.activeElement === " + control("Name") + ` && document.activeElement.matches(":invalid")`)
	}
	assert.Zero(t, r.proxy.changes.Load())
	b.fill("Name", "odd")
	b.fill("Image", "")
	b.fill("Image URL", "ftp://127.0.0.1/disk")
	b.press(kb.Enter)
	b.sees(`[data-key="metadata.name"] .error`, "already exists")
	b.fill("Name", "new")
	b.fill("SSH keys", "no key")
	b.click(submit, "Create")
	b.sees(`[data-key="spec.image.url"] .error`, "must begin with http://")
	b.until("document.activeElement === " + control("Image URL"))
	b.sees(`[data-key="spec.sshKeys"] .error`, "SSH keys")

	// The API quotes no markup in a refusal, so the proxy makes one up.
	r.proxy.refuse.Store(&refusal{path: "/new", Problem: events.Problem{Status: http.StatusUnprocessableEntity, Errors: []events.FieldError{
		{Field: "spec.networkAttachments[0].subnet", Message: markup}, {Field: "spec.other", Message: markup},
	}}})
	b.click(submit, "Create")
	b.sees(`.entry [data-key=subnet] .error`, markup)
	b.sees("form [role=alert]", markup)
	assert.Empty(t, b.texts("main img, main b"))
}
