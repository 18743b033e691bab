//go:build real

package console

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestPastedTokenLastsUntilSignOutOrRevocation(t *testing.T) {
	t.Parallel()
	d := spawnDev(t, t.TempDir(), 1)
	operate := func(args ...string) string {
		return strings.TrimSpace(site.Run(t, append(args, "--context", d.OperatorFile)...))
	}
	site.Login(t, d.Tenant).Up(site.Instance("web"))
	b := newTab(t)
	b.do(chromedp.Navigate(d.Tenant.HTTPURL + "/#/instances/demo/web"))
	b.fill("Token", "wrong")
	b.press(kb.Enter)
	b.sees("[role=alert]", "not valid")
	b.fill("Token", " "+d.Tenant.Token+" ")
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

	b.until(script("location.hash = %s", "#token="+operate("tenant", "token", "demo", "--read-only")))
	b.sees("header", "Read-only")
	b.sees("main a", "web")
	b.lacks("main", "Create instance")
	b.lacks("nav", "Audit")
	b.click("main a", "web")
	b.sees(".title", "Ready")
	b.lacks("main .actions button", "")
	for _, section := range []string{"Networks", "Security groups", "Members"} {
		b.click("nav a", section)
		b.sees("h1", section)
		b.lacks("main button", "")
	}
	operate("tenant", "revoke", "demo")
	b.sees("[role=alert]", "revoked")
	b.lacks("body", "Members")
}

func TestLostConnectionIsShownAndNothingIsMissed(t *testing.T) {
	t.Parallel()
	d, p := spawnDev(t, t.TempDir(), 2), newProxy(t)
	first := site.Login(t, d.Tenant).Up(site.Instance("first"))
	b := signedIn(t, p.connect(d.Tenant))
	b.sees("main a", "first")

	p.upstream.Store(nil)
	d.End(syscall.SIGTERM)
	b.sees("#connection", "Disconnected")
	b.sees(".banner [role=alert]", "shows what was known at")
	b.sees("main a", "first")
	d = spawnDev(t, d.Dir, 2)
	user := site.Login(t, d.Tenant)
	user.Apply(site.Instance("second"))
	p.connect(d.Tenant)
	b.sees("main a", "second")
	b.sees("#connection", "Live")
	b.lacks(".banner [role=alert]", "")
	assert.EqualValues(t, 1, p.lists.Load(), "it resumes from its cursor")

	p.upstream.Store(nil)
	p.CloseClientConnections()
	b.sees("#connection", "Disconnected")
	user.Down(first)
	p.refuse.Store(&refusal{path: "/events", Problem: events.Problem{Status: http.StatusGone}})
	p.connect(d.Tenant)
	b.lacks("main a", "first")
	b.sees("#connection", "Live")
	b.sees("main a", "second")
	assert.EqualValues(t, 2, p.lists.Load(), "it lists again when its cursor has expired")
}

func TestNewTabsAreSignedInAndLeaveConnectionsForActions(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	r.Up(site.Instance("web"))
	first := r.tenant()
	first.click("main a", "web")
	first.sees(".run li", "Ready")
	page, last := eval[string](first, "location.href"), first
	for range 6 {
		last = first.beside()
		last.do(chromedp.Navigate(page))
		last.sees(".run li", "Ready")
		last.sees("#connection", "Live")
	}
	first.sees("#connection", "Connecting")
	assert.Eventually(t, func() bool { return r.proxy.streams.Load() == 1 }, site.Patience, 1e7, "only the tab in front holds a stream")
	last.act("main button", "Restart")
	last.sees(".run[data-key^=Restart] li", "Ready")

	first.front()
	first.sees(".run[data-key^=Restart] li", "Ready")
	first.click("button", "Sign out")
	last.sees("h1", "Sign in")
	assert.Zero(t, eval[int](last, "sessionStorage.length + localStorage.length"))
}

func TestTheAddressKeepsTheFilterAndTheTenant(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 3})
	r.Admin.Reach(r.Admin.Apply(site.Named("acme", &api.Tenant{})))
	r.Admin.For("acme").Up(site.Instance("web"))
	r.Up(site.Instance("web"))
	r.Apply(site.Instance("trainer", func(spec *api.InstanceSpec) { spec.HostType = "gpu" }))
	b := r.operator()
	names := func(want ...string) {
		t.Helper()
		b.until(script(`[...document.querySelectorAll("td[data-column=Name]")].map((e) => e.textContent).join() === %s`, strings.Join(want, ",")))
	}
	b.click("nav a", "Instances")
	names("acme/web", "demo/trainer", "demo/web")
	b.filter("no host")
	names("demo/trainer")
	b.filter("healthy")
	b.choose("Tenant", "demo")
	names("demo/web")
	b.do(chromedp.Reload())
	names("demo/web")
	b.click("main a", "demo/web")
	b.sees("h1", "demo/web")
	b.back()
	names("demo/web")
	assert.Equal(t, "healthy", eval[string](b, `document.querySelector("[type=search]").value`))
	b.click("nav a", "Networks")
	b.sees(".drawing", "trainer")
	b.choose("Tenant", "acme")
	b.until(`document.querySelector(".drawing")?.textContent.includes("trainer") === false`)
	b.back()
	b.sees(".drawing", "trainer")
	assert.Equal(t, "demo", eval[string](b, `document.querySelector("header select").value`))

	b.click("nav a", "Fleet")
	for words, cells := range map[string]int{"free": 1, "claimed": 2, "claimed acme": 1, "rack-1": 3, "vailable": 0} {
		b.filter(words)
		b.until(script(`document.querySelectorAll(".cell").length === %s`, cells))
	}
}
