package tenants

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestRevocationEndsOpenConnectionsAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	site.Run(t, "init", "--dir", dir, "--embedded", "--url", "tls://"+testport.Address(t))
	operator := operatorOf(t, dir)
	serve := func() *site.Process {
		p := site.Spawn(t, site.Binary(t), "serve", "api", "--config", filepath.Join(dir, install.ConfigFile))
		require.Eventually(t, func() bool { _, err := operator.dial(); return err == nil }, site.Patience, 20*time.Millisecond)
		return p
	}
	server := serve()
	first, second, reader := operator.issue("create acme"), operator.issue("credentials acme"), operator.issue("credentials acme --read-only")
	firstConn, secondConn, readerConn := first.conn(), second.conn(), reader.conn()
	assert.True(t, firstConn.TLSRequired())
	_, err := nats.Connect(first.context().URL, nats.UserCredentials(first.context().Creds), nats.Timeout(site.Patience))
	assert.ErrorContains(t, err, "certificate", "only the CA of the context verifies the server")

	operator.run("tenant revoke acme --creds " + first.context().Creds)
	first.isLockedOut(firstConn)
	_, err = secondConn.Request("metalbus.query.acme.list.instance", nil, site.Patience)
	require.NoError(t, err)

	operator.run("tenant revoke acme")
	second.isLockedOut(secondConn)
	reader.isLockedOut(readerConn)
	output, code := second.try("", "get instances")
	assert.NotZero(t, code)
	assert.Contains(t, output, "revoked")

	// The files of a handout work wherever their folder goes.
	third := operator.issue("credentials acme --portable --out acme")
	moved := filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(filepath.Dir(third.file), moved))
	third.file = filepath.Join(moved, "acme.json")

	operator.user().Apply(site.Named("acme", &api.Tenant{})) // as an old manifest would
	server.Kill()
	serve()
	third.run("get instances")
	first.isLockedOut(firstConn)
	second.isLockedOut(secondConn)
}

func TestRestoreKeepsTheBackupsRevocationsAndTakesNewOnesBeforeTheHostsAreReviewed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	configFile, file := filepath.Join(dir, install.ConfigFile), filepath.Join(dir, "backup")
	site.Run(t, "init", "--dir", dir, "--embedded", "--url", "tls://"+testport.Address(t))
	serve := func(p person) *site.Process {
		server := site.Spawn(t, site.Binary(t), "serve", "api", "--config", configFile)
		require.Eventually(t, func() bool { _, err := p.dial(); return err == nil }, site.Patience, 20*time.Millisecond)
		return server
	}
	operator := operatorOf(t, dir)
	server := serve(operator)
	revoked, kept := operator.issue("create acme"), operator.issue("credentials acme")
	conn := revoked.conn()
	operator.run("tenant revoke acme --creds " + revoked.context().Creds)
	site.Run(t, "backup", file, "--config", configFile)
	server.Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "store")))

	assert.Contains(t, site.Run(t, "restore", file, "--config", configFile), "revoke them anew")
	serve(kept)
	revoked.isLockedOut(conn)

	// Only api runs, so no host is ever reviewed.
	conn = kept.conn()
	operator.run("tenant revoke acme")
	kept.isLockedOut(conn)
	output, _ := operator.try("", "doctor")
	assert.Contains(t, output, "metalbus store accept Restored")
	operator.run("store accept Restored")
	output, _ = operator.try("", "doctor")
	assert.NotContains(t, output, "Restored")
}

func TestLaterTenantOfTheSameNameIsAStranger(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	operator := operatorOf(t, s.Dir)
	revoked := operator.issue("create acme")
	output, code := operator.try("", "tenant create acme")
	assert.Equal(t, 3, code)
	assert.Contains(t, output, "it exists")
	plans, revokedConn := secret("old-plans", "k", "v"), revoked.conn()
	revoked.user().Apply(plans)

	// While the deletion waits, credentials can still be revoked and issued.
	deletion := s.Admin.Delete(site.Named("acme", &api.Tenant{}))
	operator.run("tenant revoke acme")
	revoked.isLockedOut(revokedConn)
	old := operator.issue("credentials acme")
	oldConn := old.conn()
	s.Admin.For("acme").Delete(plans)
	s.Admin.Reach(deletion)
	old.isLockedOut(oldConn)

	fresh := operator.issue("create acme")
	old.isLockedOut(oldConn)
	revoked.isLockedOut(revokedConn)
	history := fresh.run("events -o json")
	assert.Contains(t, history, "subnet.created")
	assert.NotRegexp(t, `old-plans|\.deleted`, history)
}

func TestReaderQueriesAndSubscribesButRequestsNothing(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	operator := operatorOf(t, s.Dir)
	reader, auditor := operator.issue("credentials demo --read-only"), operator.issue("credentials fleet --read-only")
	stored := func() uint64 {
		stream, err := s.Daemon.Bus.JS.Stream(t.Context(), tenantstreams.RequestStream("demo"))
		require.NoError(t, err)
		return stream.CachedInfo().State.LastSeq
	}
	before := stored()
	for _, p := range []person{reader, auditor} {
		conn := p.conn()
		for _, subject := range []string{"metalbus.requests.demo.instance.x", "metalbus.operator.demo.instance.x", signing.Subject} {
			require.NoError(t, conn.Publish(subject, []byte("{}")))
			require.NoError(t, conn.FlushTimeout(site.Patience))
			assert.ErrorIs(t, conn.LastError(), nats.ErrPermissionViolation)
			back := listen(t, conn, subject)
			require.NoError(t, conn.PublishRequest("metalbus.query.demo.list.instance", subject, nil))
			heardUntil(t, back, subject)
		}
		u := p.user()
		_, err := u.Client.Apply(u.Ctx(), site.Instance("x"))
		assert.True(t, client.HasCode(err, events.CodeForbidden), err)
	}
	assert.Equal(t, before, stored())
	output, code := auditor.try("", "tenant credentials demo")
	assert.Equal(t, 3, code, output)
	assert.Contains(t, auditor.run("get hosts"), "host-1")

	// No user overhears the text that another sends.
	overheard := []*nats.Subscription{listen(t, reader.conn(), ">"), listen(t, operator.issue("credentials demo").conn(), ">")}
	s.Apply(secret("boot", "k", "for-nobody"))
	for _, sub := range overheard {
		assert.NotContains(t, heardUntil(t, sub, "metalbus.status.demo.secret.boot"), "for-nobody")
	}
	assert.Contains(t, reader.run("get secrets"), "boot")
}

func TestNothingOutlivesTheCredentialsThatIssuedIt(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	end := func(p person) int64 {
		creds, err := os.ReadFile(p.context().Creds)
		require.NoError(t, err)
		claims, err := signing.Claims(creds)
		require.NoError(t, err)
		return claims.Expires
	}
	lasting := operatorOf(t, s.Dir)
	brief := lasting.issue("credentials fleet --expires 1h")
	assert.Zero(t, end(lasting.issue("credentials fleet")))
	for _, line := range []string{"credentials fleet", "credentials fleet --expires 2h", "credentials demo --read-only", "create acme"} {
		assert.Equal(t, end(brief), end(brief.issue(line)), line)
	}
	assert.Less(t, end(brief.issue("credentials demo --expires 10m")), end(brief))

	assert.Contains(t, brief.run("tenant token acme"), "with the credentials that you used")
	tokens := decode[[]token.Info](t, lasting.run("tenant tokens acme -o json"))
	require.Len(t, tokens, 1)
	assert.Equal(t, end(brief), tokens[0].Expires.Unix())

	// NATS takes an end of 0 for none.
	creds, err := signing.Issue(signing.Grant{Tenant: api.Fleet, Expires: time.Unix(0, 0)}, func(grant signing.Grant) (string, error) {
		return signing.Ask(s.Ctx(), brief.conn(), grant)
	})
	require.NoError(t, err)
	_, err = nats.Connect(brief.context().URL, nats.UserCredentialBytes(creds), nats.Timeout(site.Patience))
	assert.ErrorIs(t, err, nats.ErrAuthorization)

	_, err = signing.Ask(s.Ctx(), s.Daemon.Bus.Conn, signing.Grant{Tenant: api.Fleet})
	assert.ErrorContains(t, err, "whose credentials ask", "an asker that the server does not name gets nothing")
}
