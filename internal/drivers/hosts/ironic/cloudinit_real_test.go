//go:build real

package ironic_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
)

func TestRealCloudInitReadsTheDriveThatIronicBuilds(t *testing.T) {
	t.Parallel()
	keys := []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOne zoë@laptop", `ssh-rsa AAAAB3NzaC1yc2Two odd "comment" #2`}
	const userData = "#cloud-config\r\n# Grüße, 世界 🎉 <&> \u2028\r\nruncmd: [ls]  \r\n\r\n"
	cases := []backend.Deployment{
		{SSHKeys: keys},
		{UserData: userData},
		{UserData: `{"looks": "like JSON"}`},
		{SSHKeys: keys, UserData: userData, NetworkData: []byte(`{"links": [{"id": "eth0"}], "networks": [], "services": []}`)},
	}

	c := claim(t, newRealBed(t), backendtest.Plain, backendtest.NewOwner())
	var sent atomic.Pointer[json.RawMessage]
	c.driver = c.bed.Driver(t, backendtest.Proxy(t, c.url, func(w http.ResponseWriter, r *http.Request, ironic http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/provision") {
			var body struct{ ConfigDrive json.RawMessage }
			raw, err := io.ReadAll(r.Body)
			assert.NoError(t, err)
			assert.NoError(t, json.Unmarshal(raw, &body))
			sent.Store(&body.ConfigDrive)
			r.Body = io.NopCloser(bytes.NewReader(raw))
		}
		ironic.ServeHTTP(w, r)
	}), c.host)
	var drives []json.RawMessage
	for i, d := range cases {
		d.Serial, d.Image = int64(i), backendtest.NewDeployment(0).Image
		require.NoError(t, c.deploy(d))
		drives = append(drives, *sent.Load())
	}

	builder, err := os.ReadFile("testdata/build_drive.py")
	require.NoError(t, err)
	var built []map[string][]byte
	pipe(t, drives, &built, rig, "run", "python3", "-c", string(builder))
	require.Len(t, built, len(cases))
	for i, files := range built {
		folder := t.TempDir()
		for name, content := range files {
			path := filepath.Join(folder, "seed/config_drive", name)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.WriteFile(path, content, 0o600))
		}
		var found struct {
			ID, Hostname string
			Keys         []string
			UserData     []byte
			Links        int
		}
		pipe(t, nil, &found, "unshare", "--net", "--uts", "/usr/bin/python3", "-B", "testdata/read_drive.py", folder)
		require.Equal(t, c.owner.UID, found.ID)
		require.Equal(t, c.owner.Name, found.Hostname)
		require.ElementsMatch(t, cases[i].SSHKeys, found.Keys)
		require.Equal(t, cases[i].UserData, string(found.UserData))
		require.Equal(t, cases[i].NetworkData != nil, found.Links == 1)
	}
}

// pipe runs a program that reads and prints JSON.
func pipe(t *testing.T, in, out any, program string, args ...string) {
	t.Helper()
	input, err := json.Marshal(in)
	require.NoError(t, err)
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdin, command.Stderr = bytes.NewReader(input), t.Output()
	output, err := command.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(output, out))
}
