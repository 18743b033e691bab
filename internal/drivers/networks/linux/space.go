//go:build linux

package linux

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// space is an open network namespace.
type space struct {
	*netlink.Handle
	ns *netns.Namespace
}

func newSpace(ns *netns.Namespace, err error) (*space, error) {
	if err != nil {
		return nil, err
	}
	handle, err := ns.Netlink()
	if err != nil {
		ns.Close()
		return nil, fmt.Errorf("%w (the gateway needs CAP_SYS_ADMIN and CAP_NET_ADMIN)", err)
	}
	return &space{Handle: handle, ns: ns}, nil
}

func (s *space) close() {
	s.Close()
	s.ns.Close()
}

// listed repeats a listing that a change in the namespace has interrupted.
func listed[T any](list func() (T, error)) (found T, err error) {
	for range 20 {
		if found, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return found, err
}

// find returns nil if there is no such link.
func (s *space) find(name string) (netlink.Link, error) {
	link, err := s.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	if err == nil && link.Attrs().Name != name {
		return nil, fmt.Errorf("%s is only an alternative name of link %s, which firewall rules cannot match: use the latter", name, link.Attrs().Name)
	}
	return link, failed("read link "+name, err)
}

// findOwn is find for a link of ours, whose alias is its stamp. A link has none
// just after it was made.
func (s *space) findOwn(name, stamp string) (netlink.Link, error) {
	link, err := s.find(name)
	if link != nil && link.Attrs().Alias != "" && link.Attrs().Alias != stamp {
		return nil, fmt.Errorf("link %s is stamped %q, not %q", name, link.Attrs().Alias, stamp)
	}
	return link, err
}

// removeOwn deletes a link of ours, if it is there.
func (s *space) removeOwn(name, stamp string) error {
	link, err := s.findOwn(name, stamp)
	if link == nil {
		return err
	}
	return failed("delete link "+name, s.LinkDel(link))
}

// linkState is how a link should be.
type linkState struct {
	alias string
	// mac is left as it is if nil.
	mac net.HardwareAddr
	// master is a link's index, or 0 to leave it as it is.
	master int
	noARP  bool
	// isolated ports of a bridge do not reach one another.
	isolated bool
}

// bringUp brings a link up, once all else is right.
func (s *space) bringUp(link netlink.Link, want linkState) error {
	is := *link.Attrs()
	for _, step := range []struct {
		needed bool
		what   string
		do     func() error
	}{
		{is.Alias != want.alias, "stamp", func() error { return s.LinkSetAlias(link, want.alias) }},
		{want.mac != nil && !bytes.Equal(is.HardwareAddr, want.mac), "set the MAC of", func() error { return s.LinkSetHardwareAddr(link, want.mac) }},
		{want.noARP && is.RawFlags&unix.IFF_NOARP == 0, "turn off ARP on", func() error { return s.LinkSetARPOff(link) }},
		{want.master != 0 && is.MasterIndex != want.master, "bridge", func() error { return s.LinkSetMasterByIndex(link, want.master) }},
		{want.isolated, "isolate", func() error { return s.LinkSetIsolated(link, true) }},
		{is.Flags&net.FlagUp == 0, "bring up", func() error { return s.LinkSetUp(link) }},
	} {
		if !step.needed {
			continue
		}
		if err := step.do(); err != nil {
			return fmt.Errorf("%s link %s: %w", step.what, is.Name, err)
		}
	}
	return nil
}

// forget drops the tracked connections that match.
func (s *space) forget(f *family, match func(*netlink.ConntrackFlow) bool) error {
	_, err := listed(func() (uint, error) {
		return s.ConntrackDeleteFilters(netlink.ConntrackTable, netlink.InetFamily(f.number), flowFilter(match))
	})
	return failed("drop tracked connections", err)
}

type flowFilter func(*netlink.ConntrackFlow) bool

func (f flowFilter) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool { return f(flow) }

// forgetAll drops the connections that have an address at either end, before or
// after translation.
func (s *space) forgetAll(address netip.Addr) error {
	ip := net.IP(address.AsSlice())
	return s.forget(familyOf(address), func(f *netlink.ConntrackFlow) bool {
		return ip.Equal(f.Forward.SrcIP) || ip.Equal(f.Forward.DstIP) || ip.Equal(f.Reverse.SrcIP) || ip.Equal(f.Reverse.DstIP)
	})
}

// failed says what an error is about, if there is one.
func failed(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// unless passes over an error that means "that is so already".
func unless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
