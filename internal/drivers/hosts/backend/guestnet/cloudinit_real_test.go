//go:build real

package guestnet

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

// render gives the files that the cloud-init of test/rig/boot's guest writes, by name,
// each as one line.
func render(t *testing.T, renderer string, attachments []Attachment) map[string]string {
	guest := os.Getenv("RIG_BOOT_DIR")
	if guest == "" {
		cache, err := os.UserCacheDir()
		require.NoError(t, err)
		guest = filepath.Join(cache, "rig", "boot")
	}
	data, err := NetworkData(attachments)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data.json"), data, 0o600))
	// cloud-init has netplan itself check and write its file, which ignores the folder that was asked for.
	const script = `mkdir "$0/out"; mount --bind "$0" "$1/mnt"; mount --bind "$0/out" "$1/etc/netplan"; exec chroot "$@"`
	output, err := exec.CommandContext(t.Context(), "unshare", "--mount", "--net", "sh", "-ec", script,
		dir, filepath.Join(guest, "guest"), "/usr/bin/cloud-init", "devel", "net-convert", "--kind=network_data.json", "--network-data=/mnt/data.json",
		"--distro=debian", "--output-kind="+renderer, "--directory=/mnt/out",
		"--mac=eno1,"+macs[0], "--mac=eno2,"+macs[1], "--mac=enp59s0f1np1,"+macs[2]).CombinedOutput()
	require.NoError(t, err, "%s", output)

	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(filepath.Join(dir, "out"), func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		files[entry.Name()] = strings.Join(strings.Fields(strings.ReplaceAll(string(text), `"`, "")), " ")
		return err
	}))
	return files
}

// expect requires the phrases in order, with anything between them.
func expect(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for i := range phrases {
		phrases[i] = regexp.QuoteMeta(phrases[i])
	}
	assert.Regexp(t, strings.Join(phrases, ".*"), text)
}

func TestRealCloudInitWritesBondsVLANsAndIPv6ForNetplan(t *testing.T) {
	t.Parallel()
	text := render(t, "netplan", server(api.BondLACP))["50-cloud-init.yaml"]
	expect(t, text, "set-name: port1",
		"bonds: bond0: addresses: - fd00::5/64", "dhcp4: true accept-ra: false macaddress: "+macs[0], "mode: 802.3ad mii-monitor-interval: 100",
		"vlans: bond0.101: addresses: - 10.0.1.5/24 - fd00:0:0:1::5/64 nameservers: addresses: - 10.0.1.1 - fd00:0:0:1::1 search: - net.internal",
		"- to: 0.0.0.0/0 via: 10.0.1.1 - to: ::/0 via: fd00:0:0:1::1 id: 101 link: bond0",
		"port1.102:", "- to: 10.1.0.0/16 via: 10.1.0.1 - to: fd01::/48 via: fd01::1 id: 102 link: port1")
	assert.Regexp(t, "interfaces: (- eno1 - eno2|- eno2 - eno1) parameters", text)
	assert.Equal(t, 2, strings.Count(text, "/0 "))
}

func TestRealCloudInitWritesBondsVLANsAndIPv6ForIfupdown(t *testing.T) {
	t.Parallel()
	text := render(t, "eni", server(api.BondActiveBackup))["50-cloud-init"]
	expect(t, text, "iface eno1 inet manual bond-master bond0", "iface eno2 inet manual bond-master bond0",
		"iface bond0 inet dhcp accept_ra 0 bond-miimon 100 bond-mode active-backup", "iface bond0 inet6 static address fd00::5/64",
		"iface bond0.101 inet static address 10.0.1.5/24 dns-nameservers 10.0.1.1 dns-search net.internal", "vlan-raw-device bond0", "add default gw 10.0.1.1",
		"iface bond0.101 inet6 static address fd00:0:0:1::5/64", "add -A inet6 default gw fd00:0:0:1::1",
		"iface port1.102 inet static address 10.1.0.5/24", "vlan-raw-device port1", "add -net 10.1.0.0/16 gw 10.1.0.1")
	assert.Equal(t, 4, strings.Count(text, " default "), "one for each family, added and deleted")
}

func TestRealCloudInitWritesBondsVLANsAndIPv6ForNetworkManager(t *testing.T) {
	t.Parallel()
	files := render(t, "network-manager", server(api.BondLACP))
	of := func(link string) string { return files["cloud-init-"+link+".nmconnection"] }
	expect(t, of("eno1"), "slave-type=bond", macs[0])
	expect(t, of("eno2"), "slave-type=bond", macs[1])
	expect(t, of("bond0"), "[bond] mode=802.3ad miimon=100", "[ipv4] method=auto", "[ipv6] method=manual", "address1=fd00::5/64")
	assert.NotContains(t, of("bond0"), "route")
	expect(t, of("bond0.101"), "[vlan] id=101", "address1=10.0.1.5/24 route1=0.0.0.0/0,10.0.1.1 dns=10.0.1.1; dns-search=net.internal;",
		"address1=fd00:0:0:1::5/64 route1=::/0,fd00:0:0:1::1 dns=fd00:0:0:1::1;")
	expect(t, of("port1.102"), "[vlan] id=102", "route1=10.1.0.0/16,10.1.0.1", "route1=fd01::/48,fd01::1")
}
