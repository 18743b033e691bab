//go:build real

package console

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/test/site"
)

func TestPastedTokenLastsUntilSignOutOrRevocation(t *testing.T) {
	t.Parallel()
	r := newRack(t, t.TempDir(), 1)
	r.user.Up(site.Instance("web"))
	b := newTab(t)
	b.do(chromedp.Navigate(r.Tenant.HTTPURL + "/#/instances/demo/web"))
	b.fill("#token", "wrong")
	b.press(kb.Enter)
	b.sees("[role=alert]", "not valid")
	b.fill("#token", " "+r.Tenant.Token+" ")
	b.press(kb.Enter)
	b.sees("main button", "Delete")
	b.do(chromedp.Reload())
	b.sees(".title", "Ready")
	b.until(`location.hash = "#/fleet"`)
	b.sees("main", "no such page")
	b.until(`location.hash = "#/instances/demo/absent"`)
	b.sees("main", "There is no instance absent")
	b.click("button", "Sign out")
	b.sees("h1", "Sign in")
	assert.Zero(t, eval[int](b, "sessionStorage.length + localStorage.length"))

	b.until(script("location.hash = %s", "#token="+r.operate("tenant", "token", "demo", "--read-only")))
	b.sees("header", "Read-only")
	b.sees("main a", "web")
	b.lacks("main", "Create instance")
	b.click("main a", "web")
	b.sees(".title", "Ready")
	b.lacks(".heading button", "")
	r.operate("tenant", "revoke", "demo")
	b.sees("[role=alert]", "revoked")
	b.lacks("body", "web")
}

func TestLostConnectionIsShownAndNothingIsMissed(t *testing.T) {
	t.Parallel()
	r, p := newRack(t, t.TempDir(), 2), newProxy(t)
	first := r.user.Up(site.Instance("first"))
	b := signedIn(t, p.connect(r))
	b.sees("main a", "first")

	p.upstream.Store(nil)
	r.End(syscall.SIGTERM)
	b.sees("#connection", "Disconnected")
	b.sees(".banner [role=alert]", "shows what was known at")
	b.sees("main a", "first")
	r = newRack(t, r.Dir, 2)
	r.user.Apply(site.Instance("second"))
	p.connect(r)
	b.sees("main a", "second")
	b.sees("#connection", "Live")
	b.lacks(".banner [role=alert]", "")
	assert.EqualValues(t, 1, p.lists.Load(), "it resumes from its cursor")

	p.upstream.Store(nil)
	p.CloseClientConnections()
	b.sees("#connection", "Disconnected")
	r.user.Down(first)
	p.refuse.Store(&refusal{path: "/events", Problem: events.Problem{Status: http.StatusGone}})
	p.connect(r)
	b.lacks("main a", "first")
	b.sees("#connection", "Live")
	b.sees("main a", "second")
	assert.EqualValues(t, 2, p.lists.Load(), "it lists again when its cursor has expired")
}
