//go:build real && linux

package flat

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// site is a rack with each host's first port on one network, where dnsmasq runs.
func site(t *testing.T, leaseFile string) *cabling.Rack {
	rack, err := cabling.Build(t.Context(), cabling.Options{Dir: t.TempDir(), Hosts: cabling.Hosts(2, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rack.Close()) })
	for _, host := range rack.Hosts() {
		plug := exec.Command("busybox", "ip", "link", "set", host.Ports[0].SwitchPort, "master", "provisioning", "up")
		require.NoError(t, rack.Start(cabling.Gateway, plug))
		require.NoError(t, plug.Wait())
	}
	dnsmasq := exec.CommandContext(t.Context(), "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--log-facility=-", "--port=0",
		"--no-ping", "--interface=eth0", "--dhcp-range=172.22.0.100,172.22.0.199,1h", "--dhcp-leasefile="+leaseFile)
	dnsmasq.Stderr = t.Output()
	require.NoError(t, rack.Start(cabling.Provisioning, dnsmasq))
	t.Cleanup(func() { _ = dnsmasq.Wait() })
	return rack
}

func TestLeasesAreThoseThatDnsmasqGave(t *testing.T) {
	const patience, poll = 2 * time.Minute, 50 * time.Millisecond
	d := newDriver(t)
	rack := site(t, d.leaseFile)
	byMAC := func(t require.TestingT) map[string]fabric.Lease {
		leases, err := d.Leases(context.Background())
		require.NoError(t, err)
		found := map[string]fabric.Lease{}
		for _, lease := range leases {
			found[lease.MAC] = lease
		}
		return found
	}
	for _, host := range rack.Hosts() {
		require.NoError(t, rack.PowerOn(host.Name, nil))
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			require.NoError(t, rack.Links(host.Name, func(h *netlink.Handle) error {
				addresses, err := h.AddrList(nil, netlink.FAMILY_V4)
				require.Len(t, addresses, 2, "loopback's and the lease")
				assert.Equal(t, addresses[1].IP.String(), byMAC(t)[host.Ports[0].MAC].Address)
				return err
			}))
		}, patience, poll)
	}

	renewing, idle := rack.Hosts()[0], rack.Hosts()[1]
	before := byMAC(t)
	// Expiry is in seconds, so a renewal may have to be repeated to move it.
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.NoError(t, rack.Renew(renewing.Name))
		was, is := before[renewing.Ports[0].MAC], byMAC(t)[renewing.Ports[0].MAC]
		assert.Equal(t, was.Address, is.Address)
		assert.NotEqual(t, was.Mark, is.Mark)
	}, patience, poll)
	assert.Equal(t, before[idle.Ports[0].MAC], byMAC(t)[idle.Ports[0].MAC], "rewriting the file renews nobody else")
}
