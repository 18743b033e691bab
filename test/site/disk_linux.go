package site

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// OnDisk is a process that alone sees a small disk.
type OnDisk struct {
	*Process
	dir string
}

// SpawnOnDisk is Spawn with an empty tmpfs on dir, in a mount namespace that ends with the process.
func SpawnOnDisk(t testing.TB, dir string, mebibytes int, path string, args ...string) OnDisk {
	t.Helper()
	script := fmt.Sprintf(`mount -t tmpfs -o size=%dm tmpfs "$0" && exec "$@"`, mebibytes)
	return OnDisk{Spawn(t, "unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", script, dir, path}, args...)...), dir}
}

// UsedMebibytes is how much of the disk is taken.
func (d OnDisk) UsedMebibytes(t testing.TB) float64 {
	t.Helper()
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(filepath.Join(fmt.Sprintf("/proc/%d/root", d.cmd.Process.Pid), d.dir), &disk))
	return float64(disk.Blocks-disk.Bfree) * float64(disk.Bsize) / (1 << 20)
}
