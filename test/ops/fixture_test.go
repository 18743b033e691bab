package ops

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

var writeFixture = flag.String("write-fixture", "", "first write testdata/`NAME`.zip, a store of this release")

// A fixture never ages out.
func keepForEver(c *config.Config) { c.Retention = api.Duration(200 * 365 * 24 * time.Hour) }

// A fixture holds an embedded server's store, a backup of it, their throwaway
// key, a tenant's credentials and the events. Once released it is never rewritten.
func TestEveryReleasesStoreAndBackupOpenWhole(t *testing.T) {
	t.Parallel()
	if *writeFixture != "" {
		makeFixture(t, filepath.Join("testdata", *writeFixture+".zip"))
	}
	fixtures, err := filepath.Glob("testdata/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			archive, err := zip.OpenReader(fixture)
			require.NoError(t, err)
			defer archive.Close()
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, archive))
			require.NoError(t, os.Rename(filepath.Join(dir, "demo.creds"), filepath.Join(dir, "old.creds")))
			checkFixture(t, dir)
			require.NoError(t, os.RemoveAll(filepath.Join(dir, "store")))
			site.Run(t, "restore", filepath.Join(dir, "backup"), "--config", filepath.Join(dir, "metalbus.yaml"))
			checkFixture(t, dir)
		})
	}
}

func checkFixture(t *testing.T, dir string) {
	others := slices.DeleteFunc(daemon.Services(), func(name string) bool { return name == service.API })
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 1, Without: others, Configure: keepForEver})
	defer s.Close()
	var want []string
	text, err := os.ReadFile(filepath.Join(dir, "events.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &want))
	got := history(t, s.Admin)
	require.GreaterOrEqual(t, len(got), len(want))
	assert.Equal(t, want, got[:len(want)])
	for _, kind := range api.Kinds() {
		for _, entry := range s.Daemon.Log.Entries(kind) {
			strict := json.NewDecoder(bytes.NewReader(entry.JSON))
			strict.DisallowUnknownFields()
			assert.NoError(t, strict.Decode(kind.New()), "this release has lost a field of %s", entry.Key)
		}
	}
	assert.NotEmpty(t, eventlog.NewRecords[json.RawMessage](s.Daemon.Log, "claim").List())

	user := site.Login(t, client.Context{URL: s.Tenant.URL, Tenant: dev.Tenant, Creds: filepath.Join(dir, "old.creds")})
	secrets, err := secretstore.Open(s.Ctx(), s.Daemon.Bus.JS, s.Daemon.Log, 1)
	require.NoError(t, err)
	data, err := secrets.Get(s.Ctx(), dev.Tenant, site.Get[*api.Instance](user, "web").Spec.UserDataDigest)
	require.NoError(t, err)
	assert.Equal(t, userData, string(data))
}

// fixtureManifest has what refers to something else. A kind that the store still lacks gets its example.
const fixtureManifest = `
{kind: ExternalIP, metadata: {name: out}, spec: {}}
---
{kind: NATGateway, metadata: {name: out}, spec: {virtualNetwork: default, externalIP: out}}
`

func makeFixture(t *testing.T, path string) {
	dir, packed := t.TempDir(), t.TempDir()
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 2, Configure: keepForEver})
	s.Down(s.Up(site.Instance("gone")))
	s.Up(site.Instance("web", withUserData, func(spec *api.InstanceSpec) { spec.AutoExternalIP = true }))
	apply := func(context, manifest string) {
		file := filepath.Join(dir, "manifest.yaml")
		require.NoError(t, os.WriteFile(file, []byte(manifest), 0o600))
		site.Run(t, "apply", "-f", file, "--wait", "--context", filepath.Join(dir, context))
	}
	apply("context.json", fixtureManifest)
	for _, kind := range api.Kinds() {
		if len(s.Daemon.Log.Entries(kind)) == 0 {
			context := map[bool]string{false: "context.json", true: "operator.json"}[kind.Fleet]
			apply(context, fmt.Sprintf("{kind: %s, metadata: {name: example}, spec: %s}", kind.Name, kinds.Of(kind).Example))
		}
	}
	text, err := json.Marshal(history(t, s.Admin))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(packed, "events.json"), text, 0o600))
	require.NoError(t, s.Close())
	site.Run(t, "backup", filepath.Join(packed, "backup"), "--config", filepath.Join(dir, "metalbus.yaml"))
	for from, to := range map[string]string{"store": "store", "metalbus.key": "metalbus.key", filepath.Base(s.Tenant.Creds): "demo.creds"} {
		require.NoError(t, os.Rename(filepath.Join(dir, from), filepath.Join(packed, to)))
	}

	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	require.NoError(t, archive.AddFS(os.DirFS(packed)))
	require.NoError(t, archive.Close())
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o600))
}
