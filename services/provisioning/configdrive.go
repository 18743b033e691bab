package provisioning

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

var errNoAddress = errors.New("an attachment has no address yet")

func (p *provisioner) deployment(ctx context.Context, i *api.Instance) (d backend.Deployment, err error) {
	d = backend.Deployment{Serial: i.Status.Install.Serial, SSHKeys: i.Spec.SSHKeys}
	if i.Spec.Image != nil {
		d.Image = *i.Spec.Image
	}
	userData, networkData, err := p.ownData(ctx, i)
	if d.UserData, d.NetworkData = string(userData), networkData; err == nil && networkData == nil {
		d.NetworkData, err = p.networkData(i)
	}
	return d, err
}

// plannedPort is one attachment, with all that network data says of it.
type plannedPort struct {
	mac     string
	primary bool
	subnet  *api.Subnet
	// address is empty on a subnet with DHCP.
	address string
}

// networkData describes the attachments. Without it an image picks a port by
// the kernel's names, which nobody can foresee.
func (p *provisioner) networkData(i *api.Instance) ([]byte, error) {
	host := p.ownHost(i)
	if host == nil {
		return nil, errHostLost
	}
	var ports []plannedPort
	for n, attachment := range i.Spec.NetworkAttachments {
		at := slices.IndexFunc(host.Status.Interfaces, func(port api.Interface) bool { return port.Name == i.Status.Install.Interfaces[n] })
		if at < 0 {
			return nil, fmt.Errorf("host %s has lost its interface %s", host.Metadata.Name, i.Status.Install.Interfaces[n])
		}
		subnet, ok := eventlog.Get[*api.Subnet](p.Log, i.Metadata.Tenant, attachment.Subnet)
		if !ok {
			return nil, errNoAddress
		}
		port := plannedPort{mac: host.Status.Interfaces[at].MAC, primary: attachment.Primary || len(i.Spec.NetworkAttachments) == 1, subnet: subnet}
		if subnet.Spec.DHCP != nil && !*subnet.Spec.DHCP {
			if n >= len(i.Status.NetworkAttachments) || i.Status.NetworkAttachments[n].ReservedAddress == "" {
				return nil, errNoAddress
			}
			port.address = i.Status.NetworkAttachments[n].ReservedAddress
		}
		ports = append(ports, port)
	}
	return describePorts(ports)
}

// describePorts writes OpenStack's network_data.json.
func describePorts(ports []plannedPort) ([]byte, error) {
	type object = map[string]any
	links, networks, services := []object{}, []object{}, []object{}
	for n, port := range ports {
		link := fmt.Sprintf("port%d", n)
		links = append(links, object{"id": link, "type": "phy", "ethernet_mac_address": port.mac})
		network := object{"id": fmt.Sprintf("network%d", n), "link": link, "network_id": port.subnet.Metadata.UID, "type": "ipv4_dhcp"}
		networks = append(networks, network)
		if port.address == "" {
			continue
		}
		subnet, err := netip.ParsePrefix(port.subnet.Spec.IPv4CIDR)
		if err != nil {
			return nil, err
		}
		network["type"], network["ip_address"], network["netmask"], network["routes"] = "ipv4", port.address, netmask(subnet), []object{}
		if port.primary {
			network["routes"] = []object{{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": subnet.Addr().Next().String()}}
		}
		// Some of cloud-init's renderers find resolvers only on the network, where
		// its versions look under different keys, and others only at the top.
		var resolvers []object
		for _, server := range port.subnet.Spec.DNSServers {
			resolvers = append(resolvers, object{"type": "dns", "address": server})
		}
		if len(resolvers) > 0 {
			network["services"], network["dns_nameservers"] = resolvers, port.subnet.Spec.DNSServers
		}
		services = append(services, resolvers...)
	}
	return json.Marshal(object{"links": links, "networks": networks, "services": services})
}

func netmask(prefix netip.Prefix) string { return net.IP(net.CIDRMask(prefix.Bits(), 32)).String() }
