package provisioning

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend/guestnet"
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

// networkData describes the attachments for the config drive. Without that an image
// picks a port by the kernel's names, which nobody can foresee.
func (p *provisioner) networkData(i *api.Instance) ([]byte, error) {
	settled, err := p.attachmentsOf(i)
	if err != nil {
		return nil, err
	}
	attachments, err := p.guestAttachments(i, settled)
	if err != nil {
		return nil, err
	}
	return guestnet.NetworkData(attachments)
}

// guestAttachments says what a system on the instance's host must set up.
func (p *provisioner) guestAttachments(i *api.Instance, attachments []api.AttachmentStatus) (all []guestnet.Attachment, err error) {
	r, tenant := p.instances.Reader(i), i.Metadata.Tenant
	for _, a := range attachments {
		subnet, ok := eventlog.Follow[*api.Subnet](r, tenant, a.Subnet)
		if !ok {
			return nil, errNoAddress
		}
		network, ok := eventlog.Follow[*api.VirtualNetwork](r, tenant, subnet.Spec.VirtualNetwork)
		guest := guestnet.Attachment{
			MAC: a.MAC, Bond: a.Bond, VLAN: a.VLAN, Primary: a.Primary, SubnetID: subnet.Metadata.UID,
			DHCP: subnet.Spec.DHCP == nil || *subnet.Spec.DHCP, Domain: subnet.Status.Domain,
		}
		if !ok || !guest.DHCP && a.ReservedAddress == "" || subnet.Status.IPv6CIDR != "" && a.IPv6Address == "" {
			return nil, errNoAddress
		}
		if guest.IPv4, err = addressing(a.ReservedAddress, subnet.Spec.IPv4CIDR, network.Spec.IPv4CIDR); err != nil {
			return nil, fmt.Errorf("subnet %s: %w", a.Subnet, err)
		}
		if subnet.Status.IPv6CIDR != "" {
			if guest.IPv6, err = addressing(a.IPv6Address, subnet.Status.IPv6CIDR, network.Status.IPv6CIDR); err != nil {
				return nil, fmt.Errorf("subnet %s: %w", a.Subnet, err)
			}
		}
		// The status follows an edit of the spec only a moment later.
		if guest.Resolvers = subnet.Spec.DNSServers; len(guest.Resolvers) == 0 {
			guest.Resolvers = subnet.Status.DNSServers
		}
		all = append(all, guest)
	}
	return all, nil
}

func addressing(address, subnet, network string) (a guestnet.Addressing, err error) {
	a.Address, _ = netip.ParseAddr(address) // Where the site's server hands out addresses, none is reserved.
	if a.Subnet, err = netip.ParsePrefix(subnet); err != nil {
		return a, err
	}
	a.Gateway = resource.Gateway(a.Subnet)
	a.Network, err = netip.ParsePrefix(network)
	return a, err
}
