package fabrictest

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend/guestnet"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

var linkRules = []rule[*rackWorld]{
	{"SubnetsShareAPortEachWithItsOwnGroups", []need{tags, filters}, subnetsShareAPortEachWithItsOwnGroups},
	{"ABondOutlivesEitherCable/LACP", []need{bonds, tags}, aBondOutlivesEitherCable(api.BondLACP)},
	{"ABondOutlivesEitherCable/ActiveBackup", []need{bonds, tags}, aBondOutlivesEitherCable(api.BondActiveBackup)},
	{"AnAttachmentComesAndGoesAlone/Port", nil, anAttachmentComesAndGoesAlone(func(first, second fabric.Link) []fabric.Link {
		return []fabric.Link{first, secondary(second)}
	})},
	{"AnAttachmentComesAndGoesAlone/Tag", []need{tags}, anAttachmentComesAndGoesAlone(func(first, second fabric.Link) []fabric.Link {
		return []fabric.Link{alsoTagged(first, second)}
	})},
	{"AnAttachmentComesAndGoesAlone/TagOnABond", []need{bonds, tags}, anAttachmentComesAndGoesAlone(func(first, second fabric.Link) []fabric.Link {
		return []fabric.Link{bonded(api.BondLACP, alsoTagged(first, second))}
	})},
}

// networkData is what a host's config drive says. It is nil where DHCP says it all.
func (w *rackWorld) networkData(host string) []byte {
	w.Helper()
	var all []guestnet.Attachment
	needed := false
	for l, a := range w.wirings[host].Attachments() {
		s := a.Subnet
		one := guestnet.Attachment{
			MAC: l.MAC, SubnetID: s.ID, Primary: a.Primary, DHCP: s.DHCP,
			IPv4: guestnet.Addressing{Address: a.Address, Gateway: s.Gateway, Subnet: s.CIDR, Network: s.Network.CIDR},
		}
		if s.CIDR6.IsValid() {
			one.IPv6 = guestnet.Addressing{Address: a.Address6(), Gateway: s.Gateway6(), Subnet: s.CIDR6, Network: s.Network.CIDR6}
		}
		if a.Tagged {
			one.VLAN = s.Segment
		}
		if l.Bonding != "" {
			one.Bond = &api.BondStatus{Mode: l.Bonding}
			for _, port := range l.Ports() {
				one.Bond.MACs = append(one.Bond.MACs, port.MAC)
			}
		}
		all, needed = append(all, one), needed || a.Tagged || l.Bonding != "" || s.CIDR6.IsValid()
	}
	if !needed {
		return nil
	}
	data, err := guestnet.NetworkData(all)
	require.NoError(w, err)
	return data
}

// guestLink names the link that has an attachment's addresses, inside its host.
func guestLink(l fabric.Link, a *fabric.Attachment) string {
	name := l.Name
	if l.Bonding != "" {
		name = "bond0"
	}
	if a.Tagged {
		return fmt.Sprint(name, ".", a.Subnet.Segment)
	}
	return name
}

// ways lead to a subnet's nth host, in each family that the subnet has.
func ways(from, to string, s fabric.Subnet, n byte) []path {
	if s.CIDR6.IsValid() {
		return []path{way(from, to, nth(s.Gateway, n)), way(from, to, nth6(s, n))}
	}
	return []path{way(from, to, nth(s.Gateway, n))}
}

func (w *rackWorld) reachesAll(paths ...[]path) {
	w.Helper()
	for _, some := range paths {
		for _, p := range some {
			w.reaches(p)
		}
	}
}

func subnetsShareAPortEachWithItsOwnGroups(w *rackWorld) {
	front := w.privateTenant()
	back, clients := w.subnet(front.Network, "10.0.1.0/24"), w.subnet(front.Network, "10.0.2.0/24")
	w.boot(h1, alsoTagged(openAt(front, 10), at(back, 10)))
	w.boot(h2, openAt(back, 11))
	w.boot(h3, alsoTagged(isolated, openAt(clients, 10)))

	assert.Equal(w, "10.0.1.10", w.reaches(way(h1, h2, "10.0.1.11")).String())
	w.reachesAll(ways(h1, h2, back, 11), ways(h3, h2, back, 11), ways(h3, h1, front, 10))
	w.only(way(h3, h1, "10.0.0.10"), ways(h3, h1, back, 10)...)
}

func aBondOutlivesEitherCable(mode api.BondMode) func(*rackWorld) {
	return func(w *rackWorld) {
		front := w.privateTenant()
		back, clients := w.subnet(front.Network, "10.0.1.0/24"), w.subnet(front.Network, "10.0.2.0/24")
		w.boot(h1, bonded(mode, alsoTagged(openAt(front, 10), openAt(back, 10))))
		w.boot(h2, openAt(clients, 10))
		w.boot(h3, openAt(back, 11))
		var flows []*flow
		for _, p := range append(ways(h2, h1, front, 10), ways(h3, h1, back, 10)...) {
			flows = append(flows, w.open(p.port(7001)))
		}
		for _, port := range w.hosts[h1].Ports {
			require.NoError(w, w.rack.SetCable(h1, port.Name, false))
			for _, f := range flows {
				f.carries()
			}
			require.NoError(w, w.rack.SetCable(h1, port.Name, true))
		}

		// Firmware and the ramdisk know no bond.
		w.powerOff(h1)
		w.bootFree(h1)
		w.addAddress(h1, "eth1", "10.0.0.10/24")
		w.only(way(h1, cabling.Provisioning, cabling.ProvisioningAddress), way(h2, h1, "10.0.0.10"))
	}
}

func anAttachmentComesAndGoesAlone(together func(first, second fabric.Link) []fabric.Link) func(*rackWorld) {
	return func(w *rackWorld) {
		front := w.privateTenant()
		back, clients := w.subnet(front.Network, "10.0.1.0/24"), w.subnet(front.Network, "10.0.2.0/24")
		both := together(openAt(front, 10), openAt(back, 10))
		w.boot(h1, both...)
		w.boot(h2, openAt(clients, 10))
		w.boot(h3, openAt(back, 11))
		kept, changing := ways(h2, h1, front, 10), append(ways(h3, h1, back, 10), ways(h1, h3, back, 11)...)
		open := w.open(kept[len(kept)-1].port(7001))
		w.reachesAll(changing)

		w.withoutLoss(kept[0], func() {
			w.edit(h1, bonded(both[0].Bonding, openAt(front, 10)))
			w.only(kept[0], changing...)
			w.edit(h1, both...)
			w.reachesAll(changing)
		})
		open.carries()
	}
}
