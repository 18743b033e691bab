//go:build real && linux

package cabling_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim/cabling"
)

const bondedData = `{"links": [
	{"id": "a", "type": "phy", "ethernet_mac_address": "52:54:00:00:01:00"}, {"id": "b", "type": "phy", "ethernet_mac_address": "52:54:00:00:01:01"},
	{"id": "bond", "type": "bond", "bond_mode": %q, "bond_links": ["a", "b"], "ethernet_mac_address": "52:54:00:00:01:00"},
	{"id": "vlan", "type": "vlan", "vlan_link": "bond", "vlan_id": 101}],
 "networks": [
	{"link": "bond", "type": "ipv4", "ip_address": "172.22.0.50/24", "dns_nameservers": ["172.22.0.1"], "dns_search": ["lab.internal"]},
	{"link": "vlan", "type": "ipv6", "ip_address": "fd00::1/64"}]}`

// taggedData is for the second host, on one port.
const taggedData = `{"links": [{"id": "a", "ethernet_mac_address": "52:54:00:00:02:00"}, {"id": "vlan", "type": "vlan", "vlan_link": "a", "vlan_id": 101}],
 "networks": [{"link": "vlan", "type": "ipv6", "ip_address": "fd00::2/64"}]}`

// echoing returns a function that requires a connection to carry more than one frame's worth, both ways.
func echoing(t *testing.T, rack *cabling.Rack, from, to, address string) (exchange func()) {
	listener, err := rack.Listen(to, "tcp", net.JoinHostPort("", "7"))
	require.NoError(t, err)
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var near net.Conn
	require.Eventually(t, func() bool {
		near, err = rack.Dial(ctx, from, "tcp", net.JoinHostPort(address, "7"))
		return err == nil
	}, patience, 20*time.Millisecond)
	far, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	go io.Copy(far, far) //nolint:errcheck // It ends with the connection.
	return func() {
		sent := strings.Repeat("metalbus", 1000)
		require.NoError(t, near.SetDeadline(time.Now().Add(patience)))
		_, err := io.WriteString(near, sent)
		require.NoError(t, err)
		got, err := io.ReadAll(io.LimitReader(near, int64(len(sent))))
		require.NoError(t, err)
		require.Equal(t, sent, string(got))
	}
}

func TestABondWithAVLANOutlivesEitherCable(t *testing.T) {
	// Open vSwitch forwards nothing on a bond whose LACP is not agreed.
	for mode, onSwitch := range map[string]string{"802.3ad": "lacp=active bond_mode=balance-tcp", "active-backup": ""} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			rack := build(t, cabling.OVS, 2)
			const trunk = " vlan_mode=native-untagged tag=10 trunks=10,101 protected=false"
			config := "set port h1p0" + trunk + " -- set port h1p1" + trunk
			if onSwitch != "" {
				config = "del-port h1p0 -- del-port h1p1 -- add-bond rack bond h1p0 h1p1 " + onSwitch + trunk
			}
			_, err := rack.Vsctl(t.Context(), cabling.SwitchPlace, strings.Fields(config+" -- set port h2p0"+trunk)...)
			require.NoError(t, err)
			require.NoError(t, rack.PowerOn("host-1", fmt.Appendf(nil, bondedData, mode)))
			require.NoError(t, rack.PowerOn("host-2", []byte(taggedData)))
			assert.Equal(t, "nameserver 172.22.0.1\nsearch lab.internal\n", sh(t, rack, "host-1", "cat /etc/resolv.conf"))

			untagged, tagged := echoing(t, rack, cabling.Provisioning, "host-1", "172.22.0.50"), echoing(t, rack, "host-1", "host-2", "fd00::2")
			for _, port := range []string{"eth0", "eth1"} {
				require.NoError(t, rack.SetCable("host-1", port, false))
				untagged()
				tagged()
				require.NoError(t, rack.SetCable("host-1", port, true))
			}

			require.NoError(t, rack.PowerOff("host-1"))
			assert.Equal(t, "eth0\neth1\nlo\nsearch\n", sh(t, rack, "host-1", "ls /sys/class/net; cat /etc/resolv.conf"))
		})
	}
}
