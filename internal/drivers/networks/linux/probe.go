//go:build linux

package linux

import (
	"bytes"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// A probe looks for the answer this often, and with these pauses.
const (
	probeLooks = 10
	probePause = 25 * time.Millisecond
)

// Probe implements fabric.Prober. It has the kernel ask by ARP, which passes
// every security group and every firewall on the host, and needs no raw socket.
func (d *Driver) Probe(ctx context.Context, s fabric.Subnet, address netip.Addr) (heard bool, err error) {
	// withEntry does nothing unless a port is attached at the address.
	withEntry := func(work func(*network, *netlink.Neigh) error) error {
		return d.locked(func() error {
			if n := d.networks[s.Network.ID]; n == nil || n.byAddress[address].subnet != s.ID {
				return nil
			}
			n, bridge, err := d.bridgeOf(s)
			if err != nil {
				return err
			}
			return work(n, n.byAddress[address].neighbour(bridge, address))
		})
	}
	err = d.call(ctx, "probe "+address.String(), func() error {
		err := withEntry(func(n *network, entry *netlink.Neigh) error {
			entry.State = netlink.NUD_PROBE
			return n.NeighSet(entry)
		})
		for look := 0; look < probeLooks && !heard && err == nil; look++ {
			time.Sleep(probePause)
			err = withEntry(func(n *network, entry *netlink.Neigh) error {
				all, err := listed(func() ([]netlink.Neigh, error) { return n.NeighList(entry.LinkIndex, entry.Family) })
				heard = slices.ContainsFunc(all, func(is netlink.Neigh) bool {
					return is.State == netlink.NUD_REACHABLE && is.IP.Equal(entry.IP) && bytes.Equal(is.HardwareAddr, entry.HardwareAddr)
				})
				return err
			})
		}
		return errors.Join(err, withEntry((*network).NeighSet))
	})
	return heard && err == nil, err
}
