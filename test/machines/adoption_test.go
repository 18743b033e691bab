//go:build machines

package machines

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const (
	firstMAC    = "52:54:00:00:01:00"
	hostToAdopt = `[{kind: Secret, metadata: {name: bmc, tenant: fleet}, spec: {data: {username: admin, password: secret}}},
 {kind: Host, metadata: {name: host-1}, spec: {enrol: adopt, hostType: small, ports: [{mac: "` + firstMAC + `", switchPort: swp1a}],
  bmc: {address: "redfish+http://127.0.0.1:8000/redfish/v1/Systems/host-1", credentialsSecret: bmc}}}]`
)

func TestARunningMachineIsAdoptedWithItsConnectionOpen(t *testing.T) {
	t.Parallel()
	r := start(t, "adopt", "bios")
	var shell func(string) string
	require.True(t, r.step("someone else deploys it with curl", func() {
		r.deployByHand()
		shell, r.mark = r.openShell(t), rand.Text()
		shell("echo " + r.mark + " >/mark; dd if=/mark of=/dev/vdb bs=1M seek=16 status=none; sync; echo")
		r.await("Metalbus to see that", func() bool { return r.host().Status.Phase == api.PhaseUnavailable })
	}))
	// A cable that was moved, even for a moment, counts a change of its carrier.
	state := func() []string {
		return []string{shell("echo $$ $(cat /proc/sys/kernel/random/boot_id /sys/class/net/e*/carrier_changes)"), string(r.read("power.log")), r.must("site", "ip", "link", "show", "swp1a")}
	}
	before := state()
	adopt := func() {
		r.must("operator", "host", "adopt", host, "--tenant", "acme", "--name", "web-1", "--address", r.address, "--wait")
		assert.Equal(r.t, api.PhaseReady, r.instance().Status.Phase)
		assert.Equal(r.t, before, state())
		assert.Equal(r.t, []bool{true, true}, r.marked())
	}
	require.True(t, r.step("it is adopted", adopt))
	require.True(t, r.step("it is adopted back after the store is erased", func() {
		r.eraseStore(func() {})
		r.must("metalbus", site.Binary(r.t))
		require.Equal(r.t, "Orphaned", r.host().Status.Quarantine.Reason)
		adopt()
	}))
	require.True(t, r.step("it is enrolled and adopted when Ironic has lost it too", func() {
		r.eraseStore(func() {
			r.ironic("PATCH", "", `[{"op": "add", "path": "/protected", "value": false}]`)
			r.ironic("PUT", "/maintenance", `{}`)
			r.ironic("DELETE", "", "")
		})
		r.env = append(r.env, "RIG_BOOT_ENROL=no")
		r.must("metalbus", site.Binary(r.t))
		require.NoError(r.t, os.WriteFile(r.path("host.yaml"), []byte(hostToAdopt), 0o600))
		r.must("operator", "apply", "--wait", "-f", r.path("host.yaml"))
		adopt()
	}))
	r.step("a deletion erases both disks", func() {
		r.apply(`{kind: Instance, metadata: {name: web-1}, spec: {hostType: small, deletionProtection: false}}`)
		r.must("tenant", "stop", "web-1", "--wait")
		assert.Contains(r.t, r.lastPower(), "off: by itself")
		r.must("tenant", "delete", "instance", "web-1", "--wait")
		assert.Equal(r.t, []bool{false, false}, r.marked())
	})
}

// ironic makes a call about the node, once that is not locked.
func (r *rig) ironic(method, path, body string) {
	r.await("Ironic to take "+method+" "+path, func() bool { _, err := r.try("api", method, "nodes/"+host+path, body); return err == nil })
}

// deployByHand leaves the machine running on the provisioning network, as Ironic alone does.
func (r *rig) deployByHand() {
	r.ironic("PATCH", "", fmt.Sprintf(`[{"op": "add", "path": "/instance_uuid", "value": "0c0c0c0c-0000-4000-8000-000000000001"},
		{"op": "add", "path": "/instance_info", "value": {"image_source": %q, "image_checksum": %q}}]`, images+"debian.qcow2", images+"SHA256SUMS"))
	r.ironic("PUT", "/states/provision", fmt.Sprintf(`{"target": "active", "configdrive": {
		"meta_data": {"uuid": "by-hand", "hostname": "legacy", "public_keys": {"0": %q}},
		"network_data": {"links": [{"id": "a", "type": "phy", "ethernet_mac_address": %q}], "services": [],
			"networks": [{"id": "n", "network_id": "n", "link": "a", "type": "ipv4_dhcp"}]}}}`, strings.TrimSpace(string(r.read("key.pub"))), firstMAC))
	r.await("the system's lease", func() bool {
		require.NotContains(r.t, r.must("api", "GET", "nodes/"+host+"?fields=provision_state"), "failed")
		for line := range strings.Lines(string(r.read("leases"))) {
			if fields := strings.Fields(line); len(fields) > 3 && fields[3] == "legacy" {
				r.address = fields[2]
			}
		}
		return r.address != ""
	})
}

// openShell logs in once, until the whole test ends. What it returns runs a line
// over that one TCP connection, and gives a line.
func (r *rig) openShell(whole *testing.T) func(string) string {
	ssh := []string{"site", "ssh", "-F", "/dev/null", "-i", r.path("key"), "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30",
		"-o", "ServerAliveInterval=30", "-o", "KexAlgorithms=curve25519-sha256", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "debian@" + r.address}
	r.await("a login", func() bool { _, err := r.try(append(ssh, "sudo true")...); return err == nil })
	cmd := exec.CommandContext(whole.Context(), "../rig/boot/rig", append(ssh, "sudo sh")...)
	cmd.Env = r.env
	in, err := cmd.StdinPipe()
	require.NoError(r.t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, cmd.Start())
	whole.Cleanup(func() { _ = cmd.Wait() }) // it is killed, or has lost its machine
	lines := bufio.NewReader(out)
	return func(script string) string {
		_, err := io.WriteString(in, script+"\n")
		require.NoError(r.t, err, "the connection has broken")
		line, err := lines.ReadString('\n')
		require.NoError(r.t, err, "the connection has broken")
		return line
	}
}

// eraseStore stops the rig's Metalbus, and leaves it with nothing but its keys.
func (r *rig) eraseStore(meanwhile func()) {
	pid, err := strconv.Atoi(strings.Fields(string(r.read("metalbus.pid")))[0])
	require.NoError(r.t, err)
	require.NoError(r.t, syscall.Kill(pid, syscall.SIGKILL))
	r.await("Metalbus to end", func() bool { _, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); return err != nil })
	require.NoError(r.t, os.RemoveAll(r.path("metalbus", "store")))
	require.NoError(r.t, os.RemoveAll(r.path("metalbus", "acme")))
	meanwhile()
	r.must("site", site.Binary(r.t), "store", "start-empty", "--config", r.path("metalbus", "metalbus.yaml"))
}
