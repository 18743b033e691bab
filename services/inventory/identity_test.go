package inventory

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestAServerIsKnownByAnySpellingOfItsBMCAndNotByASharedUSBCard(t *testing.T) {
	at := func(host, port, system string) *machine {
		return &machine{uid: "new", bmcs: []resource.BMCAddress{{Host: host, Port: port, System: system}}}
	}
	listing := func(macs ...string) *machine { return &machine{uid: "new", seen: macs} }
	known := newMachines()
	for _, m := range []*machine{at("192.0.2.1", "", ""), at("BMC.example.", "8443", "/redfish/v1/Systems/A/"), at("2001:DB8:0::1", "623", "")} {
		m.uid, m.ports = "", []api.Interface{{MAC: "boot", Provisioning: true}, {MAC: "data"}, {MAC: "usb"}}
		known.add(m)
	}
	for name, c := range map[string]struct {
		*machine
		known bool
	}{
		"IPMI for Redfish":         {at("192.0.2.1", "623", ""), true},
		"a system for none":        {at("192.0.2.1", "443", "/redfish/v1/Systems/1"), true},
		"no system for one":        {at("bmc.example", "8443", ""), true},
		"the same system":          {at("bmc.example", "8443", "/redfish/v1/Systems/a"), true},
		"a shorter IPv6 address":   {at("2001:db8::1", "443", ""), true},
		"the next blade":           {at("bmc.example", "8443", "/redfish/v1/Systems/B"), false},
		"another port of a proxy":  {at("192.0.2.1", "6231", ""), false},
		"the card that it boots":   {listing("boot", "other"), true},
		"two of its other cards":   {listing("data", "usb"), true},
		"only the shared USB card": {listing("usb", "other"), false},
	} {
		assert.Equal(t, c.known, known.find(c.machine) != "", name)
	}
}

func TestAPasswordIsTakenOutOfWhatABackEndSays(t *testing.T) {
	assert.Equal(t, `refused *** in {"password": "***"}`, withoutPassword(`refused a"b in {"password": "a\"b"}`, `a"b`))
}
