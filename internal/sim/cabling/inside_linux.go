package cabling

import (
	"context"
	"fmt"
	"net"
	"os/exec"

	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

func (r *Rack) use(name string, fn func(*place) error) error {
	p := r.places[name]
	if p == nil {
		return fmt.Errorf("the rack has no place %q: name a host, %s, %s or %s", name, Outside, Gateway, Provisioning)
	}
	return p.use(func() error { return fn(p) })
}

// Start starts a command in a place. It and whatever it leaves running end when
// the place loses power. The caller must Wait for it.
func (r *Rack) Start(name string, cmd *exec.Cmd) error {
	return r.use(name, func(p *place) error { return p.start(cmd) })
}

// Do runs fn on a thread that is in a place's network. Sockets that it opens
// stay there, and hear nothing more once the place has lost power.
func (r *Rack) Do(name string, fn func() error) error {
	var ns *netns.Namespace
	err := r.use(name, func(*place) (err error) {
		ns, err = r.placeDir().Open(name)
		return err
	})
	if err != nil {
		return err
	}
	defer ns.Close()
	return ns.Do(fn)
}

// Links gives fn a handle on a place's links, addresses and routes.
func (r *Rack) Links(name string, fn func(*netlink.Handle) error) error {
	return r.use(name, func(p *place) error { return withLinks(p.ns, fn) })
}

// Dial connects from a place to an IP address and port.
func (r *Rack) Dial(ctx context.Context, name, network, address string) (conn net.Conn, err error) {
	err = r.Do(name, func() (err error) {
		// Without a fallback the dialer stays on this thread.
		conn, err = (&net.Dialer{FallbackDelay: -1}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen listens for connections in a place.
func (r *Rack) Listen(name, network, address string) (listener net.Listener, err error) {
	err = r.Do(name, func() (err error) {
		listener, err = net.Listen(network, address)
		return err
	})
	return listener, err
}

// ListenPacket listens for datagrams in a place.
func (r *Rack) ListenPacket(name, network, address string) (conn net.PacketConn, err error) {
	err = r.Do(name, func() (err error) {
		conn, err = net.ListenPacket(network, address)
		return err
	})
	return conn, err
}
