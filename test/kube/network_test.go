//go:build real && linux

package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/netns"
)

// podNetwork gives each pod a network namespace on one bridge, which has a
// namespace of its own and no link to the machine.
type podNetwork struct {
	t      *testing.T
	dir    netns.Dir
	links  *netlink.Handle
	bridge *netlink.Bridge
	// outside are servers on the machine's loopback, which each pod finds on its own.
	outside []string
	places  map[string]*place
}

type place struct {
	*netns.Namespace
	address string
}

func newPodNetwork(t *testing.T, outside ...string) *podNetwork {
	n := &podNetwork{t: t, dir: netns.Dir(t.TempDir()), outside: outside, places: map[string]*place{}}
	_, n.links = n.namespace("node")
	n.bridge = &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "pods", Flags: net.FlagUp}}
	require.NoError(t, n.links.LinkAdd(n.bridge))
	return n
}

func (n *podNetwork) namespace(name string) (*netns.Namespace, *netlink.Handle) {
	ns, err := n.dir.Ensure(name)
	require.NoError(n.t, err)
	links, err := ns.Netlink()
	require.NoError(n.t, err)
	n.t.Cleanup(func() {
		links.Close()
		assert.NoError(n.t, errors.Join(ns.Close(), n.dir.Remove(name)))
	})
	return ns, links
}

// place returns a pod's, which it makes at first.
func (n *podNetwork) place(pod string) *place {
	if n.places[pod] != nil {
		return n.places[pod]
	}
	ns, links := n.namespace(pod)
	number := len(n.places) + 1
	p := &place{Namespace: ns, address: fmt.Sprintf("10.99.0.%d", number)}
	n.places[pod] = p
	require.NoError(n.t, n.links.LinkAdd(&netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{Name: fmt.Sprint("pod", number), Flags: net.FlagUp, MasterIndex: n.bridge.Index},
		PeerName:  "eth0", PeerNamespace: netlink.NsFd(ns.Fd()),
	}))
	loopback, loopbackErr := links.LinkByName("lo")
	cable, cableErr := links.LinkByName("eth0")
	address, addressErr := netlink.ParseAddr(p.address + "/24")
	require.NoError(n.t, errors.Join(loopbackErr, cableErr, addressErr))
	require.NoError(n.t, errors.Join(links.LinkSetUp(loopback), links.LinkSetUp(cable), links.AddrAdd(cable, address)))
	for _, server := range n.outside {
		listener, err := netns.In(ns, func() (net.Listener, error) { return net.Listen("tcp", server) })
		require.NoError(n.t, err)
		relay(n.t, listener, func() (net.Conn, error) { return net.Dial("tcp", server) })
	}
	return p
}

func (p *place) dial(_ context.Context, network, address string) (net.Conn, error) {
	return netns.In(p.Namespace, func() (net.Conn, error) { return net.Dial(network, address) })
}

// portForward does what kubectl's does, and returns the local port.
func (p *place) portForward(t *testing.T, port string) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	relay(t, listener, func() (net.Conn, error) { return p.dial(t.Context(), "tcp", "127.0.0.1:"+port) })
	return listener.Addr().(*net.TCPAddr).Port
}

// relay joins each connection to a new one, until the test ends.
func relay(t *testing.T, listener net.Listener, dial func() (net.Conn, error)) {
	t.Cleanup(func() { listener.Close() })
	pour := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either end may hang up
		to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := dial(); err != nil {
				near.Close()
			} else {
				go pour(near, far)
				go pour(far, near)
			}
		}
	}()
}
