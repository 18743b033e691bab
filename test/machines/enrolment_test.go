//go:build machines

package machines

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

const (
	otherHost  = "host-2"
	formerData = "left by a former owner"
	// spreadsheet is as a European Excel saves it.
	spreadsheet = "\ufeffRack 7;;;;;;\r\n" +
		"Name;BMC;Username;Password;Type;MAC;Switch Port\r\n" +
		"host-1;http://127.0.0.1:8000/redfish/v1/Systems/host-1;admin;secret;small;52-54-00-00-01-00;swp1a\r\n" +
		"host-2;http://127.0.0.1:8000/redfish/v1/Systems/host-2;admin;secret;small;5254.0000.0200;swp2a\r\n"
	// Without a hint the agent takes no disk under 4 GiB.
	smallType = `{kind: HostType, metadata: {name: small}, spec: {rootDevice: {serial: disk0}}}`
)

func TestASpreadsheetBecomesHostsThatAreRepairedAndRetired(t *testing.T) {
	t.Parallel()
	r := start(t, "life", "bios", "RIG_BOOT_HOSTS=2", "RIG_BOOT_ENROL=no")
	require.True(t, r.step("two rows become two available hosts with their hardware", r.importRack))
	r.step("a lost disk shows, and its host is retired", r.loseDiskAndRetire)
	r.step("a maintenance keeps the tenant's data", func() {
		r.must("operator", "host", "cordon", otherHost)
		r.create("debian.qcow2", onePort)
		r.must("operator", "host", "maintain", host, "--reason", "new fan", "--wait")
		assert.Contains(r.t, r.lastPower(), "off: by itself")
		r.must("operator", "host", "restore", host, "--wait")
		r.await("ready", func() bool { return r.instance().Status.Phase == api.PhaseReady })
		assert.Equal(r.t, r.mark+"\n"+r.mark, r.login("cat /mark; "+readSecondDisk))
	})
}

func fetch[T api.Object](r *rig, kind, name string) (o T) {
	require.NoError(r.t, json.Unmarshal([]byte(r.must("operator", "get", kind, name, "-o", "json")), &o))
	return o
}

func (r *rig) importRack() {
	for _, name := range []string{host, otherHost} {
		disk, err := os.OpenFile(r.path(name, "disk1.raw"), os.O_WRONLY, 0)
		require.NoError(r.t, err)
		_, err = disk.WriteAt([]byte(formerData), 16<<20)
		require.NoError(r.t, err)
		require.NoError(r.t, disk.Close())
	}
	require.NoError(r.t, os.WriteFile(r.path("small.yaml"), []byte(smallType), 0o600))
	r.must("operator", "apply", "-f", r.path("small.yaml"))
	require.NoError(r.t, os.WriteFile(r.path("rack.csv"), []byte(spreadsheet), 0o600))
	r.must("operator", "host", "import", r.path("rack.csv"), "--erase")
	for i, name := range []string{host, otherHost} {
		r.await(name+" to be available", func() bool {
			status := fetch[*api.Host](r, "host", name).Status
			require.Nil(r.t, status.Quarantine)
			return status.Phase == api.PhaseAvailable
		})
		assert.False(r.t, bytes.Contains(r.read(name, "disk1.raw"), []byte(formerData)))

		found := fetch[*api.Hardware](r, "hardware", name).Status
		assert.Equal(r.t, "QEMU", found.System.Vendor)
		assert.Equal(r.t, []any{1, "x86_64", int64(1024)}, []any{found.CPUs.Count, found.CPUs.Architecture, found.Memory.SizeMiB})
		var disks, macs []string
		for _, disk := range found.Disks {
			disks = append(disks, fmt.Sprint(disk.Serial, " ", disk.SizeBytes>>20))
		}
		for _, nic := range found.NICs {
			macs = append(macs, nic.MAC)
		}
		assert.ElementsMatch(r.t, []string{"disk0 448", "disk1 32"}, disks)
		assert.ElementsMatch(r.t, []string{fmt.Sprintf("52:54:00:00:%02x:00", i+1), fmt.Sprintf("52:54:00:00:%02x:01", i+1)}, macs)
	}
}

func (r *rig) loseDiskAndRetire() {
	r.must("set", otherHost, `{"disks": 1}`)
	r.must("operator", "host", "inspect", otherHost, "--wait")
	assert.Equal(r.t, api.PhaseUnavailable, fetch[*api.Host](r, "host", otherHost).Status.Phase)
	assert.Contains(r.t, r.must("operator", "describe", "host", otherHost), "disk1")
	assert.Len(r.t, fetch[*api.Hardware](r, "hardware", otherHost).Status.Disks, 1)

	r.must("operator", "host", "retire", otherHost, "--wait")
	h := fetch[*api.Host](r, "host", otherHost)
	assert.Equal(r.t, api.PhaseRetired, h.Status.Phase)
	assert.Equal(r.t, api.Erasure{Steps: []string{"deploy.erase_devices"}, Disks: []string{"/dev/vda (disk0)"}}, h.Status.LastWipe.Erasure)
	_, err := r.try("api", "GET", "nodes/"+otherHost)
	assert.ErrorContains(r.t, err, "404")
}
