package resource

import (
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
)

// ShownLink gives the link that an attachment's status names.
func ShownLink(a api.AttachmentStatus) Link {
	if a.Bond != nil {
		return Link{Name: a.Interface, Ports: a.Bond.Interfaces, Mode: a.Bond.Mode}
	}
	return Link{Name: a.Interface, Ports: []string{a.Interface}}
}

// ShowLink puts a link into an attachment's status, with the MAC addresses that ports have for it.
func ShowLink(a *api.AttachmentStatus, link Link, ports []api.Interface) {
	var macs []string
	for _, name := range link.Ports {
		port, _ := PortNamed(ports, name)
		macs = append(macs, port.MAC)
	}
	a.Interface, a.MAC, a.Bond = link.Name, macs[0], nil
	if len(link.Ports) > 1 {
		a.Bond = &api.BondStatus{Mode: link.Mode, Interfaces: link.Ports, MACs: macs}
	}
}

// Equal reports whether two links have the same ports, and use them alike.
func (l Link) Equal(other Link) bool {
	return slices.Equal(l.Ports, other.Ports) && l.Mode == other.Mode
}

// ShowsSpec reports whether the instance's status has the attachments of its spec, on
// those links. It does not look at their security groups.
func ShowsSpec(i *api.Instance, links []Link) bool {
	if len(links) != len(i.Spec.NetworkAttachments) || len(links) != len(i.Status.NetworkAttachments) {
		return false
	}
	for n, a := range i.Spec.NetworkAttachments {
		shown := i.Status.NetworkAttachments[n]
		if shown.Subnet != a.Subnet || !ShownLink(shown).Equal(links[n]) || (shown.VLAN != 0) != a.Tagged ||
			shown.Primary != (n == PrimaryOf(i.Spec.NetworkAttachments)) ||
			a.Address != "" && shown.ReservedAddress != "" && a.Address != shown.ReservedAddress {
			return false
		}
	}
	return true
}

// AddedLater reports whether the config drive of the installed system lacks the attachment.
func AddedLater(i *api.Instance, a api.AttachmentStatus) bool {
	return a.AddedToInstall != 0 && i.Status.Install != nil && a.AddedToInstall == i.Status.Install.Serial
}

// AwaitsAddress reports whether the instance is unready until the attachment has taken
// its address. It does not wait for one that somebody has yet to set in the guest, unless
// that is the primary one.
func AwaitsAddress(i *api.Instance, a api.AttachmentStatus) bool {
	return a.Address == "" && (a.Primary || !AddedLater(i, a))
}
