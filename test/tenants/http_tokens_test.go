package tenants

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const whoami = "GET /v1/whoami"

// token runs `tenant token`, whose last word is the token.
func (p person) token(line string) string {
	p.t.Helper()
	words := strings.Fields(p.run("tenant token " + line))
	return words[len(words)-1]
}

func TestReadsOverHTTPWriteNothing(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	demo := callerOf(t, s.Tenant)
	written := listen(t, s.Daemon.Bus.Conn, "metalbus.internal.>")
	const rounds = 50
	began := time.Now()
	for range rounds {
		for _, read := range []string{whoami, "GET " + secrets, "GET /v1/tenants/demo/subnets/default", "GET /v1/tenants/demo/capacity"} {
			demo.must(http.StatusOK, read, "")
		}
	}
	require.NoError(t, s.Daemon.Bus.Conn.Flush())
	count, _, err := written.Pending()
	require.NoError(t, err)
	// An idle process writes less than once a second, and may still be settling.
	assert.LessOrEqual(t, count, int(time.Since(began).Seconds())+rounds/5)
}

func TestATokenEndsWhenItIsRevokedExpiresOrLosesItsTenant(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	operator, demo := operatorOf(t, s.Dir), callerOf(t, s.Tenant)
	ci := demo.with(operator.token("demo --note ci --read-only --expires 24h"))
	assert.JSONEq(t, `{"tenant": "demo", "operator": false, "readOnly": true, "member": "viewer", "role": "viewer"}`, ci.must(http.StatusOK, whoami, "").body)
	granted(t, s, token.Grant{Tenant: dev.Tenant, Expires: time.Now()}).must(http.StatusUnauthorized, whoami, "")
	listed := operator.run("tenant tokens demo")
	assert.Regexp(t, `^ID .*\n\w+ +false .* never +metalbus dev\n`+token.ID(ci.token)+` +true .*Z +ci\n$`, listed)

	log, err := s.Daemon.Bus.JS.Stream(s.Ctx(), eventlog.Stream)
	require.NoError(t, err)
	record, err := log.GetLastMsgForSubject(s.Ctx(), "metalbus.internal.token."+token.ID(ci.token))
	require.NoError(t, err)
	assert.Contains(t, string(record.Data), token.Hash(ci.token))
	assert.NotContains(t, string(record.Data), ci.token[len(ci.token)-20:])

	_, code := operator.try("", "tenant revoke fleet --token "+token.ID(ci.token))
	assert.NotZero(t, code, "it is another tenant's")
	stream := ci.follow("/v1/tenants/demo/events")
	operator.run("tenant revoke demo --token " + token.ID(ci.token))
	ci.must(http.StatusUnauthorized, whoami, "")
	demo.must(http.StatusCreated, "PUT "+secrets+"/afterwards", aSecret)
	why, before := stream.end()
	assert.Equal(t, events.CodeUnauthorized, why.Code)
	assert.NotContains(t, before, "afterwards")

	quiet := demo.follow("/v1/tenants/demo/events?name=none")
	operator.run("tenant revoke demo")
	demo.must(http.StatusUnauthorized, whoami, "")
	why, _ = quiet.end()
	assert.Equal(t, events.CodeUnauthorized, why.Code)

	acme := site.Named("acme", &api.Tenant{})
	s.Admin.Reach(s.Admin.Apply(acme))
	first, admin := granted(t, s, token.Grant{Tenant: "acme"}), callerOf(t, s.Operator)
	own, overseen := first.follow("/v1/tenants/acme/events"), admin.follow("/v1/tenants/acme/events")
	s.Admin.Down(acme)
	why, _ = overseen.end()
	assert.Equal(t, events.CodeNotFound, why.Code)
	s.Admin.Reach(s.Admin.Apply(acme))
	why, _ = own.end()
	assert.Equal(t, events.CodeUnauthorized, why.Code)
	first.must(http.StatusUnauthorized, whoami, "")

	operator.run("tenant revoke fleet --token " + admin.token)
	admin.must(http.StatusUnauthorized, whoami, "")
}
