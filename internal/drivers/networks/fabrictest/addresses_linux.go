package fabrictest

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var addressRules = []rule[*rackWorld]{
	{"OnlyThePrimaryGetsADefaultRoute", nil, onlyThePrimaryGetsADefaultRoute},
	{"ALeaseIsRecordedBeforeItIsGiven", []need{runs}, aLeaseIsRecordedBeforeItIsGiven},
	{"ARenewalFollowsTheAttachment", nil, aRenewalFollowsTheAttachment},
	{"WithoutDHCPOnlyStaticAddressesWork", nil, withoutDHCPOnlyStaticAddressesWork},
	{"BusyboxTakesALease", nil, busyboxTakesALease},
}

// leasesOf gives the leases that a host's port was reported to take.
func (w *rackWorld) leasesOf(host string, port int) []fabric.Lease {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.leases), func(l fabric.Lease) bool { return l.MAC != w.hosts[host].Ports[port].MAC })
}

func (w *rackWorld) setOnLease(fn func(fabric.Lease) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onLease = fn
}

func onlyThePrimaryGetsADefaultRoute(w *rackWorld) {
	front := w.tenant()
	back := w.subnet(front.Network, "10.0.1.0/24")
	w.boot(h1, secondary(at(back, 10)), at(front, 10))
	w.boot(h2, at(back, 11, everything))
	assert.Equal(w, "10.0.1.10", w.reaches(way(h1, h2, "10.0.1.11")).String())
	assert.Equal(w, []string{"10.0.0.1"}, w.defaultRoutes(w, h1))
}

func aLeaseIsRecordedBeforeItIsGiven(w *rackWorld) {
	refusals := 0
	w.setOnLease(func(fabric.Lease) error {
		refusals++
		return errors.New("the log is full")
	})
	w.wire(h1, at(w.tenant(), 10))
	require.NoError(w, w.rack.PowerOn(h1, nil))
	// A host that asks again has not been answered.
	require.Eventually(w, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return refusals >= 2
	}, patience, poll)
	assert.Empty(w, w.addresses(w, h1, "eth0"))

	w.setOnLease(nil)
	w.awaitLeases(h1)
	assert.Contains(w, w.leasesOf(h1, 0), fabric.Lease{MAC: w.hosts[h1].Ports[0].MAC, Address: "10.0.0.10", Handover: w.wirings[h1].Handover})
	assert.Empty(w, w.leasesOf(h1, 1))
}

func aRenewalFollowsTheAttachment(w *rackWorld) {
	a := w.tenant()
	// Rules that allow next to nothing must not stop DHCP.
	strict := func(n byte) fabric.Link {
		port := at(a, n)
		port.Untagged().Egress = []fabric.Rule{tcp(80, 80, "10.0.0.0/24")}
		return port
	}
	w.boot(h1, strict(10))
	if runs(w.manager) {
		w.wire(h1, strict(10))
		require.NoError(w, w.rack.Renew(h1))
		require.Eventually(w, func() bool {
			return slices.ContainsFunc(w.leasesOf(h1, 0), func(l fabric.Lease) bool { return l.Handover == w.wirings[h1].Handover })
		}, patience, poll, "the renewal was not reported with the new hand-over")
	}

	w.edit(h1, strict(20))
	if w.kit.IgnoresStaleRenewals {
		w.leasesAgain(h1)
	} else {
		require.NoError(w, w.rack.Renew(h1))
		w.awaitLeases(h1)
	}
	w.boot(h2, at(a, 10, everything))
	assert.Equal(w, "10.0.0.20", w.reaches(way(h1, h2, "10.0.0.10").by("tcp")).String())
}

func withoutDHCPOnlyStaticAddressesWork(w *rackWorld) {
	dynamic := w.tenant()
	static := w.planSubnet(dynamic.Network, "10.0.1.0/24")
	static.DHCP = false
	w.ensureSubnet(static)
	w.wire(h1, at(static, 10, everything))
	require.NoError(w, w.rack.PowerOn(h1, nil))
	w.wire(h2, at(static, 11, everything))
	w.bootStatic(h2, "10.0.1.11", "10.0.1.1")
	w.boot(h3, at(dynamic, 10))

	w.only(way(h3, h2, "10.0.1.11"), way(h3, h1, "10.0.1.10"))
	assert.Empty(w, w.addresses(w, h1, "eth0"))
	assert.Empty(w, w.leasesOf(h1, 0))
}

const udhcpcScript = `#!/bin/sh -e
[ "$1" = bound ] || exit 0
busybox ip addr add "$ip/$mask" dev "$interface"
echo "lease: $ip/$mask router=$router dns=$dns"
`

func busyboxTakesALease(w *rackWorld) {
	front := w.planSubnet(w.network("10.0.0.0/16"), "10.0.0.0/24")
	front.DNS = []netip.Addr{netip.MustParseAddr("192.0.2.53"), netip.MustParseAddr("192.0.2.54")}
	w.ensureSubnet(front)
	w.wire(h1, at(front, 10), secondary(at(w.subnet(front.Network, "10.0.1.0/25"), 10)))
	require.NoError(w, w.rack.PowerOnBare(h1))
	script := filepath.Join(w.TempDir(), "udhcpc.sh")
	// Written by a child: a file that this process has open for writing cannot be run.
	write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, script)
	write.Stdin, write.Stderr = strings.NewReader(udhcpcScript), os.Stderr
	require.NoError(w, write.Run())

	for port, want := range map[string]string{
		"eth0": "lease: 10.0.0.10/24 router=10.0.0.1 dns=192.0.2.53 192.0.2.54\n",
		"eth1": "lease: 10.0.1.10/25 router= dns=",
	} {
		var output strings.Builder
		// It asks for an address that is not its own, as one left from elsewhere would be.
		client := exec.Command("busybox", "udhcpc", "-i", port, "-s", script, "-f", "-q", "-n", "-t", "60", "-T", "1", "-r", "10.0.0.99")
		client.Stdout, client.Stderr = &output, &output
		require.NoError(w, w.rack.Start(h1, client))
		require.NoError(w, client.Wait(), &output)
		assert.Contains(w, output.String(), want)
	}
	w.boot(h2, at(front, 11, everything))
	w.reaches(way(h1, h2, "10.0.0.11"))
}
