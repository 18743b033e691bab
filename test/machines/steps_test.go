//go:build machines

package machines

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

const request = `{"specversion": "1.0", "id": "1", "source": "test", "type": "io.metalbus.instance.requested", "data": {"spec": {
	"hostType": "small", "image": {"url": %q, "checksum": %q}, "sshKeys": [%q], "autoExternalIP": true,
	"networkAttachments": %s}}}`

const (
	onePort = `[{"subnet": "default", "securityGroups": ["ssh"]}]`
	// With twoPorts the login depends on the config drive alone.
	twoPorts = `[{"subnet": "default", "interface": "eth0"}, {"subnet": "static", "interface": "eth1", "primary": true, "securityGroups": ["ssh"]}]`
	static   = `{kind: Subnet, metadata: {name: static}, spec: {virtualNetwork: default, ipv4CIDR: 10.0.64.0/24, dhcp: false}}`
)

// readSecondDisk finds the mark in the middle, which an erase of metadata leaves alone.
const readSecondDisk = "dd if=/dev/vdb bs=1M skip=16 count=1 status=none | head -n 1"

// create publishes one event with the NATS CLI, logs in, and marks both disks.
func (r *rig) create(image, attachments string) {
	if attachments == twoPorts {
		r.apply(static)
	}
	key := strings.TrimSpace(string(r.read("key.pub")))
	r.must("site", "nats", "--no-context", "--server", "127.0.0.1:4222", "--creds", r.path("metalbus", "acme", "acme.creds"),
		"pub", "metalbus.requests.acme.instance.web-1", fmt.Sprintf(request, images+image, images+"SHA256SUMS", key, attachments))
	r.await("the instance", func() bool { _, err := r.try("tenant", "get", "instance", "web-1"); return err == nil })
	r.await("ready", func() bool {
		status := r.instance().Status
		require.Empty(r.t, status.Attempts.Failures)
		r.address = status.ExternalAddress
		return status.Phase == api.PhaseReady
	})
	firmware := "test ! -d /sys/firmware/efi"
	if r.mode == "uefi" {
		firmware = "test -d /sys/firmware/efi"
	}
	r.mark = rand.Text()
	require.Equal(r.t, "web-1", r.login(firmware+"; echo "+r.mark+" >/mark; dd if=/mark of=/dev/vdb bs=1M seek=16 status=none; sync; hostname"))
	require.Equal(r.t, []bool{true, true}, r.marked())
}

func (r *rig) apply(manifest string) {
	require.NoError(r.t, os.WriteFile(r.path("manifest.yaml"), []byte(manifest), 0o600))
	r.must("tenant", "apply", "--wait", "-f", r.path("manifest.yaml"))
}

func (r *rig) tryReinstall(image string) error {
	_, err := r.try("tenant", "reinstall", "web-1", "--image", images+image, "--wait")
	return err
}

// expectNewSystem also marks the root disk again, for the erase to find.
func (r *rig) expectNewSystem() {
	assert.Equal(r.t, r.mark, r.login("test ! -e /mark; "+readSecondDisk+" | tee /mark; sync"))
}

func (r *rig) reinstallMistyped() {
	const identify = "cat /mark /proc/sys/kernel/random/boot_id"
	before := r.login(identify)
	assert.ErrorContains(r.t, r.tryReinstall("typo.qcow2"), "DeployFailed")
	assert.Equal(r.t, before, r.login(identify))
}

func (r *rig) stopAndStart() {
	// Without the kernel's periodic writeback only a shutdown saves the file, however slow the test is.
	r.login("echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo saved >/late")
	r.must("tenant", "stop", "web-1", "--wait")
	assert.Contains(r.t, r.lastPower(), "off: by itself")
	console := r.console()
	r.must("tenant", "start", "web-1", "--wait")
	assert.Contains(r.t, console(), "systemd-networkd", "it was ready before its system had started")
	assert.Equal(r.t, "saved", r.login("cat /late"))
}

// startBlank leaves the instance stopped, with nothing to boot.
func (r *rig) startBlank() {
	r.must("tenant", "stop", "web-1", "--wait")
	disk, err := os.OpenFile(r.path(host, "disk0.raw"), os.O_WRONLY, 0)
	require.NoError(r.t, err)
	defer disk.Close()
	_, err = disk.Write(make([]byte, 8<<20)) // both boot loaders, and the start of the root
	require.NoError(r.t, err)

	r.reconfigure("api:", "networking: {leaseDeadline: 20s}\napi:")
	defer r.reconfigure("", "")
	readyEvents := func() int {
		return strings.Count(r.must("tenant", "events", "instance", "web-1", "-o", "json"), `"io.metalbus.instance.ready"`)
	}
	before, console := readyEvents(), r.console()
	require.Positive(r.t, before)
	r.must("tenant", "start", "web-1")
	defer func() {
		r.must("tenant", "stop", "web-1", "--force", "--wait") // firmware does not heed the power button
		assert.Contains(r.t, r.lastPower(), "off: cut")
		assert.Equal(r.t, before, readyEvents())
	}()
	r.await("the firmware's request to be found wanting", func() bool {
		status := r.instance().Status
		seen := status.Condition(api.ConditionIPDiscoveryComplete)
		// The BIOS takes a lease before it gives up. UEFI only asks for one, and goes on for minutes.
		tried := r.mode == "uefi" || strings.Contains(console(), "No bootable device")
		return status.Phase == api.PhaseReady || tried && seen.Reason == "LeaseOverdue" && strings.Contains(seen.Message, "firmware")
	})
}

func (r *rig) deleteWithoutPXE() {
	r.must("set", host, `{"pxe": false}`)
	r.reconfigure("nodes:", "callbackTimeout: 90s, nodes:")
	defer r.reconfigure("", "")
	console := r.console()
	r.must("tenant", "delete", "instance", "web-1", "--wait")
	assert.Contains(r.t, console(), "Debian GNU/Linux", "the firmware fell through to the tenant's disk")

	h := r.host()
	assert.Equal(r.t, api.PhaseQuarantined, h.Status.Phase)
	assert.Nil(r.t, h.Status.LastWipe)
	assert.Contains(r.t, r.lastPower(), "off: ")
	for _, cable := range []string{"swp1a", "swp1b"} {
		var links []struct{ Flags []string }
		require.NoError(r.t, json.Unmarshal([]byte(r.must("site", "ip", "-json", "link", "show", cable)), &links))
		assert.False(r.t, slices.Contains(links[0].Flags, "UP"), "%s is up", cable)
	}
}

func (r *rig) recoverHost() {
	require.Equal(r.t, []bool{true, true}, r.marked())
	r.must("set", host, `{"pxe": true}`)
	r.must("operator", "host", "recover", host)
	r.await("the recovery's end", func() bool {
		h := r.host()
		return h.Status.RecoverTrigger == h.Spec.RecoverTrigger && h.Status.Owner == nil
	})
	r.expectErased()
}

func (r *rig) expectErased() {
	assert.Equal(r.t, []bool{false, false}, r.marked())
	h := r.host()
	assert.Equal(r.t, api.PhaseAvailable, h.Status.Phase)
	require.NotNil(r.t, h.Status.LastWipe)
	assert.Contains(r.t, h.Status.LastWipe.Steps, "deploy.erase_devices")
	assert.False(r.t, h.Status.LastWipe.Unproven)
}
