package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

type attachment = api.NetworkAttachment

func attached(all ...attachment) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) { spec.NetworkAttachments = all }
}

// subnet makes the nth subnet of the default network.
func subnet(s *site.Site, name string, n int) *api.Subnet {
	spec := api.SubnetSpec{VirtualNetwork: "default", IPv4CIDR: fmt.Sprintf("10.0.%d.0/24", 100+n)}
	return s.Reach(s.Apply(site.Named(name, &api.Subnet{Spec: spec}))).(*api.Subnet)
}

func change(s *site.Site, changes ...func(*api.InstanceSpec)) *api.Instance {
	return s.Reach(s.Apply(s.Edited("web", changes...))).(*api.Instance)
}

// wired describes the subnets that a machine is on, in order.
func wired(s *site.Site, machine int) (all []string) {
	m := s.Rack.Machines()[machine]
	for _, port := range slices.Concat(m.Ports, m.VLANs) {
		text := port.Name
		if port.Bond != "" {
			text += " " + string(port.Bond)
		}
		if port.Tag != 0 {
			text += " tagged"
		}
		if port.Subnet != "" {
			text += " " + port.Address.String()
		}
		if text != port.Name {
			all = append(all, text)
		}
	}
	return all
}

var (
	front  = attachment{Subnet: "default", Primary: true}
	tagged = attachment{Subnet: "storage", Tagged: true}
)

func TestAHostWithAPortGroupGetsItsBondAndIsImagedAndWipedWithoutIt(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	node := site.Get[*api.Host](s.Admin, "host-1").Status.ExternalID
	var group struct{ UUID string }
	require.NoError(t, json.Unmarshal(s.Ironic("POST", "portgroups", `{"node_uuid": "`+node+`", "name": "bond0", "mode": "802.3ad"}`), &group))
	var listed struct {
		Ports []struct{ UUID, Address string }
	}
	require.NoError(t, json.Unmarshal(s.Ironic("GET", "ports?node="+node, ""), &listed))
	ports := s.Rack.Machines()[0].Ports
	s.Ironic("PUT", "nodes/"+node+"/maintenance", "{}")
	for _, port := range listed.Ports {
		if port.Address != ports[2].MAC {
			s.Ironic("PATCH", "ports/"+port.UUID, `[{"op": "add", "path": "/portgroup_uuid", "value": "`+group.UUID+`"}]`)
		}
	}
	s.Ironic("DELETE", "nodes/"+node+"/maintenance", "")
	site.Await(s.Admin, "host-1", func(h *api.Host) bool { return h.Status.Interfaces[0].Bond+h.Status.Interfaces[1].Bond == "bond0bond0" })
	subnet(s, "storage", 1)

	web := s.Up(site.Instance("web", attached(front, tagged)))
	bond := &api.BondStatus{Mode: api.BondLACP, Interfaces: []string{"eth0", "eth1"}, MACs: []string{ports[0].MAC, ports[1].MAC}}
	for _, a := range web.Status.NetworkAttachments {
		assert.Equal(t, []any{"bond0", ports[0].MAC, bond, a.ReservedAddress, "web.default.internal"}, []any{a.Interface, a.MAC, a.Bond, a.Address, a.DNSName})
	}
	assert.Equal(t, []string{"eth0 lacp 10.0.0.2", "eth1 lacp", "eth0 lacp tagged 10.0.101.2"}, wired(s, 0))
	assert.Equal(t, s.Rack.Machines()[0].VLANs[0].Tag, web.Status.NetworkAttachments[1].VLAN)

	s.Down(web)
	hostIn(s.Admin, "host-1", api.PhaseAvailable)
	ramdisks := slices.DeleteFunc(s.Rack.Journal(), func(a *hardware.Action) bool {
		return a.Kind != hardware.Deploy && a.Kind != hardware.Wipe || a.Places == nil
	})
	require.GreaterOrEqual(t, len(ramdisks), 2)
	for _, action := range ramdisks {
		assert.Equal(t, []hardware.Place{{Provisioning: true}, {}, {}}, action.Places)
	}
}

func TestAttachmentsComeAndGoWhileTheOthersStay(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	storage := subnet(s, "storage", 1)
	subnet(s, "back", 2)
	first, second := attachment{Subnet: "back", Interface: "eth1"}, attachment{Subnet: "back", Interface: "eth2"}
	before := s.Up(site.Instance("web", attached(first, front, second), withExternalAddress, func(spec *api.InstanceSpec) { spec.DeletionProtection = new(true) }))

	web := change(s, attached(tagged, second, front))
	assert.Equal(t, []string{"eth0 10.0.0.2", "eth2 10.0.102.3", "eth0 tagged 10.0.101.2"}, wired(s, 0))
	assert.Equal(t, []api.AttachmentStatus{before.Status.NetworkAttachments[2], before.Status.NetworkAttachments[1]}, web.Status.NetworkAttachments[1:])
	assert.True(t, resource.AddedLater(web, web.Status.NetworkAttachments[0]))
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionIPDiscoveryComplete, "NotSetInGuest"))

	bonded := front
	bonded.Bond = &api.Bond{Interfaces: []string{"eth0", "eth1"}, Mode: api.BondActiveBackup}
	web = change(s, attached(bonded, second))
	assert.Equal(t, []string{"eth0 active-backup 10.0.0.2", "eth1 active-backup", "eth2 10.0.102.3"}, wired(s, 0))
	s.Down(storage)

	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
	assert.Equal(t, before.Status.ExternalAddress, web.Status.ExternalAddress)
	for _, event := range s.History(web) {
		o, err := event.Object()
		require.NoError(t, err)
		if i := o.(*api.Instance); i.Metadata.Revision > before.Metadata.Revision {
			require.True(t, ready(i), "it was unready in revision %d", i.Metadata.Revision)
		}
	}
}

func TestAChangeThatCannotBeMadeLeavesTheServerAsItIs(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	before := s.Up(site.Instance("web", withExternalAddress))
	_, err := s.Client.Apply(s.Ctx(), s.Edited("web", attached(attachment{Subnet: "default", Interface: "ib0"})))
	assert.True(t, client.HasCode(err, events.CodeInvalid))
	assert.ErrorContains(t, err, "spec.networkAttachments[0]: cannot be put on host-1, a host without interface ib0 (it has: eth0, eth1, eth2)")

	s.Apply(s.Edited("web", attached(attachment{Subnet: "later"})))
	web := site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionAttachmentsChanged, "SubnetNotFound"))
	assert.True(t, ready(web))
	assert.Equal(t, before.Status.NetworkAttachments, web.Status.NetworkAttachments)

	s.Apply(s.Edited("web", func(spec *api.InstanceSpec) { spec.Rescue, spec.RescueKeys = new(true), []string{site.SSHKey} }))
	site.Await(s.User, "web", site.In[*api.Instance](api.PhaseRescue))
	assert.Equal(t, []string{"eth0 10.0.0.2"}, wired(s, 0), "a new hand-over has the earlier attachments too")
	s.Apply(s.Edited("web", func(spec *api.InstanceSpec) { spec.Rescue, spec.RescueKeys = new(false), nil }))
	site.Await(s.User, "web", ready)

	subnet(s, "later", 1)
	web = site.Await(s.User, "web", func(i *api.Instance) bool {
		return ready(i) && i.Status.PrimaryAddress == "10.0.101.2" && i.Status.ExternalAddress != ""
	})
	assert.Equal(t, before.Status.ExternalAddress, web.Status.ExternalAddress)
	assert.Empty(t, web.Status.Condition(api.ConditionAttachmentsChanged).Status)
	s.Down(site.Get[*api.Subnet](s.User, "default"))
	assert.Equal(t, "10.0.101.2", s.Rack.Translations()[0].Target.String())
}

func TestTheNextInstallHasWhatWasAdded(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	subnet(s, "storage", 1)
	s.Up(site.Instance("web", halted))
	web := change(s, attached(front, tagged), func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunAlways })
	require.Empty(t, web.Status.NetworkAttachments[1].Address, "the system does not know the VLAN")

	web = change(s, func(spec *api.InstanceSpec) { spec.ReinstallTrigger++ })
	assert.Equal(t, "10.0.101.2", web.Status.NetworkAttachments[1].Address)

	bonded := front
	bonded.Bond = &api.Bond{Interfaces: []string{"eth1", "eth2"}}
	web = change(s, attached(tagged, bonded), func(spec *api.InstanceSpec) { spec.ReplaceTrigger++ })
	assert.Equal(t, []string{"10.0.101.2", "10.0.0.2"}, []string{web.Status.NetworkAttachments[0].Address, web.Status.NetworkAttachments[1].Address})
	assert.Equal(t, []string{"eth1 lacp 10.0.0.2", "eth2 lacp", "eth1 lacp tagged 10.0.101.2"}, wired(s, 1))
	assert.Empty(t, wired(s, 0))
}

func TestTheExternalAddressIsTurnedOnAndOffWhileTheServerRuns(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Up(site.Instance("web"))
	for range 2 {
		web := change(s, withExternalAddress)
		assert.NotEmpty(t, web.Status.ExternalAddress)
		web.Spec.AutoExternalIP = false
		s.Reach(s.Apply(web))
		site.AwaitAll(s.User, func(all map[string]*api.ExternalIP) bool { return len(all) == 0 })
		site.Await(s.User, "web", func(i *api.Instance) bool {
			return ready(i) && i.Status.ExternalAddress == "" && i.Status.Condition(api.ConditionExternalAddressReady).Status == ""
		})
		assert.Empty(t, s.Rack.Translations())
	}
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, "host-1"))
}

// That is what the findings advise, in place of a deletion.
func TestAnInstanceWhoseHostHasVanishedIsReplacedAndKeepsItsAddresses(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	s.Unchecked = true // the node goes with a system on it
	before := s.Up(site.Instance("web", withExternalAddress))
	s.Ironic("PUT", "nodes/"+before.Status.Host.ExternalID+"/maintenance", "{}")
	s.Ironic("PATCH", "nodes/"+before.Status.Host.ExternalID, `[{"op": "add", "path": "/protected", "value": false}]`)
	s.Ironic("DELETE", "nodes/"+before.Status.Host.ExternalID, "")
	site.Await(s.User, "web", func(i *api.Instance) bool { return i.Status.HostUnavailable == resource.ReasonMissing })
	assert.Contains(t, complaints(t, s.Dir), "metalbus replace")

	s.Apply(s.Edited("web", func(spec *api.InstanceSpec) { spec.ReplaceTrigger++ }))
	after := site.Await(s.User, "web", func(i *api.Instance) bool { return ready(i) && i.Status.Host.Name == "host-2" })
	assert.Equal(t, []string{before.Status.PrimaryAddress, before.Status.ExternalAddress}, []string{after.Status.PrimaryAddress, after.Status.ExternalAddress})
}

func TestAWaitingInstanceFollowsItsCorrectedSelector(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Apply(site.Instance("web", func(spec *api.InstanceSpec) { spec.HostSelector = map[string]string{"rack": "mistyped"} }))
	site.Await(s.User, "web", waitsFor("NoHostAvailable"))
	assert.True(t, ready(change(s, func(spec *api.InstanceSpec) { spec.HostSelector = nil })))
}
