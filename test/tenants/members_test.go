package tenants

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// give runs `member credentials`, and returns whoever holds them.
func (p person) give(line string) person {
	p.t.Helper()
	return p.holder("member credentials " + line)
}

func TestTenantsAdminAddsListsAndRemovesAMemberWithoutTheOperator(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	admin := person{t: t, dir: t.TempDir(), file: filepath.Join(s.Dir, dev.ContextFile)}
	admin.run("member add ci --role editor")
	laptop, runner := admin.give("ci --note laptop"), admin.give("ci --note runner")
	printed := strings.Fields(admin.run("member token ci"))
	web := callerOf(t, s.Tenant).with(printed[len(printed)-1])
	laptopConn, stream := laptop.conn(), web.follow("/v1/tenants/demo/events")

	var logins []events.Login
	require.Eventually(t, func() bool {
		logins, _ = s.Client.Logins(s.Ctx(), "ci")
		return len(logins) == 3 && !logins[0].LastUsed.IsZero()
	}, site.Patience, 10*time.Millisecond)
	assert.Regexp(t, `credentials +demo/admin .*Z +laptop\n.* credentials .* never +runner\n.* token .*Z +-\n$`, admin.run("member list ci"))
	assert.Regexp(t, `\nci +editor .* 2 +1 +\S+Z\n`, admin.run("member list"))

	runnerConn := runner.conn()
	admin.run("member revoke ci --id " + logins[0].ID)
	laptop.isLockedOut(laptopConn)
	web.must(http.StatusOK, "GET /v1/whoami", "")
	assert.False(t, runnerConn.IsClosed())

	admin.run("member remove ci")
	runner.isLockedOut(runnerConn)
	why, _ := stream.end()
	assert.Equal(t, http.StatusUnauthorized, why.Status)

	// A later member gets the name and the account, and none of the logins.
	site.AwaitAll(s.User, func(all map[string]*api.Member) bool { return all["ci"] == nil })
	assert.Equal(t, 3, hire(t, s, dev.Tenant, "ci", api.RoleAdmin).Status.Account)
	runner.isLockedOut(runnerConn)
	web.must(http.StatusUnauthorized, "GET /v1/whoami", "")
}

func TestChangeOfRoleHoldsForLoginsThatAreOpen(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	c := hire(t, s, dev.Tenant, "kim", api.RoleViewer)
	for _, step := range []struct {
		role   api.Role
		status int
	}{{api.RoleViewer, http.StatusForbidden}, {api.RoleEditor, http.StatusCreated}, {api.RoleViewer, http.StatusForbidden}} {
		s.Reach(s.Apply(site.Named("kim", &api.Member{Spec: api.MemberSpec{Role: step.role}})))
		_, err := c.nats.Client.Apply(s.Ctx(), secret("by-nats", "k", "v"))
		assert.Equal(t, step.role == api.RoleViewer, client.HasCode(err, events.CodeForbidden), "%s: %v", step.role, err)
		c.http.must(step.status, "PUT /v1/tenants/demo/secrets/by-http", `{"spec": {"data": {"k": "v"}}}`)
	}
}

func TestRemovedMembersWaitingRequestsAreRejected(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	thief := hire(t, s, dev.Tenant, "thief", api.RoleEditor)
	s.Down(thief.Member)
	// This is stored as it would have been a moment before the removal.
	outcomes := listen(t, s.Client.Conn(), events.OutcomeSubject(dev.Tenant, "*"))
	_, err := s.Daemon.Bus.JS.Publish(s.Ctx(), member.As(thief.Member, events.AuthUser).Stamp("metalbus.requests.demo.subnet.default"),
		[]byte(`{"specversion": "1.0", "source": "a", "id": "1", "type": "io.metalbus.subnet.deletion-requested"}`))
	require.NoError(t, err)
	outcome, err := outcomes.NextMsg(site.Patience)
	require.NoError(t, err)
	assert.Contains(t, string(outcome.Data), "member thief has been removed")
	assert.Nil(t, site.Get[*api.Subnet](s.User, "default").Metadata.Deletion)
}

func TestNobodyLocksThemselvesOutAndTheKeyAlwaysMakesAnOperator(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	for _, u := range []*site.User{s.User, s.Admin} {
		_, removal := u.Client.Delete(u.Ctx(), member.Kind, "admin", events.DeletionRequest{})
		_, demotion := u.Client.Apply(u.Ctx(), site.Named("admin", &api.Member{Spec: api.MemberSpec{Role: api.RoleEditor}}))
		_, revocation := u.Client.Apply(u.Ctx(), site.Named("admin", &api.Member{Spec: api.MemberSpec{Role: api.RoleAdmin, RevokeTrigger: 1}}))
		for _, err := range []error{removal, demotion, revocation} {
			assert.ErrorContains(t, err, "would lock you out")
		}
	}

	stolen, key := operatorOf(t, s.Dir), " --config "+filepath.Join(s.Dir, install.ConfigFile)
	stolenConn := stolen.conn()
	stolen.run("member remove admin" + key)
	stolen.isLockedOut(stolenConn)
	callerOf(t, s.Operator).must(http.StatusUnauthorized, "GET /v1/whoami", "")
	output, code := stolen.try("", "tenant credentials fleet"+key)
	assert.Equal(t, 3, code, output)

	stolen.run("member add second --role admin" + key)
	second := stolen.give("second" + key).user()
	assert.Equal(t, events.Auth{AuthID: "key", AuthType: events.AuthSystem}, second.History(site.Named("second", &api.Member{}))[0].Auth)
}

func TestOnlyAnAdminRevokesATenantsLogins(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	editor := hire(t, s, api.Fleet, "noc", api.RoleEditor)
	user := "UAADCABKR6CXR32JX25VM7SIVJBQV7RNFEFXZCO5TCZJL7IZ4CQKD2I6"
	for _, spec := range []api.TenantSpec{{RevokeTrigger: 1}, {RevokedUsers: []string{user}}} {
		_, err := editor.nats.Client.Apply(s.Ctx(), site.Named(dev.Tenant, &api.Tenant{Spec: spec}))
		assert.ErrorContains(t, err, "needs an admin")
	}
	s.Admin.Apply(site.Named(dev.Tenant, &api.Tenant{Spec: api.TenantSpec{RevokedUsers: []string{user}}}))
	editor.nats.Apply(site.Named(dev.Tenant, &api.Tenant{Spec: api.TenantSpec{Quota: map[string]int{"Instance": 3}}}))
}

func TestWhatAServiceAsksForByItselfNamesItAndItsCause(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Reach(s.Apply(site.Named("web", &api.InstancePool{Spec: api.InstancePoolSpec{
		HostSets: []api.HostSet{{HostType: site.Instance("").Spec.HostType, Replicas: 1}}, Instance: api.InstanceSpec{Template: "noop"},
	}})))
	history := s.History(site.Instance("web-1"))
	assert.Equal(t, events.ServiceAuth(service.Pools, "instancepool/web"), history[0].Auth)

	brief := site.Instance("brief", func(spec *api.InstanceSpec) { spec.ExpiresAt = new(time.Now().Add(2 * time.Second)) })
	s.Apply(brief)
	for event, err := range s.Client.Watch(s.Ctx(), client.Filter{Kind: instanceKind, Name: "brief"}) {
		require.NoError(t, err)
		if event.What() == events.Deleted {
			assert.Equal(t, events.ServiceAuth(service.Janitor, "expiry"), event.Auth)
			break
		}
	}
}

func TestTokenOfAReleaseWithoutMembersBelongsToAFirstMember(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	old, uid := token.New(), site.Get[*api.Tenant](s.Admin, dev.Tenant).Metadata.UID
	_, err := s.Daemon.Bus.JS.Publish(s.Ctx(), "metalbus.internal.token."+token.ID(old),
		[]byte(`{"id": "`+token.ID(old)+`", "tenant": "demo", "readOnly": true, "hash": "`+token.Hash(old)+`", "tenantUID": "`+uid+`"}`))
	require.NoError(t, err)
	web := callerOf(t, s.Tenant).with(old)
	assert.Equal(t, "viewer", decode[events.Identity](t, web.must(http.StatusOK, "GET /v1/whoami", "").body).Member)
	s.Down(site.Named("viewer", &api.Member{}))
	s.Reach(s.Apply(site.Named("viewer", &api.Member{Spec: api.MemberSpec{Role: api.RoleViewer}})))
	web.must(http.StatusUnauthorized, "GET /v1/whoami", "")
}
