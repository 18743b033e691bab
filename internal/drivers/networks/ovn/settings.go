package ovn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// Settings is the manager's `settings` in the configuration.
type Settings struct {
	// Northbound and Southbound have the address of each server of OVN's two databases.
	Northbound []string `json:"northbound"`
	Southbound []string `json:"southbound"`
	// TLS is for addresses that begin with ssl:, the gateways' too.
	TLS ovsdb.TLS `json:"tls,omitzero"`
	// Gateways carry all routed traffic: the first that is up does.
	Gateways []Gateway `json:"gateways"`
	// Witness is a chassis that carries nothing. A gateway that sees no other chassis
	// stands down, so two cannot do without it.
	Witness string `json:"witness,omitempty"`
	// PhysicalNetwork is the name, in the gateways' bridge mappings, of the trunk to the switches.
	PhysicalNetwork string `json:"physicalNetwork"`
	Uplink          Uplink `json:"uplink"`
	// Resolvers are the site's DNS servers, for all names but those of instances.
	Resolvers []string `json:"resolvers"`
	// Blocked are ranges behind the uplink that tenants exchange no packet with.
	// Link-local and metadata addresses always are, and private ones unless they are Allowed.
	Blocked []string `json:"blocked"`
	Allowed []string `json:"allowed,omitempty"`
	// MaxConnections is how many the gateway tracks for one subnet, and for one network's NAT.
	MaxConnections int             `json:"maxConnections,omitempty"`
	Switching      leaves.Settings `json:"switching"`
	// Accept is needed for several switches that share the provisioning VLAN.
	Accept fabric.Accept `json:"accept,omitzero"`
}

// Gateway is a machine that runs ovn-controller, with a trunk and an uplink.
type Gateway struct {
	// Chassis is its system-id.
	Chassis string `json:"chassis"`
	// OVSDB is its own Open vSwitch database, which is only read: OVN does not know
	// whether a link is up.
	OVSDB string `json:"ovsdb"`
}

// Uplink is the edge router's place on the outside network.
type Uplink struct {
	PhysicalNetwork string `json:"physicalNetwork"`
	// VLAN is 0 for untagged frames.
	VLAN int `json:"vlan,omitempty"`
	// Address, with its prefix length, is where the upstream Router sends the pools' ranges.
	Address string `json:"address"`
	Router  string `json:"router"`
	// Address6 and Router6 are needed for routed IPv6 ranges.
	Address6 string `json:"address6,omitempty"`
	Router6  string `json:"router6,omitempty"`
}

// site is the settings, read.
type site struct {
	Settings
	north, south     database
	gatewayDatabases []database
	// uplinks has IPv4, and then IPv6 if there is that.
	uplinks          []uplink
	resolvers        []netip.Addr
	blocked, allowed []netip.Prefix
}

type uplink struct {
	address netip.Prefix
	router  netip.Addr
}

var (
	// alwaysBlocked holds what is no unicast host outside, and the metadata services.
	alwaysBlocked = slices.Concat(fabric.MustParseRanges("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3"), fabric.MetadataRanges, fabric.ClosedRanges6)
	private       = slices.Concat(fabric.PrivateRanges, fabric.PrivateRanges6)
)

const defaultMaxConnections = 100_000

func (s Settings) parse() (site, error) {
	p := problems{tls: s.TLS}
	p.Refuse(s.MaxConnections < 0 || s.MaxConnections > math.MaxInt32, "maxConnections: must be from 1 to 2147483647")
	s.MaxConnections = cmp.Or(s.MaxConnections, defaultMaxConnections)
	parsed := site{
		Settings: s,
		north:    p.database("northbound", "OVN_Northbound", s.Northbound...),
		south:    p.database("southbound", "OVN_Southbound", s.Southbound...),
		uplinks:  []uplink{p.uplink("", s.Uplink.Address, s.Uplink.Router)},
		blocked:  slices.Concat(alwaysBlocked, p.ranges("blocked", s.Blocked)),
		allowed:  p.ranges("allowed", s.Allowed),
	}
	if s.Uplink.Address6 != "" || s.Uplink.Router6 != "" {
		parsed.uplinks = append(parsed.uplinks, p.uplink("6", s.Uplink.Address6, s.Uplink.Router6))
	}
	p.Refuse(len(s.Gateways) == 0, "gateways: list the machines that route")
	p.Refuse(len(s.Gateways) == 2 && s.Witness == "", "witness: is required with two gateways, or the loss of either stops both")
	p.Refuse(len(s.Gateways) == 1 && s.Witness != "", "witness: would stop the only gateway whenever it is away; leave it out")
	for i, g := range s.Gateways {
		field := fmt.Sprintf("gateways[%d].", i)
		p.Refuse(g.Chassis == "", field+"chassis: is required")
		p.Refuse(slices.Contains(s.members()[i+1:], g.Chassis), field+"chassis: is also another gateway, or the witness")
		parsed.gatewayDatabases = append(parsed.gatewayDatabases, p.database(field+"ovsdb", "Open_vSwitch", g.OVSDB))
	}
	p.Refuse(s.PhysicalNetwork == "", "physicalNetwork: is required")
	p.Refuse(s.Uplink.PhysicalNetwork == "", "uplink.physicalNetwork: is required")
	p.Refuse(s.Uplink.VLAN != 0 && !fabric.UsableVLANs.Has(s.Uplink.VLAN), "uplink.vlan: is not a VLAN from 1 to 4094")
	p.Refuse(s.Uplink.PhysicalNetwork == s.PhysicalNetwork && (s.Uplink.VLAN == 0 || s.hostsUse(s.Uplink.VLAN)),
		"uplink.vlan: on the trunk, the outside needs a VLAN that no subnet and no host's port can be in")
	p.Refuse(len(s.Blocked) == 0, "blocked: list the provisioning network's range, or tenants may reach it through the uplink")
	for i, open := range parsed.allowed {
		p.Refuse(covers(parsed.blocked, open), fmt.Sprintf("allowed[%d]: %s lies in a range that stays blocked", i, open))
	}
	p.Refuse(len(s.Resolvers) == 0, "resolvers: list the DNS servers that hosts are to use")
	for i, text := range s.Resolvers {
		address, _ := netip.ParseAddr(text)
		p.Refuse(!address.Is4(), fmt.Sprintf("resolvers[%d]: %q is not an IPv4 address", i, text))
		p.Refuse(address.Is4() && covers(parsed.blocked, only(address)), fmt.Sprintf("resolvers[%d]: %s is blocked, so no host could ask it", i, text))
		parsed.resolvers = append(parsed.resolvers, address)
	}
	return parsed, errors.Join(p.Problems...)
}

// members are the chassis that watch one another, from the most preferred down.
func (s Settings) members() (names []string) {
	for _, g := range s.Gateways {
		names = append(names, g.Chassis)
	}
	if s.Witness != "" {
		names = append(names, s.Witness)
	}
	return names
}

func (s Settings) hostsUse(vlan int) bool {
	return s.Switching.VLANs.Has(vlan) || s.Switching.ProvisioningVLAN == vlan ||
		slices.ContainsFunc(s.Switching.Switches, func(sw leaves.Switch) bool { return sw.ProvisioningVLAN == vlan || sw.Isolation.VLAN == vlan })
}

func only(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func covers(ranges []netip.Prefix, inner netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return fabric.Within(inner, r) })
}

// problems reads settings, and collects what is wrong with them.
type problems struct {
	config.Problems
	tls ovsdb.TLS
}

func (p *problems) database(field, name string, addresses ...string) database {
	p.Refuse(len(addresses) == 0, field+": list the addresses of the database's servers")
	db := database{name: name}
	for _, text := range addresses {
		server, err := p.tls.ParseAddress(text)
		p.Problems, db.servers = append(p.Problems, failed(field, err)), append(db.servers, server)
	}
	return db
}

func (p *problems) ranges(field string, texts []string) []netip.Prefix {
	ranges, err := fabric.ParseDualRanges(field, texts)
	p.Problems = append(p.Problems, err)
	return ranges
}

// uplink reads a pair of settings whose names end in six, which is "" or "6".
func (p *problems) uplink(six, addressText, routerText string) uplink {
	address, err := netip.ParsePrefix(addressText)
	router, _ := netip.ParseAddr(routerText)
	if example := map[string]string{"": "203.0.113.2/24", "6": "2001:db8::2/64"}[six]; err != nil || address.Addr().Is4() != (six == "") {
		p.Refuse(true, fmt.Sprintf("uplink.address%s: %q is not an address with its prefix length, such as %s", six, addressText, example))
	} else {
		p.Refuse(!address.Contains(router) || router == address.Addr(), fmt.Sprintf("uplink.router%s: %q is not another address in %s", six, routerText, address.Masked()))
	}
	return uplink{address, router}
}
