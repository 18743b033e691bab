//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// loopbackIndex is the same in every namespace.
const loopbackIndex = 1

// EnsureNetwork implements fabric.Networks.
func (d *Driver) EnsureNetwork(ctx context.Context, want fabric.Network) error {
	return d.call(ctx, "build network "+want.ID, func() error {
		if err := checkNetwork(want); err != nil {
			return err
		}
		return d.locked(func() error {
			n, err := d.ensureNetwork(want)
			if err != nil || !want.Routed {
				return err
			}
			// Only here, so that trouble with the uplink keeps no host off its subnet.
			return d.routeRange(n, want)
		})
	})
}

func (d *Driver) ensureNetwork(want fabric.Network) (*network, error) {
	n := d.networks[want.ID]
	if n == nil {
		s, err := newSpace(d.dir.Ensure(ownNamespaces + want.ID))
		if err != nil {
			return nil, err
		}
		n = d.addNetwork(want.ID, s)
	} else if err := d.keepPinned(n); err != nil {
		return nil, err
	}
	// The kernel refuses the default route in a namespace that has had no address yet.
	if err := n.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}); err != nil {
		return nil, failed("bring up the loopback link", err)
	}
	// The rules come first: they load connection tracking, whose setting follows.
	if err := nft.Ensure(n.ns, networkRules(want)...); err != nil {
		return nil, err
	}
	if err := n.ns.Do(tuneNetwork); err != nil || !want.CIDR6.IsValid() {
		return n, err
	}
	return n, failed("turn IPv6 on", n.ns.Do(tuneNetwork6))
}

// keepPinned mends a lost pin. Our handle has kept the namespace alive.
func (d *Driver) keepPinned(n *network) error {
	path := d.dir.Path(ownNamespaces + n.id)
	pinned, err := netns.OpenPath(path)
	if err == nil {
		return pinned.Close()
	}
	if !errors.Is(err, netns.ErrNotFound) {
		return err
	}
	if err = os.WriteFile(path, nil, 0o600); err == nil {
		err = unix.Mount(fmt.Sprintf("/proc/self/fd/%d", n.ns.Fd()), path, "", unix.MS_BIND, "")
	}
	return failed("pin the namespace again at "+path, err)
}

// tuneNetwork runs inside a network's namespace.
func tuneNetwork() error {
	err := sysctl("bridge/bridge-nf-call-iptables", "1")
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("security groups need the kernel module br_netfilter: run `modprobe br_netfilter`")
	}
	return errors.Join(err,
		// Otherwise a connection that was cut could be picked up again from its other end.
		sysctl("netfilter/nf_conntrack_tcp_loose", "0"),
		sysctl("ipv4/ip_forward", "1"),
		setIPv6("default", false),
	)
}

func tuneNetwork6() error {
	return errors.Join(
		sysctl("bridge/bridge-nf-call-ip6tables", "1"),
		sysctl("ipv6/conf/all/forwarding", "1"),
	)
}

// setIPv6 turns IPv6 on or off for a link of the thread's namespace. Our addresses
// are handed out to nobody, so a host that claims one must not make us give it up.
func setIPv6(link string, on bool) error {
	conf := "ipv6/conf/" + link
	if !on {
		return unless(sysctl(conf+"/disable_ipv6", "1"), fs.ErrNotExist) // as on a kernel without IPv6
	}
	return errors.Join(sysctl(conf+"/accept_dad", "0"), sysctl(conf+"/accept_ra", "0"), sysctl(conf+"/disable_ipv6", "0"))
}

// sysctl sets a value under net/ in the thread's namespace.
func sysctl(key, value string) error {
	return os.WriteFile(netns.SysctlPath("net/"+key), []byte(value), 0)
}

// RemoveNetwork implements fabric.Networks.
func (d *Driver) RemoveNetwork(ctx context.Context, id string) error {
	return d.call(ctx, "remove network "+id, func() error {
		if err := checkID(id); err != nil {
			return err
		}
		return d.locked(func() error { return d.removeNetwork(id) })
	})
}

func (d *Driver) removeNetwork(id string) error {
	n := d.networks[id]
	if n != nil {
		found, err := readContents(id, n.space)
		if err != nil {
			return err
		}
		var left []string
		for _, stamped := range found.stamps(d.dir)[1:] {
			left = append(left, stamped.Kind+" "+stamped.ID)
		}
		if len(left) > 0 {
			return fmt.Errorf("%s still holds %s", d.dir.Path(ownNamespaces+id), strings.Join(left, ", "))
		}
		// What the index still holds has vanished from the kernel.
		for _, list := range n.byTarget {
			for _, t := range list {
				d.dropTranslation(t)
			}
		}
		for _, a := range n.byAddress {
			d.dropAttachment(a)
		}
	}
	if err := d.removeOutward(transitName(id), networkAlias+id); err != nil {
		return err
	}
	if err := d.dir.Remove(ownNamespaces + id); err != nil {
		return err
	}
	if n != nil {
		n.close()
		delete(d.networks, id)
	}
	return nil
}
