//go:build linux

package linux

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/dhcp"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// attachment is a port's place in a network: all that it takes to find and
// remove its filter. If any of it changes, it is another attachment.
type attachment struct {
	network, subnet string
	// host and place are digests, of the host's ID and of where the cable ends.
	host, place string
	// link is where its frames enter the subnet's bridge.
	link    string
	mac     [6]byte
	address netip.Addr
}

func (d *Driver) attachmentOf(w fabric.Wiring, p fabric.Link) attachment {
	mac, _ := net.ParseMAC(p.MAC) // checked with the wiring
	subnet := p.Untagged().Subnet
	return attachment{
		network: subnet.Network.ID, subnet: subnet.ID,
		host: digest(w.HostID), place: d.settings.place(p),
		link: d.panel.entry(p), mac: [6]byte(mac), address: p.Untagged().Address,
	}
}

func (a attachment) hardwareAddr() net.HardwareAddr { return a.mac[:] }

// key is the link and the MAC, padded as the kernel joins them.
func (a attachment) key() []byte { return append(append(nft.Name(a.link), a.mac[:]...), 0, 0) }

// stamp is the comment on the key.
func (a attachment) stamp() string {
	return strings.Join([]string{a.subnet, a.address.String(), a.host, a.place}, " ")
}

func parseAttachment(networkID string, e nft.Element) (attachment, bool) {
	fields := strings.Fields(e.Comment)
	if len(fields) != 4 || len(e.Key) < unix.IFNAMSIZ+6 {
		return attachment{}, false
	}
	address, err := netip.ParseAddr(fields[1])
	return attachment{
		network: networkID, subnet: fields[0], address: address, host: fields[2], place: fields[3],
		link: unix.ByteSliceToString(e.Key[:unix.IFNAMSIZ]), mac: [6]byte(e.Key[unix.IFNAMSIZ:]),
	}, err == nil
}

// bridgeOf finds a subnet that was built a moment ago.
func (d *Driver) bridgeOf(s fabric.Subnet) (*network, netlink.Link, error) {
	n := d.networks[s.Network.ID]
	if n == nil {
		return nil, nil, errors.New("the network was removed meanwhile")
	}
	bridge, err := n.LinkByName(bridgeName(s.ID))
	return n, bridge, failed("read the subnet's bridge", err)
}

// attach puts the filter and the lease of port i in force.
func (d *Driver) attach(w fabric.Wiring, i int) error {
	a, want := d.attachmentOf(w, w.Links[i]), w.Links[i].Untagged()
	n, bridge, err := d.bridgeOf(want.Subnet)
	if err != nil {
		return err
	}
	for _, other := range []attachment{n.byAddress[a.address], n.byMAC[a.mac]} {
		if other != (attachment{}) && other != a {
			return fmt.Errorf("another port, with MAC %s and address %s, is still attached to subnet %s: detach it first",
				other.hardwareAddr(), other.address, other.subnet)
		}
	}
	d.addAttachment(a)
	if err := nft.Ensure(n.ns, portRules(a, *want)...); err != nil {
		return err
	}
	// With the MAC on record, no ARP answer can divert the address.
	if err := n.NeighSet(a.neighbour(bridge)); err != nil {
		return failed("record the port's MAC", err)
	}
	n.reserve(a, w, i)
	return nil
}

func (n *network) reserve(a attachment, w fabric.Wiring, i int) {
	if running := n.servers[a.subnet]; running != nil {
		running.Reserve(a.hardwareAddr(), dhcp.Reservation{
			Address: a.address, Hostname: w.Links[i].Untagged().Hostname, Route: routeFor(w.Links, i), Handover: w.Handover,
		})
	}
}

func (a attachment) neighbour(bridge netlink.Link) *netlink.Neigh {
	return &netlink.Neigh{
		LinkIndex: bridge.Attrs().Index, Family: netlink.FAMILY_V4, State: netlink.NUD_PERMANENT,
		IP: a.address.AsSlice(), HardwareAddr: a.hardwareAddr(),
	}
}

// detach undoes attach. The stamp goes last, so that after a crash it is done again.
func (d *Driver) detach(a attachment) error {
	n := d.networks[a.network]
	if running := n.servers[a.subnet]; running != nil {
		running.Forget(a.hardwareAddr())
	}
	bridge, err := n.find(bridgeName(a.subnet))
	if bridge != nil {
		err = failed("forget the port's MAC", unless(n.NeighDel(a.neighbour(bridge)), unix.ENOENT))
	}
	// The address's next holder must not inherit its connections.
	if err := errors.Join(err, n.forget(involving(a.address))); err != nil {
		return err
	}
	if err := nft.Remove(n.ns, portRules(a, fabric.Attachment{})...); err != nil {
		return err
	}
	d.dropAttachment(a)
	return nil
}
