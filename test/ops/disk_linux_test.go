package ops

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/invariants"
	"github.com/metalbus/metalbus/test/site"
)

// smallDisk is a file system of 64 MiB that only a process of its own has mounted.
type smallDisk struct {
	t *testing.T
	// dir is how others reach it.
	dir string
}

func newSmallDisk(t *testing.T) smallDisk {
	point := t.TempDir()
	holder := exec.Command("sh", "-c", `mount -t tmpfs -o size=64m tmpfs "$0" && echo && read -r _`, point)
	holder.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	input, err := holder.StdinPipe()
	require.NoError(t, err)
	output, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	t.Cleanup(func() { input.Close(); _ = holder.Wait() }) // it ends for want of input
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err, "mount a tmpfs")
	return smallDisk{t: t, dir: fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, point)}
}

// fill takes all the room but for that many bytes, as another program would.
func (d smallDisk) fill(name string, leave int64) {
	var stat syscall.Statfs_t
	require.NoError(d.t, syscall.Statfs(d.dir, &stat))
	file, err := os.Create(filepath.Join(d.dir, name))
	require.NoError(d.t, err)
	defer file.Close()
	if _, err := file.Write(make([]byte, max(0, int64(stat.Bavail)*stat.Bsize-leave))); err != nil {
		require.ErrorIs(d.t, err, syscall.ENOSPC)
	}
}

func TestFullDiskIsWarnedOfLeavesDeletionsAndNeedsNoRestart(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	in := initialise(t, sim.Options{Hosts: 2}, "--embedded", "--store-dir", filepath.Join(disk.dir, "store"))
	r := site.SpawnServe(t, in.configFile)
	user := in.tenant()
	user.Up(site.Instance("kept"))
	doomed := user.Up(site.Instance("doomed"))

	disk.fill("most", 10<<20)
	in.doctorSays("DiskFilling")

	disk.fill("rest", 0)
	in.doctorSays("DiskFull")
	user.Down(doomed)

	// The other program takes the reserve too, and NATS gives up.
	disk.fill("reserve", 0)
	eventually(t, "the leases cannot be written", func() bool { return strings.Contains(r.Output(), "[KV_METALBUS_LEASES] Critical write error") })
	eventually(t, "a probe fails", func() bool { return r.Status("/readyz") == http.StatusServiceUnavailable })
	assert.Never(t, func() bool { return !r.Holds("api") }, 4*time.Second, 200*time.Millisecond, "queries outlast the lease's time")
	items, _, err := user.Client.List(user.Ctx(), api.KindOf(doomed), client.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, items, 1)
	in.doctorSays("DiskFull")

	for _, name := range []string{"most", "rest", "reserve"} {
		require.NoError(t, os.Remove(filepath.Join(disk.dir, name)))
	}
	eventually(t, "there is room again", func() bool { return strings.Contains(r.Output(), "the store has room again") })
	in.login("acme.json").Up(site.Instance("after"))
	eventually(t, "nothing is wrong", func() bool { return site.Command(t, site.Binary(t), "doctor", "--config", in.configFile).Run() == nil })
	assert.Equal(t, http.StatusOK, r.Status("/readyz"))
	c, err := config.Load(in.configFile)
	require.NoError(t, err)
	b, err := bus.Join(t.Context(), c.NATS)
	require.NoError(t, err)
	defer b.Close()
	assert.NoError(t, invariants.Check(site.Gather(t, b.JS, c, in.rack.URL)))
}
