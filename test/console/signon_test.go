//go:build real

package console

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/provider"
	"github.com/metalbus/metalbus/test/site"
)

// leaveBy clicks what leads to another document, and waits for that to have the element.
func (b *tab) leaveBy(button, arrival string) {
	b.t.Helper()
	b.sees("button", button)
	eval[bool](b, "Boolean(setTimeout(() => "+showing("button", button)+".click(), 100))")
	require.Eventually(b.t, func() bool {
		// A document that is going away gives errors.
		there, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](script(`document.readyState === "complete" && document.querySelector(%s) !== null`, arrival)))
		return there
	}, *patience, 25*time.Millisecond, arrival)
}

func (b *tab) signOn(button, name, arrival string) {
	b.t.Helper()
	b.leaveBy(button, "#username")
	b.typeIn(`document.querySelector("#username")`, name)
	b.typeIn(`document.querySelector("#password")`, provider.Password)
	b.leaveBy("Login", arrival)
}

func TestAPersonSignsInThroughTheProviderUntilTheirMemberIsRemoved(t *testing.T) {
	t.Parallel()
	idp := provider.Start(t, "")
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) {
		c.API.SignOn.Issuer, c.API.SignOn.ClientID = idp.URL, provider.ClientID
	}})
	home := s.Tenant.HTTPURL + "/"
	idp.Register(home)
	idp.Set("ann", provider.Person{Groups: []string{"ops"}})
	b := newTab(t)
	b.do(chromedp.Navigate(home + "?state=planted&code=planted"))
	b.sees("[role=alert]", "not begun in this tab")
	b.signOn("single sign-on", "ann", ".signin")
	b.sees("[role=alert]", "ann@example.com is no member")

	s.Apply(site.Named("ann", &api.Member{Spec: api.MemberSpec{Role: api.RoleEditor, Email: "ann@example.com"}}))
	b.until(`location.hash = "#/networks"`)
	b.signOn("single sign-on", "ann", "#who")
	b.sees("#who", "demo")
	b.sees("h1", "Networks")
	assert.Equal(t, home+"#/networks", eval[string](b, "location.href"))
	b.click("button", "Sign out")
	require.Eventually(t, func() bool {
		logins, err := s.Client.Logins(s.Ctx(), "ann")
		return err == nil && len(logins) == 0
	}, site.Patience, 25*time.Millisecond)

	s.Admin.Apply(site.Named("ops", &api.Member{Spec: api.MemberSpec{Role: api.RoleViewer, Group: "ops"}}))
	b.signOn("single sign-on", "ann", ".signin")
	b.sees("h1", "Choose a tenant")
	b.signOn("demo", "ann", "#who")
	b.sees("#who", "demo")
	b.sees("#connection", "Live")

	s.Delete(site.Get[*api.Member](s.User, "ann"))
	removed := time.Now()
	b.sees("[role=alert]", "Your sign-in has expired, or has been revoked")
	t.Logf("the page was signed out after %s", time.Since(removed))
	assert.Zero(t, eval[int](b, "sessionStorage.length"))
}
