package cabling

import (
	"fmt"
	"net"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"
)

// Tap sees and sends whole Ethernet frames on one link, whatever their addresses.
type Tap struct{ conn *packet.Conn }

// Tap opens a tap on a link that is up. It sees frames in both directions,
// except those that it sends itself.
func (r *Rack) Tap(place, link string) (*Tap, error) {
	var t Tap
	err := r.Do(place, func() error {
		port, err := net.InterfaceByName(link)
		if err == nil {
			t.conn, err = packet.Listen(port, packet.Raw, unix.ETH_P_ALL, nil)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("tap %s in %s: %w", link, place, err)
	}
	return &t, nil
}

// Send puts a frame on the wire.
func (t *Tap) Send(frame []byte) error {
	_, err := t.conn.WriteTo(frame, &packet.Addr{HardwareAddr: make(net.HardwareAddr, 6)})
	return err
}

// Next waits for a frame, without limit if the deadline is zero.
func (t *Tap) Next(deadline time.Time) ([]byte, error) {
	if err := t.conn.SetReadDeadline(deadline); err != nil {
		return nil, err
	}
	frame := make([]byte, 2048)
	n, _, err := t.conn.ReadFrom(frame)
	if err != nil {
		return nil, err
	}
	return frame[:n], nil
}

// Close ends the tap, and any wait for a frame.
func (t *Tap) Close() error { return t.conn.Close() }
