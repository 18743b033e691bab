package fabrictest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim/cabling"
)

const (
	typeIPv4  = 0x0800
	typeARP   = 0x0806
	typeIPv6  = 0x86dd
	typeVLAN  = 0x8100
	typeQinQ  = 0x88a8
	typeOther = 0x88b5 // Set aside for experiments.
)

var (
	everyMAC     = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	everyAddress = netip.MustParseAddr("255.255.255.255")
)

func be16(n int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }

// withChecksum fills in the Internet checksum of an even number of bytes.
func withChecksum(data []byte, offset int) []byte {
	sum := 0
	for word := range slices.Chunk(data, 2) {
		sum += int(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	copy(data[offset:], be16(^sum))
	return data
}

func ping(icmpType byte, token string) []byte {
	// The identifier comes from the token, so that each ping is a new connection.
	return withChecksum(slices.Concat([]byte{icmpType, 0, 0, 0, token[0] ^ token[2]<<4, token[1] ^ token[3]<<4, 0, 1}, []byte(token)), 2)
}

// frame is an Ethernet frame that ends in a token of its own, unless it has a mark.
type frame struct {
	what       string
	data, mark []byte
}

// token is the part that tells the frame from others.
func (f frame) token() []byte {
	if f.mark != nil {
		return f.mark
	}
	return f.data[len(f.data)-tokenLength:]
}

func newFrame(what string, to, from net.HardwareAddr, etherType int, payload ...[]byte) frame {
	return frame{what: what, data: slices.Concat(to, from, be16(etherType), slices.Concat(payload...), []byte(uuid.NewString()))}
}

func udpFrame(what string, toMAC, fromMAC net.HardwareAddr, to, from netip.AddrPort) frame {
	if to.Addr().Is6() {
		return udp6Frame(what, toMAC, fromMAC, to, from)
	}
	ip := slices.Concat([]byte{0x45, 0}, be16(28+tokenLength), []byte{0, 0, 0, 0, 64, 17, 0, 0}, from.Addr().AsSlice(), to.Addr().AsSlice())
	udp := slices.Concat(be16(int(from.Port())), be16(int(to.Port())), be16(8+tokenLength), be16(0))
	return newFrame(what, toMAC, fromMAC, typeIPv4, withChecksum(ip, 10), udp)
}

// arpFrame announces that an address is at a MAC.
func arpFrame(what string, from, claimed net.HardwareAddr, address netip.Addr) frame {
	return newFrame(what, everyMAC, from, typeARP, []byte{0, 1, 8, 0, 6, 4, 0, 2}, claimed, address.AsSlice(), everyMAC, address.AsSlice())
}

// tagged is a new frame like f, with one more VLAN tag outermost.
func (f frame) tagged(tagType, vlan int) frame {
	if bytes.Contains(f.data[12:24], append(be16(typeIPv6), 0x60)) { // Its checksum covers the token, which therefore stays.
		f.what, f.data = "tagged "+f.what, slices.Concat(f.data[:12], be16(tagType), be16(vlan), f.data[12:])
		return f
	}
	return newFrame("tagged "+f.what, f.data[:6], f.data[6:12], tagType, be16(vlan), f.data[12:len(f.data)-tokenLength])
}

// wire is a link whose frames are recorded.
type wire struct {
	w    *rackWorld
	name string
	tap  *cabling.Tap
	mac  net.HardwareAddr

	mu     sync.Mutex
	frames [][]byte
}

func (w *rackWorld) watch(place, link string) *wire {
	w.Helper()
	tap, err := w.rack.Tap(place, link)
	require.NoError(w, err)
	w.Cleanup(func() { tap.Close() })
	watched := &wire{w: w, name: link + " of " + place, tap: tap, mac: w.link(w, place, link).Attrs().HardwareAddr}
	go func() {
		for {
			data, err := tap.Next(time.Time{})
			if err != nil {
				return
			}
			watched.mu.Lock()
			watched.frames = append(watched.frames, data)
			watched.mu.Unlock()
		}
	}()
	return watched
}

func (l *wire) send(frames ...frame) {
	l.w.Helper()
	for _, f := range frames {
		// A veth says so when its other end is down, or drops the frame.
		if err := l.tap.Send(f.data); !errors.Is(err, syscall.ENOBUFS) {
			require.NoError(l.w, err, "send %s on %s", f.what, l.name)
		}
	}
}

// saw tells whether any frame held the bytes.
func (l *wire) saw(part []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.frames, func(data []byte) bool { return bytes.Contains(data, part) })
}

// delivers requires that a frame gets to another wire.
func (l *wire) delivers(f frame, to *wire) {
	l.w.Helper()
	require.Eventually(l.w, func() bool { return to.saw(f.token()) || l.tap.Send(f.data) == nil && to.saw(f.token()) },
		patience, poll, "%s from %s never got to %s", f.what, l.name, to.name)
}

// neverSeen requires that frames which were sent before some control got to none of the wires.
func (w *rackWorld) neverSeen(frames []frame, wires ...*wire) {
	w.Helper()
	<-time.After(window)
	for _, l := range wires {
		for _, f := range frames {
			assert.False(w, l.saw(f.token()), "%s got to %s: %x", f.what, l.name, f.data[:24])
		}
	}
}

// broadcast is a datagram for everyone on the link, to the services' port.
func (l *wire) broadcast(source netip.Addr) frame {
	return udpFrame("a broadcast from "+l.name, everyMAC, l.mac, netip.AddrPortFrom(everyAddress, 80), netip.AddrPortFrom(source, 4000))
}
