package leaves

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
	"github.com/metalbus/metalbus/pkg/api"
)

func gatewayMAC(s fabric.Subnet) net.HardwareAddr {
	return net.HardwareAddr{6, 0, 0, 0, 0, byte(s.Segment)}
}

// untagged is a place on the subnet of a VLAN.
func untagged(vlan int) fabric.Attachment {
	return fabric.Attachment{Subnet: fabric.Subnet{
		ID: fmt.Sprint("subnet-", vlan), Segment: vlan,
		CIDR: netip.MustParsePrefix(fmt.Sprintf("10.0.%d.0/24", vlan)), Gateway: netip.MustParseAddr(fmt.Sprintf("10.0.%d.1", vlan)),
		CIDR6: netip.MustParsePrefix(fmt.Sprintf("fd00:%d::/64", vlan)),
	}}
}

func tagged(vlan int) fabric.Attachment {
	a := untagged(vlan)
	a.Tagged = true
	return a
}

func cable(onSwitch, port string) api.Interface {
	return api.Interface{Name: "to-" + port, SwitchName: onSwitch, SwitchPort: port}
}

func twoSwitches(t *testing.T) *Leaves {
	bridge := &ovs.Settings{OVSDB: "unix:/nonexistent/db.sock", Bridge: "br0"}
	l, err := New(Settings{VLANs: fabric.VLANRange{First: 100, Last: 199}, ProvisioningVLAN: 10, Switches: []Switch{
		{Name: "Leaf-1", ID: "0A:00:00:00:00:01", ProvisioningVLAN: 11, Isolation: Isolation{VLAN: 4001}, OVS: bridge},
		{Name: "leaf-2", ProvisioningVLAN: 12, Isolation: Isolation{VLAN: 4002}, OVS: bridge},
	}}, fabric.Accept{}, gatewayMAC)
	require.NoError(t, err)
	return l
}

func TestASwitchIsFoundByIDOrNameAndNeverGuessed(t *testing.T) {
	l := twoSwitches(t)
	find := func(id, name string) string {
		sw, err := l.switchOf(api.Interface{SwitchID: id, SwitchName: name})
		if err != nil {
			return err.Error()
		}
		return sw.label
	}
	assert.Equal(t, "switch Leaf-1", find("0a00.0000.0001", ""))
	assert.Equal(t, "switch Leaf-1", find("0a-00-00-00-00-01", "a description"))
	assert.Equal(t, "switch leaf-2", find("00:00:00:00:00:00", "LEAF-2"))
	assert.Contains(t, find("0a:00:00:00:00:01", "leaf-2"), "but its switch name means switch leaf-2")
	assert.Contains(t, find("", ""), "no switch has")
}

func TestAWiringThatSwitchesCannotCarryIsRefusedByName(t *testing.T) {
	for want, spoil := range map[string]func(*fabric.Link){
		"switch Leaf-1 and that of to-p2 in switch leaf-2, but an LACP bond needs one": func(l *fabric.Link) { l.Bonding = api.BondLACP },
		"both name switch port p1":       func(l *fabric.Link) { l.Others[0] = api.Interface{SwitchID: "0a0000000001", SwitchPort: "p1"} },
		"VLAN 11 is outside":             func(l *fabric.Link) { l.Attachments[1] = tagged(11) },
		"to-p1: it is in VLAN 100 twice": func(l *fabric.Link) { l.Attachments[1] = tagged(100) },
		"two untagged subnets":           func(l *fabric.Link) { l.Attachments[1] = untagged(101) },
	} {
		w := fabric.Wiring{HostID: "h", Links: []fabric.Link{{
			Interface: cable("leaf-1", "p1"), Bonding: api.BondActiveBackup, Others: []api.Interface{cable("leaf-2", "p2")},
			Attachments: []fabric.Attachment{untagged(100), tagged(101)},
		}}}
		require.NoError(t, twoSwitches(t).Check(w))
		spoil(&w.Links[0])
		assert.ErrorContains(t, twoSwitches(t).Check(w), want)
	}
}

// recorder shows one port, and notes what it is to be.
type recorder struct {
	fabric.Switch
	is  fabric.SwitchPort
	set []string
}

func (r *recorder) Port(context.Context, string) (fabric.SwitchPort, error) { return r.is, nil }

func (r *recorder) SetPort(_ context.Context, _ string, to fabric.Access) error {
	r.set = append(r.set, fmt.Sprint(to.VLAN, to.Tagged))
	return nil
}

func TestAPortLeavesOnlyWhatItIsNotToKeep(t *testing.T) {
	isolated := []string{"0 map[]"}
	for name, c := range map[string]struct {
		change func(*fabric.SwitchPort)
		want   []string
	}{
		"all is right":         {func(*fabric.SwitchPort) {}, nil},
		"a tag is missing":     {func(p *fabric.SwitchPort) { p.Tagged = nil }, nil},
		"the stamp is lost":    {func(p *fabric.SwitchPort) { p.HostID, p.SubnetID, p.TaggedSubnets = "", "", nil }, nil},
		"a tag too many":       {func(p *fabric.SwitchPort) { p.Tagged = []int{101, 102} }, []string{"100 map[101:subnet-101]"}},
		"another native VLAN":  {func(p *fabric.SwitchPort) { p.VLAN = 102 }, []string{"0 map[101:subnet-101]"}},
		"another subnet's tag": {func(p *fabric.SwitchPort) { p.TaggedSubnets[101] = "old" }, []string{"100 map[]"}},
		"in a bond":            {func(p *fabric.SwitchPort) { p.Bond = []string{"p1", "p2"} }, isolated},
		"another host's":       {func(p *fabric.SwitchPort) { p.HostID = "other" }, isolated},
		"in no VLAN":           {func(p *fabric.SwitchPort) { *p = fabric.SwitchPort{} }, isolated},
	} {
		l := twoSwitches(t)
		r := &recorder{is: fabric.SwitchPort{VLAN: 100, Tagged: []int{101}, HostID: "h", SubnetID: "subnet-100", TaggedSubnets: map[int]string{101: "subnet-101"}}}
		l.all[0].Switch = r
		c.change(&r.is)
		link := fabric.Link{Interface: cable("leaf-1", "p1"), Attachments: []fabric.Attachment{untagged(100), tagged(101)}}
		require.NoError(t, l.Leave(t.Context(), fabric.Wiring{HostID: "h", Links: []fabric.Link{link}}))
		assert.Equal(t, c.want, r.set, name)
	}
}

func TestATaggedVLANIsAsTakenAsAnUntaggedOne(t *testing.T) {
	ports := Ports{{Where: "p1", SwitchPort: fabric.SwitchPort{Tagged: []int{101, 102}, HostID: "h", TaggedSubnets: map[int]string{101: "subnet-101"}}}}
	assert.Equal(t, map[int]bool{101: true, 102: true}, ports.VLANs())
	assert.Equal(t, []fabric.Stamped{{Kind: "port", ID: "subnet-101", Where: "p1, in VLAN 101"}}, ports.Stamps())
	assert.NoError(t, ports.CheckFree(tagged(101).Subnet))
	assert.ErrorContains(t, ports.CheckFree(fabric.Subnet{ID: "new", Segment: 101, Inherited: true}), "for subnet subnet-101")
	assert.ErrorContains(t, ports.CheckFree(fabric.Subnet{ID: "new", Segment: 102}), "not ours")
	assert.NoError(t, ports.CheckFree(fabric.Subnet{ID: "new", Segment: 102, Inherited: true}))
}
