package ops

import (
	"archive/zip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// withoutMembers unpacks the store of a release that had none, and gives its tenant's credentials.
func withoutMembers(t *testing.T) (dir, creds string) {
	archive, err := zip.OpenReader("testdata/v0.1.zip")
	require.NoError(t, err)
	defer archive.Close()
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	creds = filepath.Join(dir, "old.creds")
	require.NoError(t, os.Rename(filepath.Join(dir, "demo.creds"), creds))
	return dir, creds
}

func onlyAPI(t *testing.T, dir string) *site.Site {
	others := slices.DeleteFunc(daemon.Services(), func(name string) bool { return name == service.API })
	return site.Start(t, dev.Options{Dir: dir, Hosts: 1, Without: others, Configure: keepForEver})
}

func TestLastReleasesCredentialsAreAnEditorsWhoCanBeRemoved(t *testing.T) {
	t.Parallel()
	dir, creds := withoutMembers(t)
	s := onlyAPI(t, dir)
	old := site.Login(t, client.Context{URL: s.Tenant.URL, Tenant: dev.Tenant, Creds: creds})
	note := site.Named("note", &api.Secret{Spec: api.SecretSpec{Data: map[string]string{"k": "v"}}})
	old.Apply(note)
	assert.Equal(t, "demo/editor", old.History(note)[0].AuthID)
	_, err := old.Client.Apply(old.Ctx(), site.Named("more", &api.Member{Spec: api.MemberSpec{Role: api.RoleAdmin}}))
	assert.True(t, client.HasCode(err, events.CodeForbidden), err)
	admin := s.Admin.For(dev.Tenant)
	eventually(t, "the credentials are listed", func() bool {
		logins, _ := admin.Client.Logins(admin.Ctx(), "editor")
		return slices.ContainsFunc(logins, func(l events.Login) bool { return l.Type == events.LoginCredentials && l.IssuedBy == "" })
	})

	_, err = admin.Client.Delete(admin.Ctx(), member.Kind, "editor", events.DeletionRequest{})
	require.NoError(t, err)
	site.Await(admin, "editor", func(m *api.Member) bool { return len(m.Status.HeldBy) == 0 })
	_, err = client.Connect(client.Context{URL: s.Tenant.URL, Creds: creds})
	assert.ErrorIs(t, err, nats.ErrAuthorization)
	s.Unchecked = true // no janitor runs to end the deletion
	require.NoError(t, s.Close())
}

func TestLastReleasesStoreCanHaveItsKeyRotatedAtOnce(t *testing.T) {
	t.Parallel()
	dir, creds := withoutMembers(t)
	configFile := filepath.Join(dir, "rotate.yaml")
	require.NoError(t, os.WriteFile(configFile, []byte("nats: {storeDir: store, keyFile: metalbus.key}\n"), 0o600))
	site.Run(t, "key", "rotate", "--config", configFile)
	s := onlyAPI(t, dir)
	site.Get[*api.Instance](s.User, "web")
	_, err := client.Connect(client.Context{URL: s.Tenant.URL, Creds: creds})
	assert.ErrorIs(t, err, nats.ErrAuthorization)
	assert.Contains(t, site.Run(t, "audit", "--context", filepath.Join(dir, "operator.json")), events.AuditKeyRotated)
	require.NoError(t, s.Close())
}
