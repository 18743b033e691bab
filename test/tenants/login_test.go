package tenants

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/provider"
	"github.com/metalbus/metalbus/test/site"
)

func awaitOutput(t *testing.T, p *site.Process, pattern string) (match []string) {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	require.Eventually(t, func() bool { return wanted.MatchString(p.Output()) }, site.Patience, 20*time.Millisecond, pattern)
	return wanted.FindStringSubmatch(p.Output())
}

// login runs `metalbus login`, and returns whoever holds its context.
func (o office) login(name string, role api.Role) person {
	o.idp.Set(name, provider.Person{})
	o.appoint(dev.Tenant, name, api.MemberSpec{Role: role, Email: name + "@example.com"})
	p := person{t: o.t, dir: o.t.TempDir()}
	p.file = filepath.Join(p.dir, "new", "context.json")
	command := site.Spawn(o.t, site.Binary(o.t), "login", o.web.url, "--context", p.file)
	o.idp.Answer(awaitOutput(o.t, command, `the code (\S+):`)[1], name, "allowed")
	awaitOutput(o.t, command, name+"@example.com is signed in to tenant demo as member "+name)
	return p
}

func (p person) expiry() time.Time {
	creds, err := os.ReadFile(p.context().Creds)
	require.NoError(p.t, err)
	claims, err := signing.Claims(creds)
	require.NoError(p.t, err)
	return time.Unix(claims.Expires, 0)
}

func TestLoginOutlastsItsCredentialsAndEndsWithItsMember(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "s3cret", 6*time.Second)
	ann := o.login("ann", api.RoleEditor)
	first := ann.expiry()
	require.Eventually(t, func() bool { return time.Now().After(first) }, site.Patience, 50*time.Millisecond)
	follower := site.Spawn(t, site.Binary(t), "events", "--follow", "--context", ann.file)
	awaitOutput(t, follower, "default")

	// Nothing but the command that is running can renew now.
	second := ann.expiry()
	require.Eventually(t, func() bool { return time.Now().After(second.Add(time.Second)) }, site.Patience, 50*time.Millisecond)
	o.Apply(secret("afterwards", "k", "v"))
	awaitOutput(t, follower, "afterwards")

	o.Delete(site.Get[*api.Member](o.User, "ann"))
	removed := time.Now()
	awaitOutput(t, follower, "(?m)^metalbus: ")
	t.Logf("the command ended after %s", time.Since(removed))
	// The api service refuses at once, and NATS when the revocation has reached it.
	const refused = "member ann has been removed|sign in again"
	awaitOutput(t, follower, refused)
	assert.NotContains(t, follower.Output(), "authentication expired")
	require.Eventually(t, func() bool {
		output, code := ann.try("", "get instances")
		assert.NotZero(t, code)
		assert.Regexp(t, refused, output)
		return strings.Contains(output, "sign in again")
	}, site.Patience, 50*time.Millisecond)
}

func TestLogoutEndsTheSignInAndLeavesNoFile(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "", time.Hour)
	ann, bob := o.login("ann", api.RoleAdmin), o.login("bob", api.RoleViewer)
	require.Contains(t, ann.run("member list bob"), "sign-in of bob@example.com")

	// A login's id is its public key, which admins can read.
	id := regexp.MustCompile(`U[A-Z0-9]{55}`).FindString(ann.run("member list bob"))
	require.NotEmpty(t, id)
	unsigned, err := http.Post(o.web.url+routes.SignOnPath+routes.SignOnEnd, "application/json", strings.NewReader(`{"user": "`+id+`"}`))
	require.NoError(t, err)
	unsigned.Body.Close()
	assert.Equal(t, http.StatusUnauthorized, unsigned.StatusCode)
	require.Contains(t, ann.run("member list bob"), id)

	assert.Contains(t, bob.run("logout"), "signed out")
	assert.NotContains(t, ann.run("member list bob"), id)
	left, err := os.ReadDir(filepath.Dir(bob.file))
	require.NoError(t, err)
	assert.Empty(t, left)

	output, _ := operatorOf(t, o.Dir).try("", "logout")
	assert.Contains(t, output, "is not from `metalbus login`")
}

func TestASignedInAdminIssuesLastingAccessOnlyToOtherMembers(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "", time.Hour)
	ann := o.login("ann", api.RoleAdmin)
	ann.run("member add ci --role editor")
	assert.NotContains(t, ann.run("member token ci"), "expires")
	assert.Contains(t, ann.run("member token ann"), "with the credentials that you used")
	assert.Contains(t, ann.run("member list ann"), "sign-in of ann@example.com")

	manifest := `{"apiVersion": "` + api.Version + `", "kind": "Member", "metadata": {"name": "ann"}, "spec": {"role": "admin", "email": "typo@example.com"}}`
	output, _ := ann.try(manifest, "apply -f -")
	assert.Contains(t, output, "lock you out")

	files, err := filepath.Glob(strings.TrimSuffix(ann.file, ".json") + "*")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, file)
	}
	output, _ = operatorOf(t, o.Dir).try("", "login "+o.web.url)
	assert.Contains(t, output, "is not from `metalbus login`")
}
