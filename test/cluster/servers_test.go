package cluster

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/test/site"
)

// server is one nats-server process.
type server struct {
	*site.Process
	name, address, routeAddress string
	configFile, storeDir        string
	// links are the ways by which it reaches, or is reached by, the others.
	links []*link
}

func (s *server) start(t *testing.T) {
	s.Process = site.Spawn(t, site.NATSServer(t), "-c", s.configFile)
}

func planServers(t *testing.T) (servers []*server, urls []string) {
	var ports []int
	for len(servers) < 3 {
		port := testport.Free(t)
		if slices.Contains(ports, port) {
			continue
		}
		ports = append(ports, port)
		dir := t.TempDir()
		servers = append(servers, &server{
			name: fmt.Sprint("nats-", len(servers)), address: fmt.Sprint("127.0.0.1:", port), routeAddress: fmt.Sprint("127.0.0.1:", port+1),
			configFile: filepath.Join(dir, "nats-server.conf"), storeDir: filepath.Join(dir, "store"),
		})
		urls = append(urls, fmt.Sprint("nats://127.0.0.1:", port))
	}
	return servers, urls
}

// configure gives each server the file of `metalbus init`, with a name and a cluster block.
func configure(t *testing.T, servers []*server, keys *account.Keys) {
	// A server also dials what the others advertise, which would get around the links.
	nowhere := refusingAddress(t)
	for _, s := range servers {
		routes := []string{"nats-route://" + s.routeAddress}
		for _, peer := range servers {
			if peer != s {
				l := newLink(t, peer.routeAddress)
				s.links, peer.links, routes = append(s.links, l), append(peer.links, l), append(routes, "nats-route://"+l.address)
			}
		}
		text, err := keys.ServerConfig(account.ServerPlace{Listen: s.address, StoreDir: s.storeDir})
		require.NoError(t, err)
		text += fmt.Sprintf("server_name: %s\ncluster {\n  name: metalbus\n  listen: %q\n  advertise: %q\n  routes: [\"%s\"]\n}\n",
			s.name, s.routeAddress, nowhere, strings.Join(routes, `", "`))
		require.NoError(t, os.WriteFile(s.configFile, []byte(text), 0o600))
	}
}

// refusingAddress holds a port without listening on it.
func refusingAddress(t *testing.T) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { syscall.Close(socket) })
	require.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	require.NoError(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// link passes connections on to a server's route port. While it is cut it holds
// all bytes back and closes nothing, as a dead switch does.
type link struct {
	address string
	cut     sync.RWMutex

	mu   sync.Mutex
	open map[net.Conn]bool
}

func newLink(t *testing.T, target string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	l := &link{address: listener.Addr().String(), open: map[net.Conn]bool{}}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(near, target)
		}
	}()
	return l
}

func (l *link) carry(near net.Conn, target string) {
	defer near.Close()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	l.track(near, far)
	go l.pass(near, far)
	l.pass(far, near)
}

func (l *link) track(conns ...net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range conns {
		l.open[conn] = true
	}
}

func (l *link) pass(to, from net.Conn) {
	defer to.Close()
	_, _ = io.Copy(to, heldBack{from, &l.cut}) // it ends when either side does
}

// drop loses what is held back.
func (l *link) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.open {
		conn.Close()
	}
	clear(l.open)
}

type heldBack struct {
	from io.Reader
	cut  *sync.RWMutex
}

func (h heldBack) Read(p []byte) (int, error) {
	n, err := h.from.Read(p)
	h.cut.RLock()
	defer h.cut.RUnlock()
	return n, err
}
