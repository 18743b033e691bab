//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// ironicConnections is the driver's default.
const ironicConnections = 32

// ironicMeter is a proxy that counts the calls to an Ironic, and notes when Ironic is at work.
type ironicMeter struct {
	url   string
	calls atomic.Int64

	mu    sync.Mutex
	since time.Time
	sweep time.Duration
	work  []span
	// ordered is when each node was given a transition that has not been seen to end.
	ordered map[string]time.Time
}

type span struct{ from, to time.Time }

type ironicNode struct {
	UUID        string `json:"uuid"`
	State       string `json:"provision_state"`
	TargetPower string `json:"target_power_state"`
	Reservation string `json:"reservation"`
}

func (n ironicNode) busy() bool {
	return n.Reservation != "" || n.TargetPower != "" || strings.HasSuffix(n.State, "ing") || strings.Contains(n.State, "wait")
}

// recording keeps a copy of an answer.
type recording struct {
	http.ResponseWriter
	copy io.Writer
}

func (r recording) Write(data []byte) (int, error) {
	return io.MultiWriter(r.ResponseWriter, r.copy).Write(data)
}

func newIronicMeter(b *testing.B, address string) *ironicMeter {
	target, err := url.Parse(address)
	require.NoError(b, err)
	m, proxy := &ironicMeter{ordered: map[string]time.Time{}}, httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: ironicConnections}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.calls.Add(1)
		start, answer := time.Now(), &bytes.Buffer{}
		proxy.ServeHTTP(recording{w, answer}, r)
		m.note(r, span{start, time.Now()}, answer.Bytes())
	}))
	b.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// note counts as Ironic's the time of a call, and that of a transition up to the
// last look that found it under way. The pause before the look that finds it
// over is Metalbus's, and no instance waits for a sweep of the fleet.
func (m *ironicMeter) note(r *http.Request, call span, answer []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	path := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	if fields := r.URL.Query().Get("fields"); len(path) == 2 && strings.Contains(fields, "extra") {
		if strings.Contains(fields, "health") {
			m.sweep = max(m.sweep, call.to.Sub(call.from))
		}
		return
	}
	m.work = append(m.work, call)
	if r.Method == http.MethodPut && slices.Contains(path, "states") {
		m.ordered[path[2]] = call.to
	}
	var seen struct {
		ironicNode
		Nodes []ironicNode `json:"nodes"`
	}
	_ = json.Unmarshal(answer, &seen) // not every answer is a node or a list of them
	for _, n := range append(seen.Nodes, seen.ironicNode) {
		switch from, ok := m.ordered[n.UUID]; {
		case !ok || call.from.Before(from):
		case n.busy():
			m.work = append(m.work, span{from, call.from})
		default:
			delete(m.ordered, n.UUID)
		}
	}
}

func (m *ironicMeter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls.Store(0)
	m.since, m.sweep, m.work = time.Now(), 0, nil
}

// ironicsTime is how long Ironic has had any work since the reset.
func (m *ironicMeter) ironicsTime() (sum time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	slices.SortFunc(m.work, func(a, b span) int { return a.from.Compare(b.from) })
	counted := m.since
	for _, s := range m.work {
		if s.to.After(counted) {
			sum += min(s.to.Sub(s.from), s.to.Sub(counted))
			counted = s.to
		}
	}
	return sum
}

// longestSweep gives the longest page of a health sweep since the reset.
func (m *ironicMeter) longestSweep() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sweep
}
