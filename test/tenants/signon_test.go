package tenants

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/provider"
	"github.com/metalbus/metalbus/test/site"
)

// office is a site with an identity provider.
type office struct {
	*site.Site
	t   *testing.T
	idp *provider.Provider
	web caller
}

func openOffice(t *testing.T, secret string, credentialsLifetime time.Duration) office {
	o := office{t: t, idp: provider.Start(t, secret)}
	o.Site = site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) {
		settings := &c.API.SignOn
		settings.Issuer, settings.ClientID, settings.CredentialsLifetime = o.idp.URL, provider.ClientID, api.Duration(credentialsLifetime)
		if secret != "" {
			settings.ClientSecretFile = filepath.Join(t.TempDir(), "secret")
			require.NoError(t, os.WriteFile(settings.ClientSecretFile, []byte(secret+"\n"), 0o600))
		}
	}})
	o.web = callerOf(t, o.Tenant).with("")
	o.idp.Register(o.web.url + "/")
	return o
}

func (o office) appoint(tenant, name string, spec api.MemberSpec) {
	admin := o.Admin.For(tenant)
	admin.Reach(admin.Apply(site.Named(name, &api.Member{Spec: spec})))
}

// step gives the answer, and the detail of a refusal.
func (o office) step(status int, step string, call routes.SignOnCall) (routes.SignOnAnswer, string) {
	o.t.Helper()
	body, _ := json.Marshal(call) // it holds only text
	response := o.web.send("POST "+routes.SignOnPath+step, string(body))
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(o.t, err)
	require.Equal(o.t, status, response.StatusCode, "%s: %s", step, text)
	return decode[routes.SignOnAnswer](o.t, string(text)), decode[events.Problem](o.t, string(text)).Detail
}

// authorize does what the console and the person do, up to the last step.
func (o office) authorize(name, tenant string) routes.SignOnCall {
	o.t.Helper()
	call := routes.SignOnCall{Redirect: o.web.url + "/", Tenant: tenant}
	begun, _ := o.step(http.StatusOK, routes.SignOnBrowser, call)
	call.Code, call.Verifier = o.idp.Authorize(begun.URL, name), begun.Verifier
	return call
}

func (o office) console(name, tenant string) caller {
	o.t.Helper()
	answer, _ := o.step(http.StatusOK, routes.SignOnCode, o.authorize(name, tenant))
	return o.web.with(answer.Token)
}

// device does what `metalbus login` and the person do, up to the last step.
func (o office) device(name, action string) routes.SignOnCall {
	o.t.Helper()
	key, err := nkeys.CreateUser()
	require.NoError(o.t, err)
	begun, _ := o.step(http.StatusOK, routes.SignOnDevice, routes.SignOnCall{})
	call := routes.SignOnCall{Code: begun.Code}
	call.User, _ = key.PublicKey() // it is a new key
	early, _ := o.step(http.StatusOK, routes.SignOnPoll, call)
	require.Equal(o.t, routes.SignOnAnswer{Wait: true}, early)
	o.idp.Answer(begun.UserCode, name, action)
	return call
}

func (o office) trail(tenant, entryType string) (text string) {
	for _, entry := range o.Admin.Audit(events.AuditFilter{Tenant: tenant, Type: entryType}) {
		text += entry.AuthType + " " + entry.AuthID + ": " + entry.Message + "\n"
	}
	return text
}

func TestSignOnGivesNothingForABadTokenOrAnUnverifiedEmail(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "", time.Hour)
	o.appoint(dev.Tenant, "ann", api.MemberSpec{Role: api.RoleEditor, Email: "Ann@example.com"})
	o.idp.Set("ann", provider.Person{})
	refused := func(status int, why string) {
		t.Helper()
		_, detail := o.step(status, routes.SignOnCode, o.authorize("ann", ""))
		assert.Contains(t, detail, why)
		_, detail = o.step(status, routes.SignOnPoll, o.device("ann", "allowed"))
		assert.Contains(t, detail, why)
		assert.Contains(t, o.trail(api.Fleet, events.AuditAccessRefused), why)
	}
	for why, spoil := range map[string]func(*oidc.IDTokenClaims){
		"expected audience":  func(c *oidc.IDTokenClaims) { c.Audience, c.AuthorizedParty = []string{"wiki"}, "" },
		"another client":     func(c *oidc.IDTokenClaims) { c.Audience, c.AuthorizedParty = append(c.Audience, "wiki"), "wiki" },
		"expired":            func(c *oidc.IDTokenClaims) { c.Expiration = oidc.FromTime(time.Now().Add(-time.Minute)) },
		"different provider": func(c *oidc.IDTokenClaims) { c.Issuer += "/other" },
	} {
		o.idp.Spoil(spoil)
		refused(http.StatusUnauthorized, why)
	}
	o.idp.Spoil(func(c *oidc.IDTokenClaims) { c.Nonce = "" })
	o.step(http.StatusUnauthorized, routes.SignOnCode, o.authorize("ann", ""))
	o.idp.Spoil(func(*oidc.IDTokenClaims) {})
	o.idp.Set("ann", provider.Person{Unverified: true})
	refused(http.StatusForbidden, "verified no email")
	o.idp.Set("ann", provider.Person{})

	stolen := o.authorize("ann", "")
	stolen.Verifier = o.authorize("ann", "").Verifier
	o.step(http.StatusUnauthorized, routes.SignOnCode, stolen)
	o.step(http.StatusUnauthorized, routes.SignOnPoll, o.device("ann", "denied"))
	logins, err := o.Client.Logins(o.Ctx(), "ann")
	require.NoError(t, err)
	assert.Empty(t, logins)

	ann := o.console("ann", "")
	assert.Contains(t, ann.must(http.StatusOK, whoami, "").body, `"member":"ann"`)
	assert.Contains(t, o.trail(dev.Tenant, events.AuditSignedIn), events.AuthAppUser+" demo/ann: ann@example.com by single sign-on from 127.0.0.1")
	o.step(http.StatusOK, routes.SignOnEnd, routes.SignOnCall{Token: ann.token})
	ann.must(http.StatusUnauthorized, whoami, "")
	o.step(http.StatusOK, routes.SignOnEnd, routes.SignOnCall{Token: o.Tenant.Token})
	o.web.with(o.Tenant.Token).must(http.StatusOK, whoami, "")

	ann = o.console("ann", "")
	o.idp.Close()
	o.step(http.StatusServiceUnavailable, routes.SignOnDevice, routes.SignOnCall{})
	ann.must(http.StatusOK, whoami, "")
}

func TestNamingSomebodyNeitherDrawsThemIntoATenantNorTellsItAnything(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "", time.Hour)
	o.Admin.Reach(o.Admin.Apply(site.Named("rival", &api.Tenant{})))
	o.idp.Set("ann", provider.Person{Groups: []string{"ops"}})
	o.idp.Set("bob", provider.Person{})
	o.appoint(dev.Tenant, "ops", api.MemberSpec{Role: api.RoleViewer, Group: "ops"})
	o.appoint("rival", "lure", api.MemberSpec{Role: api.RoleAdmin, Email: "ann@example.com"})

	answer, _ := o.step(http.StatusOK, routes.SignOnCode, o.authorize("ann", ""))
	assert.Equal(t, routes.SignOnAnswer{Tenants: []string{"demo", "rival"}}, answer)
	answer, _ = o.step(http.StatusOK, routes.SignOnPoll, o.device("ann", "allowed"))
	assert.Equal(t, routes.SignOnAnswer{Tenants: []string{"demo", "rival"}}, answer)
	ann := o.console("ann", dev.Tenant)
	assert.Contains(t, ann.must(http.StatusOK, whoami, "").body, `"member":"ops","role":"viewer"`)
	ann.must(http.StatusForbidden, "GET /v1/tenants/rival/instances", "")
	o.step(http.StatusForbidden, routes.SignOnCode, o.authorize("ann", api.Fleet))
	o.step(http.StatusForbidden, routes.SignOnCode, o.authorize("bob", ""))
	o.step(http.StatusForbidden, routes.SignOnCode, o.authorize("bob", "rival"))
	assert.Empty(t, o.trail("rival", "access"))

	o.appoint(dev.Tenant, "ops", api.MemberSpec{Role: api.RoleViewer, Group: "dba"})
	ann.must(http.StatusUnauthorized, whoami, "")
}

func TestALoginRenewsOnlyWhileBothTheProviderAndTheTenantAgree(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "s3cret", time.Hour)
	admin := person{t: t, dir: t.TempDir(), file: filepath.Join(o.Dir, dev.ContextFile)}
	ops := provider.Person{Groups: []string{"ops"}}
	o.appoint(dev.Tenant, "ops", api.MemberSpec{Role: api.RoleEditor, Group: "ops"})
	renewable := func(name string) routes.SignOnCall {
		o.idp.Set(name, ops)
		call := o.device(name, "allowed")
		first, _ := o.step(http.StatusOK, routes.SignOnPoll, call)
		again, _ := o.step(http.StatusOK, routes.SignOnRenew, routes.SignOnCall{User: call.User, Token: first.Login.RefreshToken})
		assert.Equal(t, first.Login.Ends.Unix(), again.Login.Ends.Unix())
		return routes.SignOnCall{User: call.User, Token: again.Login.RefreshToken}
	}

	leaver := renewable("ann")
	o.idp.Set("ann", provider.Person{})
	o.step(http.StatusForbidden, routes.SignOnRenew, leaver)
	o.step(http.StatusUnauthorized, routes.SignOnRenew, leaver)
	leaver.Token = renewable("bob").Token
	o.step(http.StatusForbidden, routes.SignOnRenew, leaver)

	laptop, desktop := renewable("bob"), renewable("bob")
	admin.run("member revoke ops --id " + laptop.User)
	o.step(http.StatusUnauthorized, routes.SignOnRenew, laptop)
	answer, _ := o.step(http.StatusOK, routes.SignOnRenew, desktop)
	desktop.Token = answer.Login.RefreshToken
	admin.run("member revoke ops")
	o.step(http.StatusUnauthorized, routes.SignOnRenew, desktop)
}
