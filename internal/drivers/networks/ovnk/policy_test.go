package ovnk

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

func TestAPolicyAllowsNoMoreThanItsGroup(t *testing.T) {
	peer := netip.MustParsePrefix("10.1.0.0/16")
	rule := func(protocol string, from, to uint16) []fabric.Rule {
		return []fabric.Rule{{Protocol: protocol, PortFrom: from, PortTo: to, Peer: peer}}
	}
	const block, in = "[{ipBlock: {cidr: 10.1.0.0/16}}]", "policyTypes: [Ingress]"
	for want, g := range map[string]fabric.Group{
		in: {Ingress: rule("icmp", 0, 0)},
		in + ", ingress: [{from: " + block + "}]":                                                  {Ingress: rule("all", 0, 0)},
		in + ", ingress: [{from: " + block + ", ports: [{protocol: UDP}]}]":                        {Ingress: rule("udp", 0, 0)},
		in + ", ingress: [{from: " + block + ", ports: [{protocol: TCP, port: 22}]}]":              {Ingress: rule("tcp", 22, 22)},
		in + ", ingress: [{from: " + block + ", ports: [{protocol: TCP, port: 80, endPort: 88}]}]": {Ingress: rule("tcp", 80, 88)},
		"policyTypes: [Ingress, Egress], egress: [{to: " + block + "}]":                            {Egress: rule("all", 0, 0)},
		"policyTypes: [Ingress, Egress]":                                                           {Egress: rule("icmp", 0, 0)},
	} {
		g.Name = "web"
		got, err := yaml.Marshal(policyFor(g))
		require.NoError(t, err)
		assert.YAMLEq(t, "{podSelector: {matchExpressions: [{key: security-group.metalbus.io/web, operator: Exists}]}, "+want+"}", string(got))
	}
}

func TestTheManagerOwnsUpToEachRuleThatItLeavesOut(t *testing.T) {
	var manager fabric.PartialGroups = &Driver{}
	for _, protocol := range []string{"tcp", "udp", "icmp", "all"} {
		assert.Equal(t, policyRules([]fabric.Rule{{Protocol: protocol}}, "from") == nil, manager.Omits(protocol), protocol)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, s := range map[string]Settings{
		"prefix: ": {Prefix: "Rack_1"}, "at most 26": {Prefix: "abcdefghijklmnopqrstuvwxyz0"},
		"settleTimeout: ": {SettleTimeout: -1}, "absent": {KubeconfigFile: t.TempDir() + "/absent"},
	} {
		_, err := New(s, zap.NewNop())
		assert.ErrorContains(t, err, want)
	}
}
