package validate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestIPv6RangesAndPeersOfRulesAreChecked(t *testing.T) {
	const (
		network = "ipv4CIDR: 10.0.0.0/16, ipv6CIDR: "
		subnet  = "virtualNetwork: six, ipv4CIDR: 10.0.2.0/24, "
		group   = "virtualNetwork: net, ingress: "
		invalid = "spec.ipv6CIDR Invalid"
	)
	for _, c := range []struct{ kind, spec, want string }{
		{"virtualnetwork", network + "auto", ""},
		{"virtualnetwork", network + `"2001:db8::/64"`, ""},
		{"virtualnetwork", network + "10.0.0.0/16", invalid},
		{"virtualnetwork", network + `"fd00::1/48"`, invalid},
		{"virtualnetwork", network + `"fd00::/65"`, invalid},
		{"virtualnetwork", network + `"fd00::/8"`, invalid},
		{"virtualnetwork", network + `"fe80::/64"`, invalid},
		{"virtualnetwork", network + `"ff02::/64"`, invalid},
		{"subnet", subnet + `ipv6CIDR: auto, dnsServers: ["2001:db8::53"]`, ""},
		{"subnet", subnet + `ipv6CIDR: "fd00:0:0:2::/64"`, ""},
		{"subnet", subnet + `ipv6CIDR: "fd00:0:0:2::/63"`, invalid},
		{"subnet", subnet + `ipv6CIDR: "fd01::/64"`, invalid},
		{"subnet", subnet + `ipv6CIDR: "FD00:0::/64"`, "spec.ipv6CIDR Conflict"},
		{"subnet", subnet + `dnsServers: ["2001:db8::53"]`, "spec.dnsServers[0] Invalid"},
		{"subnet", subnet + `ipv6CIDR: auto, dnsServers: ["fd00::1%eth0", "::ffff:1.1.1.1"]`, "spec.dnsServers[0] Invalid, spec.dnsServers[1] Invalid"},
		{"externalippool", `cidrs: [198.51.100.0/24, "2001:db8::/48"]`, ""},
		{"externalippool", `cidrs: ["2001:db8::/64", "2001:db8::/48", "2001:db8::/56"]`, "spec.cidrs[0] Invalid, spec.cidrs[2] Invalid"},
		{"securitygroup", group + `[{protocol: all, cidr: "::/0", description: Größe}, {protocol: all, fromGroup: new}, {protocol: all, fromGroup: later}]`, ""},
		{"securitygroup", group + `[{protocol: all, cidr: "::ffff:10.0.0.0/104"}]`, "spec.ingress[0].cidr Invalid"},
		{"securitygroup", group + `[{protocol: all, fromGroup: ""}]`, "spec.ingress[0].fromGroup Invalid"},
		{"securitygroup", group + `[{protocol: all, fromGroup: "a.b"}]`, "spec.ingress[0].fromGroup Invalid"},
		{"securitygroup", group + "[{protocol: all, fromGroup: foreign}]", "spec.ingress[0].fromGroup Invalid"},
		{"securitygroup", group + "[{protocol: all, fromGroup: a, cidr: 10.0.0.0/8}]", "spec.ingress[0].fromGroup Invalid"},
		{"securitygroup", group + "[{protocol: all, description: " + strings.Repeat("a", 256) + "}]", "spec.ingress[0].description TooLarge"},
	} {
		w := newWorld(t)
		w.must("virtualnetwork six", "spec: {"+network+`"fd00::/48"}`)
		w.must("subnet six", `spec: {virtualNetwork: six, ipv4CIDR: 10.0.1.0/24, ipv6CIDR: "fd00::/64"}`)
		assert.ElementsMatch(t, split(c.want), faults(w.apply(c.kind+" new", "spec: {"+c.spec+"}")), c.spec)
	}
}

func TestAnIPv6RangeCanChangeOnlyUntilItIsGiven(t *testing.T) {
	w := newWorld(t)
	with := func(cidr string) string { return `spec: {ipv4CIDR: 10.0.0.0/16, ipv6CIDR: "` + cidr + `"}` }
	for _, cidr := range []string{"auto", "", "fd00::/48"} {
		w.must("virtualnetwork net", with(cidr))
	}
	w.Catalog.Lookup(target("virtualnetwork net").Key()).(*api.VirtualNetwork).Status.IPv6CIDR = "fd00::/48"
	assert.Empty(t, w.must("virtualnetwork net", with("FD00:0::/48")).What, "another spelling is no change")
	for _, cidr := range []string{"auto", "", "fd01::/48"} {
		assert.Equal(t, []string{"spec.ipv6CIDR Immutable"}, faults(w.apply("virtualnetwork net", with(cidr))), cidr)
	}
}
