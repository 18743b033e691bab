package netristest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

type vnet struct {
	Name, State string
	VPC, Tenant ref
	Sites       []ref
	Gateways    []gateway
	Ports       []member
	Tags        []string

	vlan, modified int
	unsettled      int
	leases         map[int]lease
}

// ref's id may come back quoted, in a V-Net that is sent as it was read.
func (r *ref) UnmarshalJSON(text []byte) error {
	var read struct {
		ID   loose
		Name string
	}
	err := json.Unmarshal(text, &read)
	*r = ref{ID: int(read.ID), Name: read.Name}
	return err
}

// gateway drops the flat keys dhcpStartIp and dhcpEndIp without a word.
type gateway struct {
	Prefix      netip.Prefix `json:"prefix"`
	DHCPEnabled bool         `json:"dhcpEnabled"`
	DHCP        *dhcpRange   `json:"dhcp"`
}

type dhcpRange struct {
	Start     netip.Addr `json:"start"`
	End       netip.Addr `json:"end"`
	OptionSet ref        `json:"optionSet"`
}

type member struct {
	ID         loose     `json:"id"`
	State      portState `json:"state"`
	AccessMode bool      `json:"accessMode"`
	VLAN       string    `json:"vlan"`
	// Untagged is only read.
	Untagged bool `json:"untagged"`
}

// portState is read as an object, and written as that or as a string.
type portState string

func (s portState) MarshalJSON() ([]byte, error) {
	return json.Marshal(object{"id": string(s), "label": string(s), "value": string(s)})
}

func (s *portState) UnmarshalJSON(text []byte) error {
	if text[0] == '{' {
		return json.Unmarshal(text, &struct{ Value *string }{(*string)(s)})
	}
	return json.Unmarshal(text, (*string)(s))
}

func (v *vnet) name() string { return v.Name }

func (v *vnet) routes(s *ipamEntry) bool {
	return slices.ContainsFunc(v.Gateways, func(g gateway) bool { return s.VPC.ID == v.VPC.ID && s.Prefix == g.Prefix.Masked() })
}

func (v *vnet) dhcp() *dhcpRange {
	if len(v.Gateways) == 0 || !v.Gateways[0].DHCPEnabled {
		return nil
	}
	return v.Gateways[0].DHCP
}

// holder finds the V-Net of a port's frames with a tag, or with none if that is 0.
func (c *Controller) holder(port, tag int) *vnet {
	for _, v := range c.vnets {
		if slices.ContainsFunc(v.Ports, func(m member) bool { return int(m.ID) == port && v.tagOf(m) == tag }) {
			return v
		}
	}
	return nil
}

func (v *vnet) tagOf(m member) int {
	if m.AccessMode {
		return 0
	}
	return v.vlan
}

func (v *vnet) summary() object {
	return object{
		"name": v.Name, "state": v.State, "vpc": v.VPC, "tenant": v.Tenant, "sites": v.Sites, "tags": v.Tags, "vlan": v.vlan,
		"gateways": v.Gateways, "portsCount": len(v.Ports), "modifiedDate": v.modified,
		"provisioning": v.unsettled > 0, "status": labelled("ok"),
	}
}

func (c *Controller) listVNets(r call) (any, error) {
	return rows(c.vnets, func(_ int, v *vnet) object {
		if vpc := r.query("filterByVpc"); vpc != 0 && vpc != v.VPC.ID {
			return nil
		}
		return v.summary()
	}), nil
}

func (c *Controller) getVNet(r call) (any, error) {
	v := c.vnets[r.id()]
	if v == nil {
		return nil, errNotFound
	}
	shown := v.summary()
	shown["id"], shown["ports"] = r.id(), append([]member{}, v.Ports...)
	v.unsettled = max(0, v.unsettled-1)
	return shown, nil
}

func (c *Controller) createVNet(r call) (any, error) {
	v := &vnet{}
	if err := cmp.Or(json.Unmarshal(r.body, v), c.place(&v.VPC), checkTenant(v.Tenant)); err != nil {
		return nil, err
	}
	return c.saveVNet(r, v, nil)
}

// putVNet replaces the whole V-Net, its ports too, and knows no version.
func (c *Controller) putVNet(r call) (any, error) {
	old, v := c.vnets[r.id()], &vnet{}
	if old == nil {
		return nil, errNotFound
	}
	if err := json.Unmarshal(r.body, v); err != nil {
		return nil, err
	}
	if v.VPC, v.Tenant = old.VPC, old.Tenant; v.dhcp() != nil {
		v.leases = old.leases
	}
	return c.saveVNet(r, v, old)
}

func (c *Controller) saveVNet(r call, v, old *vnet) (any, error) {
	var asked struct{ VLAN json.RawMessage }
	_ = json.Unmarshal(r.body, &asked) // The body has been parsed before.
	taken := func(vlan loose) bool {
		return some(c.vnets, func(other *vnet) bool { return other != old && other.vlan == int(vlan) })
	}
	vlan := loose(2)
	for taken(vlan) {
		vlan++
	}
	problems := []error{checkSites(v.Sites...), refuse(v.State != "active" && v.State != "disabled", "state is invalid")}
	if string(asked.VLAN) != `"auto"` {
		problems = append(problems, refuse(vlan.UnmarshalJSON(asked.VLAN) != nil || vlan < 2 || vlan > 4094 || taken(vlan), "vlan is invalid or in use"))
	}
	v.vlan = int(vlan)
	for _, g := range v.Gateways {
		problems = append(problems, c.checkGateway(v, g))
	}
	for n, m := range v.Ports {
		v.Ports[n].Untagged = m.AccessMode
		problems = append(problems, c.checkMember(m, v, old), refuse(slices.ContainsFunc(v.Ports[:n], func(other member) bool { return other.ID == m.ID }), "port %d is listed twice", m.ID))
	}
	if v.modified, v.unsettled = c.newID(), c.quirks.SettleReads; v.leases == nil {
		v.leases = map[int]lease{}
	}
	return save(c, c.vnets, r.id(), v, problems...)
}

func (c *Controller) checkGateway(v *vnet, g gateway) error {
	only := vnet{VPC: v.VPC, Gateways: []gateway{g}}
	if !some(c.subnets, func(s *ipamEntry) bool { return s.Purpose == "common" && only.routes(s) }) {
		return fmt.Errorf("the gateway %s is in no subnet", g.Prefix)
	}
	if d := only.dhcp(); d != nil {
		inRange := d.Start.Compare(g.Prefix.Addr()) <= 0 && g.Prefix.Addr().Compare(d.End) <= 0
		return errors.Join(refuse(c.optionSets[d.OptionSet.ID] == nil, "DHCP needs an option set"),
			refuse(!g.Prefix.Contains(d.Start.Prev()) || !g.Prefix.Contains(d.End.Next()) || d.End.Less(d.Start) || inRange, "the DHCP range is invalid"))
	}
	return nil
}

func (c *Controller) checkMember(m member, v, old *vnet) error {
	holder := c.holder(int(m.ID), v.tagOf(m))
	return errors.Join(
		refuse(!some(c.servers, func(s *server) bool { return s.ports[int(m.ID)] != "" }), "there is no port %d", m.ID),
		refuse(m.State != "active" && m.State != "disabled", "the state of port %d is invalid", m.ID),
		refuse(!m.AccessMode && m.VLAN != fmt.Sprint(v.vlan), "the tagged port %d needs the V-Net's VLAN", m.ID),
		refuse(holder != nil && holder != old, "port %d is in use", m.ID))
}

func (c *Controller) deleteVNet(r call) (any, error) {
	return drop(c.vnets, r.id(), func(v *vnet) bool { return len(v.Ports) > 0 })
}
