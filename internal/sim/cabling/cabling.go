// Package cabling is the simulated rack's physical network: a gateway machine,
// hosts, a provisioning network and the world outside, each a network namespace.
package cabling

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"go.uber.org/zap"
)

// The places that are not hosts.
const (
	Gateway      = "gateway"
	Outside      = "outside"
	Provisioning = "provisioning"
	// SwitchPlace exists only with OVS.
	SwitchPlace = "switch"
)

// The rack's addresses. Outside routes everything to the gateway, so any other
// external pool works as well as ExternalCIDR.
const (
	ExternalCIDR               = "198.51.100.0/24"
	OutsideAddress             = "192.0.2.1"
	GatewayAddress             = "192.0.2.2"
	ProvisioningCIDR           = "172.22.0.0/24"
	ProvisioningAddress        = "172.22.0.1"
	GatewayProvisioningAddress = "172.22.0.2"

	ExternalCIDR6               = "2001:db8:100::/40"
	OutsideAddress6             = "2001:db8::1"
	GatewayAddress6             = "2001:db8::2"
	ProvisioningCIDR6           = "2001:db8:22::/64"
	ProvisioningAddress6        = "2001:db8:22::1"
	GatewayProvisioningAddress6 = "2001:db8:22::2"
)

// How hosts' ports name the switch that they are cabled to.
const (
	SwitchName = "rack"
	SwitchID   = "02:6d:62:00:00:00"
)

// The switch's VLANs. Ports start on ParkingVLAN, which leads nowhere.
const (
	ProvisioningVLAN = 10
	ParkingVLAN      = 4094
	FirstTenantVLAN  = 100
	LastTenantVLAN   = 3999
)

// Switch is what hosts are cabled to.
type Switch string

// The values of Switch.
const (
	// Bridges ends each cable in the gateway machine.
	Bridges Switch = ""
	// OVS ends each cable in Open vSwitch, which takes root.
	OVS Switch = "ovs"
)

// Options describe a rack.
type Options struct {
	// Dir holds the namespaces' pins and the sockets.
	Dir    string
	Hosts  []Host
	Switch Switch
	Logger *zap.Logger
}

// Host is a machine in the rack.
type Host struct {
	Name  string
	Ports []Port
}

// Port is a host's network port, and the switch port at its cable's other end.
type Port struct {
	Name       string
	MAC        string
	SwitchPort string
}

func (p Port) hardwareAddr() net.HardwareAddr {
	mac, _ := net.ParseMAC(p.MAC) // Build has checked it.
	return mac
}

// Command is a program to run in a host, or in another place.
type Command struct {
	Place                 string
	Args                  []string
	Stdin, Stdout, Stderr *os.File
}

// Hosts describes host-1 to host-count, with ports eth0… on h1p0….
func Hosts(count, ports int) []Host {
	hosts := make([]Host, count)
	for h := range hosts {
		n := h + 1
		hosts[h].Name = fmt.Sprintf("host-%d", n)
		for p := range ports {
			hosts[h].Ports = append(hosts[h].Ports, Port{
				Name:       fmt.Sprintf("eth%d", p),
				MAC:        net.HardwareAddr{0x52, 0x54, 0, byte(n >> 8), byte(n), byte(p)}.String(),
				SwitchPort: fmt.Sprintf("h%dp%d", n, p),
			})
		}
	}
	return hosts
}

func (o Options) validate() error {
	if o.Dir == "" {
		return errors.New("the rack needs a folder")
	}
	if o.Switch != Bridges && o.Switch != OVS {
		return fmt.Errorf("switch %q is not known: use %q, or none for bridges", o.Switch, OVS)
	}
	places := map[string]bool{Gateway: true, Outside: true, Provisioning: true, SwitchPlace: true}
	cables := map[string]bool{}
	for _, host := range o.Hosts {
		if places[host.Name] {
			return fmt.Errorf("host %q: the name is taken", host.Name)
		}
		places[host.Name] = true
		for _, port := range host.Ports {
			if mac, err := net.ParseMAC(port.MAC); err != nil || len(mac) != 6 {
				return fmt.Errorf("host %s: port %s: %q is not an Ethernet address", host.Name, port.Name, port.MAC)
			}
			if !isLinkName(port.Name) || !isLinkName(port.SwitchPort) {
				return fmt.Errorf("host %s: port %q on switch port %q: a link's name has 1 to 15 characters, and no space, slash, colon or percent sign",
					host.Name, port.Name, port.SwitchPort)
			}
			if cables[port.SwitchPort] {
				return fmt.Errorf("host %s: switch port %s has a cable already", host.Name, port.SwitchPort)
			}
			cables[port.SwitchPort] = true
		}
	}
	return nil
}

func isLinkName(name string) bool {
	return name != "" && len(name) <= 15 && !strings.ContainsAny(name, " \t\n/:%")
}
