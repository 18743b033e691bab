//go:build machines

package machines

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestReinstallHitsTheSameOfTwoEqualDisksWithoutAHint(t *testing.T) {
	t.Parallel()
	// The agent guesses only among disks of 4 GiB or more.
	r := start(t, "equal", "bios", "RIG_BOOT_DISKS=4096 4096")
	r.must("api", "PATCH", "nodes/"+host, `[{"op": "add", "path": "/automated_clean", "value": false}]`)
	r.move("manage", "manageable")
	r.move("inspect", "manageable")
	r.must("api", "PATCH", "nodes/"+host, `[{"op": "remove", "path": "/properties/root_device"}]`)
	r.move("provide", "available")

	r.apply(`{kind: Instance, metadata: {name: web-1}, spec: {hostType: small, runStrategy: Halted,
		image: {url: "` + images + `debian.qcow2", checksum: "` + images + `SHA256SUMS"}}}`)
	require.Equal(t, []bool{true, false}, []bool{r.partitioned("disk0.raw"), r.partitioned("disk1.raw")})
	r.must("set", host, `{"swap": true}`)
	console := r.console()
	require.NoError(t, r.tryReinstall("debian.qcow2"))
	assert.Contains(t, console(), "written to device /dev/vdb", "the kernel named the disks the other way round")
	assert.Equal(t, []bool{true, false}, []bool{r.partitioned("disk0.raw"), r.partitioned("disk1.raw")})
	assert.Equal(t, api.PhaseStopped, r.instance().Status.Phase)
	assert.Contains(t, r.lastPower(), "off: ")
}

// move gives Ironic a verb, as its operator would.
func (r *rig) move(verb, goal string) {
	r.must("api", "PUT", "nodes/"+host+"/states/provision", `{"target": "`+verb+`"}`)
	r.await(goal, func() bool {
		var node struct {
			State       string `json:"provision_state"`
			Reservation string
		}
		require.NoError(r.t, json.Unmarshal([]byte(r.must("api", "GET", "nodes/"+host)), &node))
		require.NotContains(r.t, node.State, "failed")
		return node.State == goal && node.Reservation == ""
	})
}

func (r *rig) partitioned(name string) bool {
	disk, err := os.Open(r.path(host, name))
	require.NoError(r.t, err)
	defer disk.Close()
	signature := make([]byte, 8)
	_, err = disk.ReadAt(signature, 512)
	require.NoError(r.t, err)
	return string(signature) == "EFI PART"
}
