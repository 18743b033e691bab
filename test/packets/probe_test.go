//go:build real && linux

package packets

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/test/site"
)

const (
	outside = cabling.Outside
	poll    = 20 * time.Millisecond
	// longestTest bounds the traffic that runs beside a test.
	longestTest = 4 * site.Patience
	// window is how long a forbidden connection is waited for, after a later one
	// was made. On a slow machine a leak may be missed; none is ever imagined.
	window = 200 * time.Millisecond
)

// path is a TCP connection from one place to a service in another.
type path struct {
	from, to, address string
	port              int
}

func way(from, to, address string) path { return path{from: from, to: to, address: address, port: 80} }

func (p path) at(port int) path {
	p.port = port
	return p
}

// serve tells each caller who has answered, and what source it saw. It lasts
// until the place loses power, and is proven to answer.
func (r *rack) serve(place string, port int) {
	r.t.Helper()
	listener, err := r.cables.Listen(place, "tcp", fmt.Sprint(":", port))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			fmt.Fprintln(conn, place, conn.RemoteAddr().(*net.TCPAddr).IP)
			conn.Close()
		}
	}()
	r.reaches(way(place, place, "127.0.0.1").at(port))
}

func (r *rack) dial(ctx context.Context, p path) (net.Conn, error) {
	return r.cables.Dial(ctx, p.from, "tcp", net.JoinHostPort(p.address, strconv.Itoa(p.port)))
}

// reaches waits until the right place answers, and returns the source that it saw.
func (r *rack) reaches(p path) (source string) {
	r.t.Helper()
	var answerer string
	limit := window
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		limit += window
		ctx, cancel := context.WithTimeout(r.t.Context(), limit)
		defer cancel()
		conn, err := r.dial(ctx, p)
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(limit)))
		answer, err := io.ReadAll(conn)
		require.NoError(t, err)
		_, err = fmt.Sscan(string(answer), &answerer, &source)
		require.NoError(t, err)
	}, site.Patience, poll, "%+v", p)
	require.Equal(r.t, p.to, answerer, "%+v", p)
	return source
}

// only requires that control connects, and that no other path does meanwhile.
func (r *rack) only(control path, forbidden ...path) {
	r.t.Helper()
	r.dropCachedFlows()
	r.reaches(control)
	ctx, cancel := context.WithCancel(r.t.Context())
	var dialing sync.WaitGroup
	defer dialing.Wait()
	defer cancel()
	for _, p := range forbidden {
		dialing.Go(func() {
			if conn, err := r.dial(ctx, p); !assert.Error(r.t, err, "%+v has connected", p) {
				conn.Close()
			}
		})
	}
	r.reaches(control)
	<-time.After(window)
}

// repeat calls step at each poll, until it fails or stop is called.
func (r *rack) repeat(step func() error) (stop func()) {
	ctx, cancel := context.WithTimeout(r.t.Context(), longestTest)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil && assert.NoError(r.t, step()) {
			<-time.After(poll)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// toProvisioning makes a host look for the provisioning network on one port.
func (r *rack) toProvisioning(host, port string) path {
	r.t.Helper()
	r.run(host, "sh", "-ec", `busybox ip addr add 172.22.0.5${0#eth}/32 dev $0; busybox ip route replace $1 dev $0 src 172.22.0.5${0#eth}`, port, cabling.ProvisioningAddress)
	return way(host, cabling.Provisioning, cabling.ProvisioningAddress)
}

// offProvisioning requires that none of a host's ports leads there.
func (r *rack) offProvisioning(host string, control path) {
	r.t.Helper()
	for _, port := range ports {
		r.only(control, r.toProvisioning(host, port))
	}
}

var ports = []string{"eth0", "eth1", "eth2"}
