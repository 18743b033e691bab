package backendtest

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// lives take a free host through every method, and leave it free.
var lives = map[string]func(t *trial){
	"Imaged": func(t *trial) {
		t.ok(t.claim())
		t.ok(t.deploy(1))
		t.counts(1, 0)
		t.ok(t.power(api.PowerOn))
		t.ok(t.checkImage(2))
		t.ok(t.shutdown())
		t.ok(t.deploy(2))
		t.counts(2, 0)
		t.ok(t.setAside())
		t.ok(t.wipe(1))
		t.counts(2, 1)
		t.ok(t.release())
	},
	"NeverImaged": func(t *trial) {
		t.ok(t.claim())
		t.ok(t.power(api.PowerOn))
		t.ok(t.power(api.PowerOff))
		t.ok(t.wipe(1))
		t.counts(0, t.bare(1))
		t.ok(t.release())
	},
}

// crashEverywhere lives a life with every method cut off after its first call,
// then one with every method cut off after its second, and so on. The call's
// answer is lost, and a new driver repeats the method. To the back end, a crash
// after one call is also the crash before the next.
func crashEverywhere(t *testing.T, newBed func(*testing.T) Bed, life func(*trial)) {
	for at, crashed := 1, true; crashed; at++ {
		crashed = false
		t.Logf("crashing at call %d", at)
		tr := newTrial(t, newBed(t), Plain)
		before := tr.host.Record()
		tr.run = func(method func(backend.Driver) (bool, error)) error {
			c := &cut{left: at}
			doomed := tr.driverThrough(c.serve)
			err := Finish(t, func() (bool, error) { return method(doomed) })
			if !c.happened() {
				return err
			}
			crashed = true
			successor := tr.bed.Driver(t, tr.bed.URL(), tr.host)
			return Finish(t, func() (bool, error) { return method(successor) })
		}
		life(tr)
		require.Equal(t, before, tr.host.Record())
		require.True(t, crashed || at > 2, "the driver's calls do not pass the proxy")
	}
}

// cut lets some calls through, loses the answer to the last, and is dead from then on.
type cut struct {
	mu   sync.Mutex
	left int
	// A run of reads, or of writes that met a lock, is a wait: it counts once.
	reading bool
}

func (c *cut) serve(w http.ResponseWriter, r *http.Request, backEnd http.Handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := httptest.NewRecorder()
	if c.left > 0 {
		backEnd.ServeHTTP(answer, r)
		idle := r.Method == http.MethodGet || answer.Code == http.StatusConflict
		if !idle || !c.reading {
			c.left--
		}
		c.reading = idle
	}
	if c.left == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // the driver notices a broken answer
}

func (c *cut) happened() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.left == 0
}

// Proxy returns the address of a server whose requests serve may pass to target.
func Proxy(t *testing.T, target string, serve func(w http.ResponseWriter, r *http.Request, backEnd http.Handler)) string {
	address, err := url.Parse(target)
	require.NoError(t, err)
	backEnd := httputil.NewSingleHostReverseProxy(address)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, backEnd) }))
	t.Cleanup(server.Close)
	return server.URL
}

func (t *trial) driverThrough(serve func(http.ResponseWriter, *http.Request, http.Handler)) backend.Driver {
	return t.bed.Driver(t.T, Proxy(t.T, t.bed.URL(), serve), t.host)
}

// beforeFirstWrite runs meddle between the driver's read and its next write.
func (t *trial) beforeFirstWrite(meddle func()) {
	var once sync.Once
	t.driver = t.driverThrough(func(w http.ResponseWriter, r *http.Request, backEnd http.Handler) {
		if r.Method != http.MethodGet {
			once.Do(meddle)
		}
		backEnd.ServeHTTP(w, r)
	})
}
