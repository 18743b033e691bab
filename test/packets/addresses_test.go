//go:build real && linux

package packets

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const udhcpc = `cat >"$0" <<'END'
#!/bin/sh -e
[ "$1" = bound ] || exit 0
busybox ip addr add "$ip/$mask" dev "$interface"
busybox ip route add default via "$router"
END
chmod +x "$0"
exec busybox udhcpc -i eth0 -s "$0" -f -q -n -t 120 -T 1`

func impatient(c *config.Config) {
	c.Networking.LeaseDeadline, c.Networking.LeasePollInterval = api.Duration(window), api.Duration(window)
}

var overdue = site.Says[*api.Instance](api.ConditionIPDiscoveryComplete, "LeaseOverdue")

func TestExternalAddressFollowsItsInstanceFromBusyboxToAStaticAddress(t *testing.T) {
	onEachSwitch(t, func(t *testing.T, kind string) {
		const host = "host-1"
		r := start(t, dev.Options{Switch: kind, Hosts: 1, Configure: impatient})
		basics(r.User)
		static := subnet("static", "10.0.2.0/24")
		static.Spec.DHCP = new(false)
		build(r.User, static, site.Named("web", &api.ExternalIP{}))
		r.Apply(site.Named("web", &api.ExternalIPAttachment{Spec: api.ExternalIPAttachmentSpec{ExternalIP: "web", Instance: "web"}}))
		address := site.Get[*api.ExternalIP](r.User, "web").Status.Address
		r.serve(outside, 80)
		carries := func(i *api.Instance, private string) {
			t.Helper()
			assert.Equal(t, private, i.Status.PrimaryAddress)
			r.serve(host, 80)
			r.reaches(way(outside, host, address))
			assert.Equal(t, address, r.reaches(way(host, outside, cabling.OutsideAddress)))
		}

		// Network data for another port keeps the simulated system's own client off eth0.
		macs := r.Rack.Machines()[0].Ports
		outcome := r.Apply(site.Instance("web", on("eth0", "front", "10.0.0.10", "open"), func(spec *api.InstanceSpec) {
			spec.NetworkData = fmt.Sprintf(`{"links": [{"id": "a", "type": "phy", "ethernet_mac_address": %q}], "services": [],
				"networks": [{"id": "a", "network_id": "a", "link": "a", "type": "ipv4_dhcp"}]}`, macs[2].MAC)
		}))
		assert.Contains(t, site.Await(r.User, "web", overdue).Status.Condition(api.ConditionIPDiscoveryComplete).Message, macs[0].MAC)
		r.run(host, "sh", "-ec", udhcpc, filepath.Join(t.TempDir(), "udhcpc.sh"))
		web := r.Reach(outcome).(*api.Instance)
		carries(web, "10.0.0.10")

		r.Down(web)
		assert.Empty(t, site.Get[*api.ExternalIPAttachment](r.User, "web").Status.TargetAddress)
		carries(r.Up(site.Instance("web", on("eth1", "static", "", "open"), on("eth0", "back", ""))), "10.0.2.2")
	})
}

// dnsmasq serves one address on the provisioning network, until stop is called.
func (r *rack) dnsmasq(leaseFile, address string) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	cmd := exec.CommandContext(ctx, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--log-facility=-", "--port=0", "--no-ping",
		"--interface=eth0", "--dhcp-authoritative", fmt.Sprintf("--dhcp-range=%s,%[1]s,1h", address), "--dhcp-leasefile="+leaseFile)
	cmd.Stderr, cmd.WaitDelay = r.t.Output(), time.Second
	require.NoError(r.t, r.cables.Start(cabling.Provisioning, cmd))
	stop = func() {
		cancel()
		_ = cmd.Wait() // it is killed
	}
	r.t.Cleanup(stop)
	return stop
}

func TestFlatNetworkReportsWhatDnsmasqGives(t *testing.T) {
	t.Parallel()
	const host = "host-1"
	leaseFile := filepath.Join(t.TempDir(), "dnsmasq.leases")
	require.NoError(t, os.WriteFile(leaseFile, nil, 0o600))
	// dev would wait for its pool of external addresses, which flat cannot serve.
	r := start(t, dev.Options{Hosts: 1, Without: []string{service.Networking}, Configure: func(c *config.Config) {
		impatient(c)
		c.NetworkManagers = []config.NetworkManager{{Name: "flat", Driver: config.Driver{Settings: fmt.Appendf(nil, `{"leaseFile": %q}`, leaseFile)}}}
	}})
	r.Serve(service.Networking)
	r.run(cabling.Gateway, "busybox", "ip", "link", "set", "h1p0", "master", "provisioning", "up")
	build(r.User, network("net", cabling.ProvisioningCIDR), subnet("site", cabling.ProvisioningCIDR))
	assert.Equal(t, api.False, site.Get[*api.Subnet](r.User, "site").Status.Condition(api.ConditionIsolated).Status)
	has := func(name, address string) {
		t.Helper()
		site.Await(r.User, name, func(i *api.Instance) bool { return ready(i) && i.Status.PrimaryAddress == address })
		r.reaches(way(cabling.Provisioning, host, address))
	}

	stop := r.dnsmasq(leaseFile, "172.22.0.100")
	first := r.Up(site.Instance("first", on("eth0", "site", "")))
	r.serve(host, 80)
	has("first", "172.22.0.100")

	stop()
	stop = r.dnsmasq(leaseFile, "172.22.0.101")
	require.NoError(t, r.cables.Renew(host))
	has("first", "172.22.0.101")

	stop()
	r.Down(first)
	r.Apply(site.Instance("second", on("eth0", "site", "")))
	assert.Empty(t, site.Await(r.User, "second", overdue).Status.PrimaryAddress, "the lease in the file is the first instance's")
	r.serve(host, 80)
	r.dnsmasq(leaseFile, "172.22.0.102")
	has("second", "172.22.0.102")
}
