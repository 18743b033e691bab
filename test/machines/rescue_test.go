//go:build machines

package machines

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestABrokenBootShowsOnTheConsoleAndIsMendedFromARescueSystem(t *testing.T) {
	t.Parallel()
	r := start(t, "rescue", "bios", "RIG_BOOT_SERIAL=1")
	r.mark = rand.Text()
	create := []string{"tenant", "create", "instance", "web-1", "--type", "small", "--image", "debian-13", "--ssh-key", r.path("key.pub"), "--public"}
	consoleLog := func(flags ...string) string {
		return r.must(append([]string{"tenant", "console", "web-1", "--log"}, flags...)...)
	}

	require.True(t, r.step("two commands give a shell", func() {
		r.must(create...)
		assert.Equal(r.t, "debian", r.must("shell", "web-1", "whoami"))
		r.address = r.instance().Status.ExternalAddress
		r.must("shell", "web-1", "sudo sh -ec 'echo "+r.mark+" | tee /mark >/dev/ttyS0; dd if=/mark of=/dev/vdb bs=1M seek=16 status=none'")
		r.await("the mark in the log", func() bool { return strings.Contains(consoleLog(), r.mark) })
		log := consoleLog()
		assert.Contains(r.t, log, "SeaBIOS", "the log begins with the boot")
		assert.NotRegexp(r.t, `ironic_python_agent|172\.22\.0\.|SOL Session`, log)
	}))
	require.True(t, r.step("the log shows why the boot is broken", func() {
		r.must("shell", "web-1", "sudo sed -i s,/boot/vmlinuz,/boot/typo, /boot/grub/grub.cfg")
		r.must("tenant", "restart", "web-1")
		r.await("the boot loader's complaint", func() bool { return strings.Contains(consoleLog(), "/boot/typo") })
		assert.NotEqual(r.t, api.PhaseReady, r.instance().Status.Phase)
	}))
	require.True(t, r.step("a rescue system mends the disk over SSH", func() {
		r.must("tenant", "rescue", "web-1", "--force", "--wait") // a boot loader does not heed the power button
		assert.Equal(r.t, r.address, r.instance().Status.ExternalAddress)
		assert.Equal(r.t, "rescue", r.must("shell", "web-1", "cat /proc/sys/kernel/hostname"))
		assert.NotContains(r.t, r.must("shell", "web-1", "ip address"), "172.22.0.")
		assert.Equal(r.t, r.mark, r.must("shell", "web-1", "mount /dev/vda3 /mnt && sed -i s,/boot/typo,/boot/vmlinuz, /mnt/boot/grub/grub.cfg && cat /mnt/mark"))
	}))
	r.step("what is typed reaches the host", func() {
		typed := r.must("site", "sh", "-c", `printf '\r~.\recho $((6*7))typed\r' | "$0" tenant console web-1`, "../rig/boot/rig")
		assert.Contains(r.t, typed, "~.: not found", "ipmitool took it for its escape")
		assert.Contains(r.t, typed, "42typed")
		assert.NotRegexp(r.t, `rescue_ramdisk|the ramdisk starts|Starting heartbeater`, consoleLog())
	})
	require.True(t, r.step("the system boots", func() {
		r.must("tenant", "unrescue", "web-1", "--wait")
		assert.Equal(r.t, 2, strings.Count(string(r.read("power.log")), "off: by itself"), "the first system and the rescue system shut down")
		assert.Equal(r.t, r.mark+"\n"+r.mark, r.must("shell", "web-1", "sudo sh -ec 'cat /mark; "+readSecondDisk+"'"))
	}))
	r.step("the next tenant of the host sees none of the log", func() {
		r.must("tenant", "delete", "instance", "web-1", "--wait")
		r.expectErased()
		r.must("operator", "tenant", "create", "next", "--out", r.path("metalbus", "next"))
		asNext := []string{"--context", r.path("metalbus", "next", "next.json")}
		r.must(slices.Concat(create, asNext, []string{"--wait"})...)
		var next api.Instance
		require.NoError(r.t, json.Unmarshal([]byte(r.must("operator", "get", "instance", "web-1", "-o", "json")), &next))
		require.Equal(r.t, host, next.Status.Host.Name)
		log := consoleLog(asNext...)
		assert.Equal(r.t, 1, strings.Count(log, "SeaBIOS"), "it has its own boot, and no other")
		assert.NotRegexp(r.t, r.mark+"|typo|typed|ironic_python_agent", log)
	})
}
