package cli

import (
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/metalbus/metalbus/pkg/api"
)

func newKey(t *testing.T) (public, private string) {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	require.NoError(t, err)
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))) + " zoë@laptop", string(pem.EncodeToMemory(block))
}

func TestCreateMakesAnInstanceFromFlagsAndNeverChangesOne(t *testing.T) {
	_, demo, operator := newConsoles(t)
	key, _ := newKey(t)
	file := filepath.Join(t.TempDir(), "id.pub")
	require.NoError(t, os.WriteFile(file, []byte(key+"\n"), 0o600))
	line := "create instance a --type small --image https://images.example/13/debian.qcow2 --ssh-key " + file

	assert.Equal(t, "instance a created (dry run)\n", demo.ok(line+" --dry-run"))
	stdout, stderr := demo.start(line+" --ssh-key - -l tier=web", key).end(0)
	assert.Equal(t, "instance a created\n", stdout)
	assert.Contains(t, stderr, "https://images.example/13/SHA256SUMS")
	made := fetched[api.Instance](demo, "instance a")
	assert.Equal(t, &api.Image{URL: "https://images.example/13/debian.qcow2", Checksum: "https://images.example/13/SHA256SUMS"}, made.Spec.Image)
	assert.Equal(t, []string{key}, made.Spec.SSHKeys)
	assert.Equal(t, map[string]string{"tier": "web"}, made.Metadata.Labels)

	assert.Contains(t, demo.fails(exitRejected, line), "exists already")
	assert.Equal(t, made, fetched[api.Instance](demo, "instance a"))
	assert.Contains(t, operator.fails(exitUsage, line), "--tenant")

	for name, want := range map[string]api.Image{
		"oci":    {URL: "oci://registry.example/debian:13"},
		"digest": {URL: "https://images.example/get?id=1", Checksum: strings.Repeat("5e", 32)},
	} {
		operator.ok("create instance " + name + " --tenant demo --type small --image " + want.URL + " --checksum=" + want.Checksum)
		assert.Equal(t, &want, fetched[api.Instance](demo, "instance "+name).Spec.Image)
	}
}

func TestCreateNamesTheFlagThatIsMissingOrWrong(t *testing.T) {
	nowhere := console{t: t, context: filepath.Join(t.TempDir(), "absent.json")}
	for flags, want := range map[string]string{
		"":                               "--type TYPE (`metalbus capacity` lists them) and --image IMAGE",
		"--type a --image debian.qcow2":  "--image: want an Image's name, or a URL",
		"--type a --image http://h/a?b":  "give --checksum",
		"--type a --image http://h/":     "give --checksum",
		"--type a --image http://u:p@h/": "must not hold credentials",
		"--type a --image oci://h/a --ssh-key absent.pub": "--ssh-key: open absent.pub",
	} {
		assert.Contains(t, nowhere.fails(exitUsage, "create instance a "+flags), want, flags)
	}
}

func TestKeyFilesAreReadHoweverTheyAreSaved(t *testing.T) {
	first, _ := newKey(t)
	second, _ := newKey(t)
	for way, saved := range savedInOtherWays(t, "# ours\n"+first+"\n\n  "+strings.ReplaceAll(second, " ", "\u00a0")+" \n") {
		if way == "blank documents" {
			continue // YAML's
		}
		keys, err := loadKeys("-", strings.NewReader(saved))
		require.NoError(t, err, way)
		assert.Equal(t, []string{first, second}, keys, way)
	}
}

func TestWhatIsNoPublicKeyIsRefusedAndNotQuoted(t *testing.T) {
	public, private := newKey(t)
	for text, want := range map[string]string{
		private:                              "private key",
		public + "\n" + private:              "private key",
		"PuTTY-User-Key-File-3: ssh-ed25519": "private key",
		"---- BEGIN SSH2 PUBLIC KEY ----":    "ssh-keygen -i",
		public + "\nhunter2":                 "line 2 is no OpenSSH public key",
		public[:40] + "\n" + public[40:]:     "line 1 is no OpenSSH public key",
		`from="10.0.0.1" ` + public:          "line 1 has options",
		"# nothing\n":                        "no key",
		strings.Repeat("\n", 2<<20):          "1 MiB",
	} {
		_, err := loadKeys("-", strings.NewReader(text))
		require.ErrorContains(t, err, want)
		assert.NotRegexp(t, `hunter2|[A-Za-z0-9+/]{20}`, err.Error())
	}
	for _, text := range []string{public, private} {
		_, err := loadKeys(text, nil)
		assert.EqualError(t, err, "give the name of a file, not the key itself")
	}
}
