package tenants

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// colleague is a Member with credentials and a token.
type colleague struct {
	person
	nats *site.User
	http caller
	*api.Member
}

func hire(t *testing.T, s *site.Site, tenant, name string, role api.Role) colleague {
	admin := s.Admin.For(tenant)
	m := admin.Reach(admin.Apply(site.Named(name, &api.Member{Spec: api.MemberSpec{Role: role}}))).(*api.Member)
	creds, err := signing.Issue(signing.Grant{Tenant: tenant, Member: name}, func(grant signing.Grant) (string, error) {
		return signing.Ask(s.Ctx(), s.Admin.Client.Conn(), grant)
	})
	require.NoError(t, err)
	p := person{t: t, dir: t.TempDir()}
	p.file = filepath.Join(p.dir, "context.json")
	require.NoError(t, os.WriteFile(filepath.Join(p.dir, "creds"), creds, 0o600))
	require.NoError(t, os.WriteFile(p.file, fmt.Appendf(nil, `{"url": %q, "creds": "creds", "tenant": %q}`, s.Tenant.URL, tenant), 0o600))
	return colleague{person: p, nats: p.user(), http: granted(t, s, token.Grant{Tenant: tenant, Member: name}), Member: m}
}

// need is the least that a call takes.
type need struct {
	role  api.Role
	fleet bool
}

func (n need) metBy(c colleague) bool {
	rank := map[api.Role]int{api.RoleViewer: 1, api.RoleEditor: 2, api.RoleAdmin: 3}
	return rank[c.Spec.Role] >= rank[n.role] && (!n.fleet || c.Metadata.Tenant == api.Fleet)
}

// needOf is written apart from the server's own table, and knows a route by its path.
func needOf(route routes.Route) need {
	n := need{role: api.RoleViewer, fleet: route.Audience == routes.Operator}
	switch writes := route.Method != http.MethodGet; {
	case strings.HasSuffix(route.Path, "/logins"), strings.Contains(route.Path, "/audit"), writes && strings.Contains(route.Path, "/members/"):
		n.role = api.RoleAdmin
	case writes && !strings.HasSuffix(route.Path, "/console"):
		n.role = api.RoleEditor
	}
	return n
}

func TestEveryRoleGetsWhatItShouldOnEveryRouteAndSubject(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	for _, tenant := range []string{dev.Tenant, api.Fleet} {
		for _, role := range []api.Role{api.RoleViewer, api.RoleEditor, api.RoleAdmin} {
			c := hire(t, s, tenant, "an-"+string(role), role)
			c.triesEveryRoute(t)
			c.triesEverySubject(t)
		}
	}
}

func (c colleague) triesEveryRoute(t *testing.T) {
	for _, route := range routes.All() {
		// A kind that cannot be in the path's tenant is forbidden to everybody.
		about, needs := dev.Tenant, needOf(route)
		if route.Kind.Fleet && route.Method != http.MethodGet {
			about, needs.fleet = api.Fleet, true
		} else if route.Kind.Fleet && c.Metadata.Tenant == api.Fleet {
			about = api.Fleet
		} else if route.Kind.Fleet && route.Audience == routes.Tenant {
			continue // what a tenant reads of the operator's kinds depends on the kind
		}
		line, body := aimed(route, about, "absent", strings.Repeat("0", 32))
		// These change nothing even where they are allowed.
		body = strings.Replace(body, `"metadata": {`, `"metadata": {"uid": "`+uuid.NewString()+`", `, 1)
		got := c.http.call(line, strings.Replace(body, `"walk"`, `"`+uuid.NewString()+`"`, 1))
		refused := got.status == http.StatusForbidden && (strings.Contains(got.body, "this needs an") || strings.Contains(got.body, "reaches only"))
		assert.Equal(t, !needs.metBy(c), refused, "%s of %s, %s: %d %s", c.Spec.Role, c.Metadata.Tenant, line, got.status, got.body)
		assert.NotEqual(t, http.StatusUnauthorized, got.status, line)
	}
}

func (c colleague) triesEverySubject(t *testing.T) {
	conn := c.conn()
	check := func(needs need, subject string, allowed bool) {
		assert.Equal(t, needs.metBy(c), allowed, "%s of %s on %s", c.Spec.Role, c.Metadata.Tenant, subject)
	}
	for subject, needs := range map[string]need{
		"metalbus.query.demo.get": {}, "metalbus.query.demo.list": {}, "metalbus.query.demo.replay": {}, "metalbus.query.demo.outcome": {},
		"metalbus.query.demo.check": {}, "metalbus.query.demo.capacity": {}, "metalbus.query.demo.usage": {},
		"metalbus.query.demo.console": {}, "metalbus.query.demo.console-log": {},
		"metalbus.query.demo.console-input": {role: api.RoleEditor},
		"metalbus.query.demo.logins":        {role: api.RoleAdmin},
		"metalbus.query.demo.audit":         {role: api.RoleAdmin},
		"metalbus.query.fleet.verify":       {role: api.RoleAdmin, fleet: true},
		"metalbus.query.fleet.findings":     {fleet: true},
		"metalbus.query.fleet.logins":       {role: api.RoleAdmin, fleet: true},
		signing.Subject + " demo":           {role: api.RoleAdmin},
		signing.Subject + " fleet":          {role: api.RoleAdmin, fleet: true},
		token.Subject + " demo":             {role: api.RoleAdmin},
		token.Subject + " fleet":            {role: api.RoleAdmin, fleet: true},
		daemon.DoubtSubject:                 {role: api.RoleAdmin, fleet: true},
		daemon.SignatureSubject:             {role: api.RoleEditor, fleet: true},
	} {
		bare, tenant, _ := strings.Cut(subject, " ")
		var body []byte
		if tenant != "" {
			body = fmt.Appendf(nil, `{"tenant": %q}`, tenant)
		}
		reply, err := conn.Request(bare, body, site.Patience)
		if !errors.Is(err, nats.ErrNoResponders) {
			require.NoError(t, err, subject)
		}
		check(needs, subject, err == nil && !strings.Contains(string(reply.Data), `"code":"Forbidden"`))
	}

	for _, kind := range api.Kinds() {
		tenant, needs := dev.Tenant, need{role: api.RoleEditor, fleet: kind.Fleet}
		if kind.Fleet {
			tenant = api.Fleet
		}
		if kind.Name == "Member" {
			needs.role = api.RoleAdmin
		}
		check(needs, events.RequestSubject(tenant, kind.Token(), "absent"), c.mayDelete(t, conn, events.RequestSubject, tenant, kind))
		needs.fleet = true
		check(needs, events.OperatorSubject(tenant, kind.Token(), "absent"), c.mayDelete(t, conn, events.OperatorSubject, tenant, kind))
	}
}

// mayDelete asks for the deletion of what does not exist, and reports whether that got past the roles.
func (c colleague) mayDelete(t *testing.T, conn *nats.Conn, subject func(tenant, kind, name string) string, tenant string, kind api.Kind) bool {
	request, err := events.New("roles", events.Type(kind, events.DeletionRequested), nil)
	require.NoError(t, err)
	to := subject(tenant, kind.Token(), "absent")
	outcomes := listen(t, conn, events.OutcomeSubject(tenant, events.OutcomeKey(request.Source, request.ID, strings.Contains(to, ".operator."))))
	body, err := json.Marshal(request)
	require.NoError(t, err)
	ack, err := conn.Request(to, body, site.Patience)
	if errors.Is(err, nats.ErrNoResponders) || err == nil && strings.Contains(string(ack.Data), `"code":403`) {
		return false
	}
	require.NoError(t, err, to)
	outcome, err := outcomes.NextMsg(site.Patience)
	require.NoError(t, err, to)
	return !strings.Contains(string(outcome.Data), "this needs an")
}

func TestWhoAskedComesFromTheLoginAndNeverFromTheRequest(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	eve, boss := hire(t, s, dev.Tenant, "eve", api.RoleEditor), hire(t, s, api.Fleet, "boss", api.RoleAdmin)
	forged := func(id, kind, spec string) string {
		return fmt.Sprintf(`{"specversion": "1.0", "source": "/metalbus/janitor", "id": %q, "type": "io.metalbus.%s.requested", "subject": %[1]q,
			"authid": "fleet/boss", "authtype": "system", "cause": "expiry", "data": %[3]s}`, id, kind, spec)
	}
	conn := eve.conn()
	outcomeOf := func(subject, id, body string) events.Event {
		outcomes := listen(t, conn, events.OutcomeSubject(dev.Tenant, events.OutcomeKey("/metalbus/janitor", id, false)))
		require.NoError(t, conn.PublishMsg(&nats.Msg{Subject: subject, Data: []byte(body), Header: nats.Header{"Nats-Request-Info": {`{"user": "boss"}`}}}))
		msg, err := outcomes.NextMsg(site.Patience)
		require.NoError(t, err)
		return decode[events.Event](t, string(msg.Data))
	}
	byEve := events.Auth{AuthID: "demo/eve", AuthType: events.AuthUser}
	assert.Equal(t, byEve, outcomeOf("metalbus.requests.demo.instance.web", "web", forged("web", "instance", noImage)).Auth)
	web := site.Await(s.User, "web", site.In[*api.Instance](api.PhaseReady))
	for _, event := range s.History(web) {
		if event.What() != events.HealthChanged {
			assert.Equal(t, byEve, event.Auth, event.Type)
		}
	}

	// A stamp of her own making is only a kind that does not exist.
	stamped := member.As(boss.Member, events.AuthUser).Stamp("metalbus.requests.demo.member.ally")
	outcome := outcomeOf(stamped, "ally", forged("ally", "member", `{"spec": {"role": "admin"}}`))
	assert.Equal(t, events.TypeRejected, outcome.Type)
	assert.Equal(t, byEve, outcome.Auth)

	const text = `{"spec": {"data": {"k": "v"}}}`
	for name, c := range map[string]colleague{"demo/eve": eve, "fleet/boss": boss} {
		id := c.Metadata.Name
		got := c.http.must(http.StatusCreated, "POST /v1/tenants/demo/requests", forged(id, "secret", text), "Content-Type: "+events.ContentType)
		want := events.Auth{AuthID: name, AuthType: events.AuthAPIKey}
		assert.Equal(t, want, decode[events.Event](t, got.body).Auth)
		assert.Equal(t, want, s.History(secret(id, "", ""))[0].Auth)
	}

	_, err := boss.nats.For(dev.Tenant).Client.Delete(s.Ctx(), instanceKind, "web", events.DeletionRequest{}, client.WithSource("/metalbus/janitor"), client.WithCause("expiry"))
	require.NoError(t, err)
	s.Down(web)
	history := s.History(web)
	assert.Equal(t, events.Auth{AuthID: "fleet/boss", AuthType: events.AuthUser}, history[len(history)-1].Auth)
}
