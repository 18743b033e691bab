//go:build real

package main

import (
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// umoci checks every digest as it unpacks.
func TestUmociUnpacksAnImageThatRunsAsNoRoot(t *testing.T) {
	o, layout, bundle := inputs(t, program(t, elf.EM_X86_64, elf.PT_LOAD)), t.TempDir(), filepath.Join(t.TempDir(), "bundle")
	require.NoError(t, run(o))
	for _, args := range [][]string{{"tar", "-xf", o.out, "-C", layout}, {"umoci", "unpack", "--image", layout + ":dev", bundle}} {
		output, err := exec.Command(args[0], args[1:]...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	read := func(path ...string) []byte {
		data, err := os.ReadFile(filepath.Join(path...))
		require.NoError(t, err)
		return data
	}
	assert.Equal(t, read(o.binary), read(bundle, "rootfs/metalbus"))
	assert.Equal(t, read(o.bundle), read(bundle, "rootfs/etc/ssl/certs/ca-certificates.crt"))
	var runtime struct {
		Process struct {
			Args []string
			User struct{ UID, GID int }
		}
	}
	require.NoError(t, json.Unmarshal(read(bundle, "config.json"), &runtime))
	assert.Equal(t, []string{"/metalbus"}, runtime.Process.Args)
	assert.Equal(t, []int{65532, 65532}, []int{runtime.Process.User.UID, runtime.Process.User.GID})
}
