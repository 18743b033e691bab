//go:build real && linux

package cabling_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func build(t *testing.T, kind cabling.Switch, hosts int) *cabling.Rack {
	t.Helper()
	// Longer than a socket's address may be.
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	rack, err := cabling.Build(t.Context(), cabling.Options{Dir: dir, Hosts: cabling.Hosts(hosts, 2), Switch: kind})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rack.Close()) })
	return rack
}

// plug puts a switch port on the provisioning network.
func plug(t *testing.T, rack *cabling.Rack, kind cabling.Switch, port string) {
	t.Helper()
	if kind == cabling.OVS {
		_, err := rack.Vsctl(t.Context(), cabling.SwitchPlace, "set", "port", port, "protected=false", fmt.Sprint("tag=", cabling.ProvisioningVLAN))
		require.NoError(t, err)
		return
	}
	sh(t, rack, cabling.Gateway, "busybox ip link set "+port+" master provisioning up")
}

// sh runs a script that must succeed, and returns what it prints.
func sh(t *testing.T, rack *cabling.Rack, place, script string) string {
	t.Helper()
	out, err := os.CreateTemp(t.TempDir(), "out")
	require.NoError(t, err)
	defer out.Close()
	code, err := cabling.Exec(t.Context(), rack.ExecSocket(), cabling.Command{Place: place, Args: []string{"sh", "-ec", script}, Stdout: out, Stderr: out})
	require.NoError(t, err)
	text, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	require.Zero(t, code, "%s", text)
	return string(text)
}

// configuration lists a host's IPv4 addresses and routers, loopback aside.
func configuration(t require.TestingT, rack *cabling.Rack, host string) []string {
	var found []string
	require.NoError(t, rack.Links(host, func(h *netlink.Handle) error {
		addresses, err := h.AddrList(nil, netlink.FAMILY_V4)
		require.NoError(t, err)
		for _, a := range addresses {
			if !a.IP.IsLoopback() {
				found = append(found, a.IPNet.String())
			}
		}
		routes, err := h.RouteList(nil, netlink.FAMILY_V4)
		for _, r := range routes {
			if r.Gw != nil {
				found = append(found, fmt.Sprint(r.Dst, " via ", r.Gw))
			}
		}
		return err
	}))
	return found
}

func requireTCP(t *testing.T, rack *cabling.Rack, from, to, address string) {
	t.Helper()
	listener, err := rack.Listen(to, "tcp4", address+":0")
	require.NoError(t, err)
	defer listener.Close()
	conn, err := rack.Dial(t.Context(), from, "tcp4", listener.Addr().String())
	require.NoError(t, err)
	_, err = io.WriteString(conn, "hello")
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	accepted, err := listener.Accept()
	require.NoError(t, err)
	defer accepted.Close()
	text, err := io.ReadAll(accepted)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(text))
}

const staticData = `{"links": [{"id": "a", "ethernet_mac_address": "52:54:00:00:01:00"}],
 "networks": [{"link": "a", "type": "ipv4", "ip_address": "172.22.0.50", "netmask": "255.255.255.0",
   "routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "172.22.0.2"}]}]}`

func TestCablesCarryTCPAcrossPowerCyclesAndGatewayReboots(t *testing.T) {
	for name, kind := range map[string]cabling.Switch{"bridges": cabling.Bridges, "ovs": cabling.OVS} {
		t.Run(name, func(t *testing.T) {
			rack := build(t, kind, 1)
			fresh, err := rack.Snapshot(t.Context())
			require.NoError(t, err)
			sh(t, rack, cabling.Gateway, "busybox ip route add blackhole 203.0.113.0/24")
			changed, err := rack.Snapshot(t.Context())
			require.NoError(t, err)
			assert.Len(t, changed, len(fresh)+1)

			require.NoError(t, rack.RebootGateway(t.Context()))
			rebooted, err := rack.Snapshot(t.Context())
			require.NoError(t, err)
			assert.Equal(t, fresh, rebooted)

			plug(t, rack, kind, "h1p0")
			for range 2 {
				require.NoError(t, rack.PowerOn("host-1", []byte(staticData)))
				assert.Equal(t, []string{"172.22.0.50/24", "0.0.0.0/0 via 172.22.0.2"}, configuration(t, rack, "host-1"))
				requireTCP(t, rack, "host-1", cabling.Provisioning, cabling.ProvisioningAddress)
				requireTCP(t, rack, "host-1", cabling.Outside, cabling.OutsideAddress)
				require.NoError(t, rack.PowerOff("host-1"))
			}
		})
	}
}

func TestPowerOffLeavesNothingOfTheTenant(t *testing.T) {
	rack := build(t, cabling.Bridges, 1)
	const describe = `busybox ip addr | sed 's/@if[0-9]*//; s/qdisc [a-z]*//'; busybox ip route; busybox ip neigh; cat /proc/sys/net/ipv4/ip_forward`
	factory := sh(t, rack, "host-1", describe)
	require.NoError(t, rack.PowerOn("host-1", []byte(staticData)))
	sh(t, rack, "host-1", `
		busybox ip link set eth0 down; busybox ip link set eth0 name mine address 02:00:00:00:00:09 mtu 1400
		busybox ip link del eth1; busybox ip link add extra type bridge
		echo 1 >/proc/sys/net/ipv4/ip_forward`)
	daemon := startDaemon(t, rack, "host-1")

	require.NoError(t, rack.PowerOff("host-1"))
	requireEnds(t, daemon)
	assert.Equal(t, factory, sh(t, rack, "host-1", describe))
}

func TestALargeRackLeavesTheMachineUntouched(t *testing.T) {
	before, err := net.Interfaces()
	require.NoError(t, err)
	rack := build(t, cabling.Bridges, 120)
	for _, host := range rack.Hosts() {
		require.NoError(t, rack.PowerOn(host.Name, nil))
	}
	assert.Equal(t, "52:54:00:00:78:01\n", sh(t, rack, "host-120", "cat /sys/class/net/eth1/address"))
	during, err := net.Interfaces()
	require.NoError(t, err)
	assert.Equal(t, before, during)

	require.NoError(t, rack.Close())
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	require.NoError(t, err)
	assert.NotContains(t, string(mounts), filepath.Dir(rack.ExecSocket()))
	assert.ErrorContains(t, rack.PowerOn("host-1", nil), "closed")
}
