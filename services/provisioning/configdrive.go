package provisioning

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

var errNoAddress = errors.New("an attachment has no address yet")

func (p *provisioner) deployment(ctx context.Context, i *api.Instance) (d backend.Deployment, err error) {
	d = backend.Deployment{Serial: i.Status.Install.Serial, SSHKeys: i.Spec.SSHKeys}
	if i.Spec.Image != nil {
		d.Image, d.RootDevice = *i.Spec.Image, i.Status.Install.RootDevice
	}
	if pool := resource.PoolOf(i); pool != nil {
		d.Pool, d.Index = pool.Name, resource.MemberIndex(i)
	}
	userData, networkData, err := p.ownData(ctx, i)
	if d.UserData, d.NetworkData = string(userData), networkData; err == nil && networkData == nil {
		d.NetworkData, err = p.networkData(i)
	}
	return d, err
}

type object = map[string]any

// networkData describes the attachments as OpenStack's network_data.json. Without
// it an image picks a port by the kernel's names, which nobody can foresee.
func (p *provisioner) networkData(i *api.Instance) ([]byte, error) {
	host := p.ownHost(i)
	if host == nil {
		return nil, errHostLost
	}
	links, networks, services := []object{}, []object{}, []object{}
	for n, attachment := range i.Spec.NetworkAttachments {
		at := slices.IndexFunc(host.Status.Interfaces, func(port api.Interface) bool { return port.Name == i.Status.Install.Interfaces[n] })
		if at < 0 {
			return nil, fmt.Errorf("host %s has lost its interface %s", host.Metadata.Name, i.Status.Install.Interfaces[n])
		}
		subnet, ok := eventlog.Follow[*api.Subnet](p.instances.Reader(i), i.Metadata.Tenant, attachment.Subnet)
		if !ok {
			return nil, errNoAddress
		}
		link := fmt.Sprintf("port%d", n)
		network := object{"id": fmt.Sprintf("network%d", n), "link": link, "network_id": subnet.Metadata.UID, "type": "ipv4_dhcp"}
		links = append(links, object{"id": link, "type": "phy", "ethernet_mac_address": host.Status.Interfaces[at].MAC})
		networks = append(networks, network)
		if subnet.Spec.DHCP == nil || *subnet.Spec.DHCP {
			continue
		}
		if n >= len(i.Status.NetworkAttachments) || i.Status.NetworkAttachments[n].ReservedAddress == "" {
			return nil, errNoAddress
		}
		prefix, err := netip.ParsePrefix(subnet.Spec.IPv4CIDR)
		if err != nil {
			return nil, err
		}
		network["type"], network["ip_address"] = "ipv4", i.Status.NetworkAttachments[n].ReservedAddress
		network["netmask"], network["routes"] = net.IP(net.CIDRMask(prefix.Bits(), 32)).String(), []object{}
		if attachment.Primary || len(i.Spec.NetworkAttachments) == 1 {
			network["routes"] = []object{{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": resource.Gateway(prefix).String()}}
		}
		// Some of cloud-init's renderers find resolvers only on the network, where
		// its versions look under different keys, and others only at the top.
		var resolvers []object
		for _, server := range subnet.Spec.DNSServers {
			resolvers = append(resolvers, object{"type": "dns", "address": server})
		}
		if len(resolvers) > 0 {
			network["services"], network["dns_nameservers"] = resolvers, subnet.Spec.DNSServers
		}
		services = append(services, resolvers...)
	}
	return json.Marshal(object{"links": links, "networks": networks, "services": services})
}
