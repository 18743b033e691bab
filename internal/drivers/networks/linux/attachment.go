//go:build linux

package linux

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// attachment is a link's place in a network. If any of it changes, it is another
// attachment, which inherits no connection.
type attachment struct {
	network, subnet string
	// host is the digest of the host's ID. places has one of where each cable ends, with commas between.
	host, places string
	// link is where its frames enter the subnet's bridge.
	link    string
	mac     [6]byte
	address netip.Addr
	// tag is the VLAN tag on the host's frames, or 0. The switch has taken it off.
	tag int
}

func (d *Driver) attachmentOf(w fabric.Wiring, l fabric.Link, want *fabric.Attachment) attachment {
	mac, _ := net.ParseMAC(l.MAC) // checked with the wiring
	a := attachment{
		network: want.Subnet.Network.ID, subnet: want.Subnet.ID,
		host: digest(w.HostID), places: strings.Join(d.settings.places(l), ","),
		link: l.SwitchPort, mac: [6]byte(mac), address: want.Address,
	}
	if d.settings.Switching != nil {
		_, a.link = trunkNames(a.subnet)
	}
	if want.Tagged {
		a.tag = want.Subnet.Segment
	}
	return a
}

func (a attachment) hardwareAddr() net.HardwareAddr { return a.mac[:] }

// key is the link and the MAC, padded as the kernel joins them.
func (a attachment) key() []byte { return append(append(nft.Name(a.link), a.mac[:]...), 0, 0) }

// chain names one of the attachment's chains. Those of one link differ in their tags.
func (a attachment) chain(job string) string {
	if a.tag == 0 {
		return fmt.Sprintf("%s-%x", job, a.mac)
	}
	return fmt.Sprintf("%s-%x-%d", job, a.mac, a.tag)
}

// stamp is the comment on the key.
func (a attachment) stamp() string {
	fields := []string{a.subnet, a.address.String(), a.host, a.places}
	if a.tag != 0 {
		fields = append(fields, strconv.Itoa(a.tag))
	}
	return strings.Join(fields, " ")
}

func parseAttachment(networkID string, e nft.Element) (attachment, bool) {
	fields := append(strings.Fields(e.Comment), "0")
	if len(fields) < 5 || len(e.Key) < unix.IFNAMSIZ+6 {
		return attachment{}, false
	}
	address, err := netip.ParseAddr(fields[1])
	tag, tagErr := strconv.Atoi(fields[4])
	return attachment{
		network: networkID, subnet: fields[0], address: address, host: fields[2], places: fields[3], tag: tag,
		link: unix.ByteSliceToString(e.Key[:unix.IFNAMSIZ]), mac: [6]byte(e.Key[unix.IFNAMSIZ:]),
	}, err == nil && tagErr == nil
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

// rival finds another attachment that has a's address, key or chains.
func (n *network) rival(a attachment) (attachment, bool) {
	if other, ok := n.byAddress[a.address]; ok && other != a {
		return other, true
	}
	for _, other := range n.byMAC[a.mac] {
		if other != a && (other.subnet == a.subnet || other.tag == a.tag) {
			return other, true
		}
	}
	return attachment{}, false
}

// attach puts an attachment's filter, leases and name in force.
func (d *Driver) attach(a attachment, w fabric.Wiring, want *fabric.Attachment) error {
	n, bridge, err := d.bridgeOf(want.Subnet)
	if err != nil {
		return err
	}
	if other, ok := n.rival(a); ok {
		return fmt.Errorf("another port, with MAC %s and address %s, is still attached to subnet %s: detach it first",
			other.hardwareAddr(), other.address, other.subnet)
	}
	d.addAttachment(a)
	was, is := n.directory.at(a.address), profileOf(*want)
	if was.address6.IsValid() && was.address6 != is.address6 {
		if err := n.vacate(a, was.address6); err != nil {
			return err
		}
	}
	if err := nft.Replace(n.ns, portRules(a, was, fabric.Attachment{}), portRules(a, is, *want)); err != nil {
		return err
	}
	n.directory.put(is)
	// With the MAC on record, no answer to ARP or neighbour discovery can divert the address.
	for _, address := range is.addresses() {
		if err := n.NeighSet(a.neighbour(bridge, address)); err != nil {
			return failed("record the port's MAC", err)
		}
	}
	n.reserve(a, w, want)
	return nil
}

// holds reports whether the attachment has been made.
func (x index) holds(a attachment) bool { return slices.Contains(x.hosts[a.host], a) }

func (a attachment) neighbour(bridge netlink.Link, address netip.Addr) *netlink.Neigh {
	return &netlink.Neigh{
		LinkIndex: bridge.Attrs().Index, Family: familyOf(address).number, State: netlink.NUD_PERMANENT,
		IP: address.AsSlice(), HardwareAddr: a.hardwareAddr(),
	}
}

// vacate leaves nothing for an address's next holder to inherit.
func (n *network) vacate(a attachment, address netip.Addr) error {
	bridge, err := n.find(bridgeName(a.subnet))
	if bridge != nil {
		err = failed("forget the port's MAC", unless(n.NeighDel(a.neighbour(bridge, address)), unix.ENOENT))
	}
	return errors.Join(err, n.forgetAll(address))
}

// detach undoes attach. The stamp goes last, so that after a crash it is done again.
func (d *Driver) detach(a attachment) error {
	n := d.networks[a.network]
	n.unreserve(a)
	p := n.directory.at(a.address)
	for _, address := range p.addresses() {
		if err := n.vacate(a, address); err != nil {
			return err
		}
	}
	if err := nft.Remove(n.ns, portRules(a, p, fabric.Attachment{})...); err != nil {
		return err
	}
	d.dropAttachment(a)
	return nil
}
