package jobnet

import (
	"net/netip"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// The types here are what playbooks see, so their keys must not change. A
// change to any value launches a job for everything that has it.

// Inputs is the variable `metalbus`. A job has the part that it is about.
type Inputs struct {
	Manager string   `json:"manager"`
	Network *Network `json:"network,omitempty"`
	Subnet  *Subnet  `json:"subnet,omitempty"`
	Group   *Group   `json:"security_group,omitempty"`
	NAT     *NAT     `json:"nat,omitempty"`
	Host    *Host    `json:"host,omitempty"`
}

// Network is a fabric.Network.
type Network struct {
	ID   string       `json:"id"`
	CIDR netip.Prefix `json:"cidr"`
}

// Subnet is a fabric.Subnet.
type Subnet struct {
	ID      string       `json:"id"`
	Network Network      `json:"network"`
	CIDR    netip.Prefix `json:"cidr"`
	Gateway netip.Addr   `json:"gateway"`
	DHCP    bool         `json:"dhcp"`
	DNS     []netip.Addr `json:"dns"`
	VLAN    int          `json:"vlan"`
}

// Group is a fabric.Group.
type Group struct {
	ID      string  `json:"id"`
	Network Network `json:"network"`
	Ingress []Rule  `json:"ingress"`
	Egress  []Rule  `json:"egress"`
}

// Rule is a fabric.Rule.
type Rule struct {
	Protocol string       `json:"protocol"`
	PortFrom uint16       `json:"port_from"`
	PortTo   uint16       `json:"port_to"`
	Peer     netip.Prefix `json:"cidr"`
}

// NAT is a fabric.Translation.
type NAT struct {
	ID       string     `json:"id"`
	Network  Network    `json:"network"`
	External netip.Addr `json:"external_address"`
	Target   netip.Addr `json:"target_address"`
}

// Host is a fabric.Wiring.
type Host struct {
	Name  string `json:"name"`
	ID    string `json:"id"`
	Epoch int64  `json:"epoch"`
	Ports []Port `json:"ports"`
}

// The values of Port.Place.
const (
	OnSubnet       = "subnet"
	OnProvisioning = "provisioning"
	Isolated       = "isolated"
)

// Port is a fabric.Link.
type Port struct {
	Name       string      `json:"name"`
	MAC        string      `json:"mac"`
	SwitchID   string      `json:"switch_id"`
	SwitchName string      `json:"switch_name"`
	SwitchPort string      `json:"switch_port"`
	Place      string      `json:"place"`
	Attachment *Attachment `json:"attachment,omitempty"`
}

// Attachment is a fabric.Attachment.
type Attachment struct {
	Subnet   Subnet       `json:"subnet"`
	Address  netip.Addr   `json:"address"`
	Shared   []netip.Addr `json:"shared_addresses"`
	Primary  bool         `json:"primary"`
	Hostname string       `json:"hostname"`
	Ingress  []Rule       `json:"ingress"`
	Egress   []Rule       `json:"egress"`
}

// Lease is an item of the artifact `leases`.
type Lease struct {
	MAC     string `json:"mac_address"`
	Address string `json:"ip_address"`
	// Mark is anything that changes when the lease is taken again.
	Mark any `json:"mark"`
}

// listOf keeps null, over which a playbook cannot loop, out of the variables.
func listOf[T any](items []T) []T { return append([]T{}, items...) }

func subnetOf(s fabric.Subnet) Subnet {
	return Subnet{ID: s.ID, Network: networkOf(s.Network), CIDR: s.CIDR, Gateway: s.Gateway, DHCP: s.DHCP, DNS: listOf(s.DNS), VLAN: s.Segment}
}

func rulesOf(rules []fabric.Rule) []Rule {
	all := []Rule{}
	for _, r := range rules {
		all = append(all, Rule{Protocol: r.Protocol, PortFrom: r.PortFrom, PortTo: r.PortTo, Peer: r.Peer})
	}
	return all
}

func hostOf(w fabric.Wiring) *Host {
	host := &Host{Name: w.Host, ID: w.HostID, Epoch: w.Epoch, Ports: []Port{}}
	for _, p := range w.Links {
		port := Port{Name: p.Name, MAC: p.MAC, SwitchID: p.SwitchID, SwitchName: p.SwitchName, SwitchPort: p.SwitchPort, Place: Isolated}
		if a := p.Untagged(); a != nil {
			port.Place, port.Attachment = OnSubnet, &Attachment{
				Subnet: subnetOf(a.Subnet), Address: a.Address, Shared: listOf(a.Shared), Primary: a.Primary,
				Hostname: a.Hostname, Ingress: rulesOf(a.Ingress), Egress: rulesOf(a.Egress),
			}
		} else if p.OnProvisioning {
			port.Place = OnProvisioning
		}
		host.Ports = append(host.Ports, port)
	}
	return host
}

func networkOf(n fabric.Network) Network { return Network{ID: n.ID, CIDR: n.CIDR} }
