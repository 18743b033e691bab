package resource

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestEachAttachmentGetsItsLinkOrTheHostIsSaidToLackIt(t *testing.T) {
	type on = api.NetworkAttachment
	plain := []api.Interface{{Name: "eth0", Provisioning: true}, {Name: "eth1"}, {Name: "eth2"}}
	grouped := []api.Interface{{Name: "eth0", Bond: "bond0"}, {Name: "eth1", Bond: "bond0", Provisioning: true}, {Name: "eth2"}}
	split := func(mode api.BondMode) []api.Interface {
		return []api.Interface{{Name: "eth0", Bond: "bond0", BondMode: mode, SwitchName: "a"}, {Name: "eth1", Bond: "bond0", BondMode: mode, SwitchName: "b"}}
	}
	uncabled := []api.Interface{{Name: "eth0", Bond: "bond0"}, {Name: "eth1", Bond: "bond0"}, {Name: "eth2", Provisioning: true, SwitchPort: "swp1"}}
	bond := func(ports ...string) *api.Bond { return &api.Bond{Interfaces: ports} }
	backup := &api.Bond{Mode: api.BondActiveBackup}
	for name, c := range map[string]struct {
		ports []api.Interface
		spec  []on
		want  string
	}{
		"a port group is the default":      {grouped, []on{{}}, "[{bond0 [eth1 eth0] lacp}]"},
		"unless it is not cabled":          {uncabled, []on{{}}, "[{eth2 [eth2] }]"},
		"in the tenant's mode":             {grouped, []on{{Bond: backup}}, "[{bond0 [eth1 eth0] active-backup}]"},
		"or one that two switches can do":  {split(""), []on{{}}, "[{bond0 [eth0 eth1] active-backup}]"},
		"or the back end's":                {split(api.BondLACP), []on{{}}, "[{bond0 [eth0 eth1] lacp}]"},
		"the default avoids named ports":   {plain, []on{{Primary: true}, {Interface: "eth0"}}, "[{eth1 [eth1] } {eth0 [eth0] }]"},
		"tags follow the primary":          {plain, []on{{Subnet: "a", Tagged: true}, {Primary: true, Bond: bond("eth2", "eth1")}}, "[{eth2+eth1 [eth2 eth1] lacp} {eth2+eth1 [eth2 eth1] lacp}]"},
		"a group's ports can all be named": {grouped, []on{{Bond: bond("eth0", "eth1")}}, "[{eth0+eth1 [eth0 eth1] lacp}]"},
		"but not one":                      {grouped, []on{{Interface: "eth0"}}, "with interface eth0 in the port group bond0"},
		"nor with another":                 {grouped, []on{{Bond: bond("eth2", "eth1")}}, "with interface eth1 in the port group bond0"},
		"a mode needs a group":             {plain, []on{{Bond: backup}}, "without a port group"},
		"a bond needs its ports":           {plain, []on{{Bond: bond("eth0", "ib0")}}, "without interface ib0"},
		"a link has one mode": {
			grouped, []on{{Subnet: "a", Interface: "bond0"}, {Interface: "bond0", Tagged: true, Bond: backup}},
			"on which an attachment shares a port with an earlier one that bonds it differently",
		},
	} {
		links, problem := LinksOn(c.ports, c.spec, LinkChoice{}.Default(c.ports, c.spec))
		got := fmt.Sprint(links)
		if problem != nil {
			got = problem.Host
		}
		assert.Equal(t, c.want, got, name)
	}

	lacp := Link{Ports: []string{"eth0", "eth1"}, Mode: api.BondLACP}
	assert.Contains(t, LinkLimits{NoMultiSwitchLACP: true}.Refuse(split(""), lacp), "across switches")
	assert.Empty(t, LinkLimits{NoMultiSwitchLACP: true}.Refuse(grouped, lacp))
}

func TestAnInstanceOfAnEarlierReleaseStaysOnItsPortBesideAPortGroup(t *testing.T) {
	h := &api.Host{Status: api.HostStatus{Interfaces: []api.Interface{{Name: "eth0", Bond: "bond0"}, {Name: "eth1", Bond: "bond0"}, {Name: "eth2"}}}}
	i := &api.Instance{Spec: api.InstanceSpec{NetworkAttachments: []api.NetworkAttachment{{Subnet: "default", Primary: true}}}}
	i.Status.Install = &api.Install{Interfaces: []string{"eth2"}}
	i.Status.NetworkAttachments = []api.AttachmentStatus{{Subnet: "default", Interface: "eth2", Primary: true}}
	links, _ := LinksOf(i, h)
	assert.True(t, ShowsSpec(i, links), "%v", links)
}
