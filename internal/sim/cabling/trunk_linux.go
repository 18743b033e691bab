package cabling

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// Frames are passed on behind the header of virtio-net, which says whether their
// checksums are still to be filled in. A tap's own frames never need that.
const (
	offloadHeader = 10
	typeOffset    = offloadHeader + 12
	largestFrame  = offloadHeader + 1<<16 + 32
)

// hostTrunk does the work of Linux's bonding and 8021q, which many kernels for
// containers lack. It carries frames between ports and a tap for each bond or VLAN.
type hostTrunk struct {
	// bond is of one port if the VLANs are on a port, whose untagged frames the kernel handles.
	bond *bond
	// taps are by VLAN, and 0 is the bond itself.
	taps  map[uint16]*os.File
	upper []hostPort
}

// startTrunks makes the plans' bonds and VLANs, which work until ctx ends.
func startTrunks(ctx context.Context, running *sync.WaitGroup, links []hostPort, plans []portPlan) (err error) {
	trunks := map[int]*hostTrunk{}
	for i, plan := range plans {
		v := plan.virtual
		if v == nil || err != nil {
			continue
		}
		base := i
		if v.tag != 0 {
			base = v.lower[0]
		}
		if trunks[base] == nil {
			trunks[base] = &hostTrunk{bond: &bond{lacp: v.lacp, system: [6]byte(links[base].hardwareAddr())}, taps: map[uint16]*os.File{}}
			for _, port := range v.lower {
				err = errors.Join(err, trunks[base].bond.enslave(ctx, links[port], v.tag == 0))
			}
		}
		err = errors.Join(err, trunks[base].addTap(ctx, links[i], v.tag))
	}
	if err != nil {
		return err
	}
	for _, t := range trunks {
		for tag, tap := range t.taps {
			running.Go(func() { t.send(tap, tag) })
		}
		for _, m := range t.bond.members {
			running.Go(func() { t.receive(m) })
		}
		running.Go(func() { t.bond.watch(ctx, t.upper[0].ns, t.announce) })
	}
	return nil
}

func (t *hostTrunk) addTap(ctx context.Context, link hostPort, tag uint16) error {
	request, err := unix.NewIfreq(link.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", link.Name, err)
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR | unix.IFF_TUN_EXCL)
	t.taps[tag], err = openIn(ctx, link.ns, func() (int, error) {
		return unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	}, func(fd int) error {
		return errors.Join(unix.IoctlSetPointerInt(fd, unix.TUNSETIFINDEX, link.link().Attrs().Index), unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	})
	if err != nil {
		return fmt.Errorf("make %s with /dev/net/tun: %w", link.Name, err)
	}
	t.upper = append(t.upper, link)
	return errors.Join(link.ns.Sysctl("net/ipv4/conf/"+link.Name+"/arp_notify", "1"), withLinks(link.ns, func(h *netlink.Handle) error {
		return errors.Join(h.LinkSetHardwareAddr(link.link(), link.hardwareAddr()), h.LinkSetUp(link.link()))
	}))
}

// openIn gives a descriptor of the namespace's as a file, which is closed when ctx ends.
func openIn(ctx context.Context, ns *netns.Namespace, open func() (int, error), prepare func(fd int) error) (*os.File, error) {
	return netns.In(ns, func() (*os.File, error) {
		fd, err := open()
		if err != nil {
			return nil, err
		}
		if err := prepare(fd); err != nil {
			return nil, errors.Join(err, unix.Close(fd))
		}
		file := os.NewFile(uintptr(fd), "link")
		context.AfterFunc(ctx, func() { file.Close() })
		return file, nil
	})
}

// announce tells the switch of a new port: the kernel sends an ARP when a link's address is set.
func (t *hostTrunk) announce(h *netlink.Handle) {
	for _, link := range t.upper {
		_ = h.LinkSetHardwareAddr(link.link(), link.hardwareAddr()) // The tenant may have deleted it.
	}
}

func (t *hostTrunk) send(tap *os.File, tag uint16) {
	buffer := make([]byte, largestFrame)
	for {
		n, err := tap.Read(buffer)
		if err != nil {
			return
		}
		frame := buffer[:n]
		m := t.bond.pick(frame[offloadHeader:])
		if tag != 0 {
			frame = slices.Insert(frame, typeOffset, 0x81, 0, byte(tag>>8), byte(tag))
		}
		if m != nil {
			_, _ = m.socket.Write(frame) // A link may lose frames.
		}
	}
}

func (t *hostTrunk) receive(m *member) {
	conn, err := m.socket.SyscallConn()
	buffer := make([]byte, largestFrame)
	// The socket reports once that its port went down, and goes on when that is up again.
	for err == nil || errors.Is(err, unix.ENETDOWN) {
		var frame []byte
		var tag uint16
		switch frame, tag, err = readTagged(conn, buffer); {
		case err != nil || len(frame) < typeOffset+2:
		case binary.BigEndian.Uint16(frame[typeOffset:]) == unix.ETH_P_SLOW:
			t.bond.hear(m, frame[typeOffset+2:])
		case t.taps[tag] != nil && t.bond.collects(m):
			_, _ = t.taps[tag].Write(frame) // The tenant may have taken it down.
		}
	}
}

// readTagged returns a frame, and the tag that the kernel has taken out of it.
func readTagged(conn syscall.RawConn, buffer []byte) (frame []byte, tag uint16, err error) {
	var about unix.TpacketAuxdata
	control := make([]byte, unix.CmsgSpace(binary.Size(about)))
	var n int
	closed := conn.Read(func(fd uintptr) bool {
		n, _, _, _, err = unix.Recvmsg(int(fd), buffer, control, 0)
		return !errors.Is(err, unix.EAGAIN)
	})
	if closed != nil {
		return nil, 0, closed
	}
	if err == nil {
		_, err = binary.Decode(control[unix.CmsgLen(0):], binary.NativeEndian, &about)
	}
	return buffer[:max(n, 0)], about.Vlan_tci & 0xfff, err
}
