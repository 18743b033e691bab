package cabling

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

const (
	// carrierInterval is the config drive's miimon.
	carrierInterval = 100 * time.Millisecond
	// lacpInterval is that of a partner who wants to be told often.
	lacpInterval = time.Second
)

// The bits of an LACP participant's state.
const (
	lacpActive = 1 << iota
	_          // wants to be told often
	lacpAggregates
	lacpInSync
	lacpCollects
	lacpDistributes
)

// lacpParty is one end of a cable, as an LACPDU describes it (IEEE 802.1AX).
type lacpParty struct {
	SystemPriority          uint16
	System                  [6]byte
	Key, PortPriority, Port uint16
	State                   uint8
	_                       [3]byte
}

type lacpPDU struct {
	Subtype, Version               uint8
	ActorType, ActorLength         uint8
	Actor                          lacpParty
	PartnerType, PartnerLength     uint8
	Partner                        lacpParty
	CollectorType, CollectorLength uint8
	_                              [66]byte
}

// bond chooses among ports. With LACP it uses all that the switch has agreed to. Without,
// or while the switch has agreed to none, it uses one until that loses its carrier.
type bond struct {
	lacp    bool
	system  [6]byte
	members []*member

	mu     sync.Mutex
	active *member
}

type member struct {
	hostPort
	socket *os.File
	// The bond's lock guards the rest. partner is the zero value until the switch has spoken.
	carrier bool
	partner lacpParty
}

// enslave adds a port. If it is exclusive, the kernel's own stack ignores the port from now on.
func (b *bond) enslave(ctx context.Context, port hostPort, exclusive bool) error {
	socket, err := openIn(ctx, port.ns, func() (int, error) {
		return unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	}, func(fd int) error {
		var err error
		for _, option := range []int{unix.PACKET_AUXDATA, unix.PACKET_VNET_HDR, unix.PACKET_IGNORE_OUTGOING} {
			err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_PACKET, option, 1))
		}
		everything := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
		return errors.Join(err, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everything, Ifindex: port.link().Attrs().Index}))
	})
	if err != nil {
		return fmt.Errorf("open port %s: %w", port.Name, err)
	}
	b.members = append(b.members, &member{hostPort: port, socket: socket})
	if !exclusive {
		return nil
	}
	_ = port.ns.Sysctl("net/ipv6/conf/"+port.Name+"/disable_ipv6", "1") // The kernel may have no IPv6.
	return errors.Join(port.ns.Sysctl("net/ipv4/conf/"+port.Name+"/rp_filter", "1"), port.ns.Sysctl("net/ipv4/conf/"+port.Name+"/arp_ignore", "8"))
}

// watch follows the carriers until ctx ends, and calls moved when another port becomes the active one.
func (b *bond) watch(ctx context.Context, ns *netns.Namespace, moved func(*netlink.Handle)) {
	_ = withLinks(ns, func(h *netlink.Handle) error { // Without a handle no port has a carrier.
		tick := time.NewTicker(carrierInterval)
		defer tick.Stop()
		for n := 0; ; n++ {
			for _, m := range b.members {
				link, err := h.LinkByIndex(m.link().Attrs().Index)
				b.noteCarrier(m, err == nil && link.Attrs().RawFlags&unix.IFF_LOWER_UP != 0, n%int(lacpInterval/carrierInterval) == 0)
			}
			if b.failOver() {
				moved(h)
			}
			select {
			case <-ctx.Done():
				return nil
			case <-tick.C:
			}
		}
	})
}

func (b *bond) noteCarrier(m *member, carrier, due bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !carrier {
		m.partner = lacpParty{}
	} else if b.lacp && (due || !m.carrier) {
		b.tell(m)
	}
	m.carrier = carrier
}

func (b *bond) failOver() (moved bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.active != nil && b.active.carrier {
		return false
	}
	b.active = nil
	if i := slices.IndexFunc(b.members, func(m *member) bool { return m.carrier }); i >= 0 {
		b.active = b.members[i]
	}
	return b.active != nil
}

// actor is the host's end of a member's cable.
func (b *bond) actor(m *member) lacpParty {
	actor := lacpParty{SystemPriority: 0xffff, System: b.system, Key: 1, PortPriority: 0xff, Port: uint16(m.number + 1), State: lacpActive | lacpAggregates}
	if m.partner != (lacpParty{}) {
		actor.State |= lacpInSync | lacpCollects | lacpDistributes
	}
	return actor
}

func (b *bond) tell(m *member) {
	frame := slices.Concat(make([]byte, offloadHeader), []byte{0x01, 0x80, 0xc2, 0, 0, 2}, m.hardwareAddr(), []byte{0x88, 0x09})
	frame, _ = binary.Append(frame, binary.BigEndian, lacpPDU{ // Its size is fixed.
		Subtype: 1, Version: 1, ActorType: 1, ActorLength: 20, Actor: b.actor(m),
		PartnerType: 2, PartnerLength: 20, Partner: m.partner, CollectorType: 3, CollectorLength: 16,
	})
	_, _ = m.socket.Write(frame) // It is repeated.
}

// hear answers at once when the switch has news, or needs some.
func (b *bond) hear(m *member, payload []byte) {
	var pdu lacpPDU
	if _, err := binary.Decode(payload, binary.BigEndian, &pdu); err != nil || pdu.Subtype != 1 || !b.lacp {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.partner != pdu.Actor || pdu.Partner != b.actor(m) {
		m.partner = pdu.Actor
		b.tell(m)
	}
}

// inUse gives the members that carry frames.
func (b *bond) inUse() (members []*member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.members {
		if m.carrier && m.partner.State&lacpInSync != 0 {
			members = append(members, m)
		}
	}
	if len(members) == 0 && b.active != nil {
		members = append(members, b.active)
	}
	return members
}

func (b *bond) collects(m *member) bool { return slices.Contains(b.inUse(), m) }

// pick keeps a connection on one member, by its addresses and ports. It gives nil if none is up.
func (b *bond) pick(frame []byte) *member {
	members := b.inUse()
	if len(members) == 0 {
		return nil
	}
	from, to := 26, 38
	if binary.BigEndian.Uint16(frame[12:]) == unix.ETH_P_IPV6 {
		from, to = 22, 58
	}
	return members[crc32.ChecksumIEEE(frame[min(from, len(frame)):min(to, len(frame))])%uint32(len(members))]
}
