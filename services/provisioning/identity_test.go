package provisioning

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

// cards reads "a* b": a port for each MAC, with a star on those that the host boots from.
func cards(text string) (ports []api.Interface) {
	for _, card := range strings.Fields(text) {
		mac, boots := strings.CutSuffix(card, "*")
		ports = append(ports, api.Interface{MAC: mac, Provisioning: boots})
	}
	return ports
}

func TestAnAddressThatServersShareDoesNotMakeThemOneMachine(t *testing.T) {
	for _, c := range []struct {
		inUse, found string
		same         bool
	}{
		{"a* usb", "b* usb", false},
		{"a* usb*", "b* usb*", false},
		{"a usb", "b usb", false},
		{"a*", "", false},
		{"", "a*", false},
		{"a* usb", "a* usb", true},
		{"a* b", "a b*", true},
		{"a* b*", "a*", true},
		{"a*", "a b* usb", true},
		{"a b", "b", true},
	} {
		known := newMachines()
		known.add(&api.Host{Status: api.HostStatus{Interfaces: cards(c.inUse)}})
		h, _ := known.find(cards(c.found))
		assert.Equal(t, c.same, h != nil, "%q and %q", c.inUse, c.found)
	}
}

func TestAHostInUseFollowsANewCardAndReportsAnyOtherChange(t *testing.T) {
	port := func(name, mac, switchPort string) api.Interface {
		return api.Interface{Name: name, MAC: mac, SwitchPort: switchPort}
	}
	type ports = []api.Interface
	recorded := ports{port("eth0", "a", "swp1"), port("eth1", "b", "")}
	for name, c := range map[string]struct {
		found, want ports
		reported    bool
	}{
		"unchanged":            {recorded, recorded, false},
		"same cable, new name": {ports{port("eth0", "b", ""), port("eth1", "c", "swp1")}, ports{port("eth0", "c", "swp1"), recorded[1]}, false},
		"same name, no cable":  {ports{recorded[0], port("eth1", "c", "")}, ports{recorded[0], port("eth1", "c", "")}, false},
		"cable moved":          {ports{port("eth0", "a", "swp9"), recorded[1]}, recorded, true},
		"port gone":            {recorded[:1], recorded, true},
		"USB card seen":        {append(ports{port("usb0", "c", "")}, recorded...), recorded, false},
		"port added":           {append(ports{port("eth2", "c", "swp2")}, recorded...), recorded, true},
	} {
		assert.Equal(t, c.want, withNewCards(recorded, c.found), name)
		h := &api.Host{Status: api.HostStatus{Interfaces: recorded, Wiring: &api.Wiring{Mode: api.WiringAttached, Interfaces: []string{"eth1"}}}}
		assert.Equal(t, c.reported, len(recabled(h, c.found)) > 0, name)
	}
}
