//go:build real

package console

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestOperatorSeesFaultsAndCordonsAndRecovers(t *testing.T) {
	t.Parallel()
	r := newRack(t, t.TempDir(), 1)
	b := signedIn(t, r.Operator)
	const attention = `[aria-label="Needs attention"]`
	b.sees(".capacity", "1 of 1 free")
	b.sees(".rack h3", "rack-1")
	b.sees(attention, "Nothing is stuck")

	r.quarantine()
	r.user.Apply(site.Instance("waiting"))
	b.sees(".cell", "host-1: Quarantined")
	b.sees(".capacity", "0 of 1 free")
	b.sees(attention+" tr", "WipeFailed")
	b.sees(attention+" tr", "NoHostAvailable")
	b.click(attention+" button", "Recover")
	b.click("dialog button", "Recover")
	b.sees(".cell", "Claimed, Healthy, small, demo/waiting")
	b.sees(attention, "Nothing is stuck")
	r.user.Down(site.Instance("waiting"))
	b.sees(".capacity", "1 of 1 free")

	relabelled := site.Named("host-1", &api.Host{})
	relabelled.Metadata.Labels = map[string]string{"rack": "b12"}
	r.admin.Apply(relabelled)
	b.sees(".rack h3", "b12")
	b.click(".cell", "host-1")
	b.click("main button", "Cordon")
	b.sees(".title", "Cordoned")
	assert.Equal(t, new(true), site.Get[*api.Host](r.admin, "host-1").Spec.Cordoned)
	b.click("nav a", "Fleet")
	b.sees(".capacity", "0 of 1 free")
	b.click(".cell", "Cordoned")
	b.click("main button", "Uncordon")
	b.lacks(".title", "Cordoned")

	b.click("nav a", "Fleet")
	b.sees(".capacity", "1 of 1 free")
	r.operate("sim", "health", "host-1", "Warning")
	b.sees(".cell[data-health=warning]", "Warning")
	b.sees(".capacity", "0 of 1 free")
	site.Check(t, r.ConfigFile, r.SimURL)
}

func TestKeyboardAloneWorksAndChangesKeepTheFocus(t *testing.T) {
	t.Parallel()
	r := newRack(t, t.TempDir(), 60)
	b := signedIn(t, r.Operator)
	b.focusOn("main", "Fleet")
	b.press(kb.Tab + kb.Tab)
	b.focusOn(".cell", "host-1:")
	for _, step := range [][2]string{
		{kb.ArrowRight, "host-2:"}, {kb.ArrowDown, "host-12:"}, {kb.PageDown, "host-41:"}, {kb.ArrowLeft, "host-40:"},
		{kb.ArrowUp, "host-30:"}, {kb.Home, "host-1:"}, {kb.End, "host-60:"},
	} {
		b.press(step[0])
		b.focusOn(".cell", step[1])
	}
	assert.Equal(t, 1, eval[int](b, `document.querySelectorAll('.cell[tabindex="0"]').length`))

	b.until(`window.touched = new Set(), new MutationObserver((all) => all.forEach((m) => touched.add(m.target.hash)))
		.observe(document.querySelector(".racks"), {subtree: true, childList: true, attributes: true}), true`)
	r.operate("host", "cordon", "host-60")
	b.focusOn(".cell", "Cordoned")
	assert.Equal(t, []string{"#/hosts/host-60"}, eval[[]string](b, "[...touched]"), "only the changed cell is touched")
	b.press(kb.Enter)
	b.focusOn("main", "New instances are kept off")
	b.press(kb.Tab + kb.Tab + kb.Enter)
	b.focusOn("button", "Cordon")

	b.visit("#/create", "Create instance")
	b.press("web" + kb.Tab + "small" + kb.Tab + "oci://127.0.0.1:9/os" + kb.Enter)
	b.sees(".title", "Ready")
	b.press(kb.Tab + kb.Tab + kb.Tab + kb.Tab + kb.Tab + kb.Enter)
	b.focusOn("dialog button", "Cancel")
	b.press(kb.Escape)
	b.lacks("dialog", "")
	b.focusOn("main button", "Delete")
	assert.Nil(t, site.Get[*api.Instance](r.user, "web").Metadata.Deletion)
	b.press(kb.Enter)
	b.focusOn("dialog button", "Cancel")
	b.press(kb.Tab + kb.Enter)
	b.sees(".title", "Deleted")
}
