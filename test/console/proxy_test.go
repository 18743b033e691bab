//go:build real

package console

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/client"
)

const prefix = "/metal"

// proxy serves dev under a prefix, at an address that outlasts it.
type proxy struct {
	*httptest.Server
	upstream atomic.Pointer[url.URL]
	refuse   atomic.Pointer[refusal]
	// lists counts the lists of instances.
	lists atomic.Int64
}

// refusal is given once, to the next request whose path ends so.
type refusal struct {
	path string
	events.Problem
}

func newProxy(t *testing.T) *proxy {
	p := &proxy{}
	p.Server = httptest.NewServer(http.StripPrefix(prefix, p))
	t.Cleanup(p.Close)
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	upstream, refused := p.upstream.Load(), p.refuse.Load()
	switch {
	case upstream == nil:
		http.Error(w, "no upstream", http.StatusBadGateway)
		return
	case refused != nil && strings.HasSuffix(r.URL.Path, refused.path):
		p.refuse.Store(nil)
		w.WriteHeader(refused.Status)
		_ = json.NewEncoder(w).Encode(refused.Problem) // the page shows whether it arrived
		return
	case strings.HasSuffix(r.URL.Path, "/instances"):
		p.lists.Add(1)
	}
	forward := httputil.NewSingleHostReverseProxy(upstream)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	forward.ServeHTTP(w, r)
}

// connect forwards to the rack, and gives its tenant's way in through the proxy.
func (p *proxy) connect(r *rack) client.Context {
	upstream, err := url.Parse(r.Tenant.HTTPURL)
	require.NoError(r.t, err)
	p.upstream.Store(upstream)
	return client.Context{HTTPURL: p.URL + prefix, Token: r.Tenant.Token}
}
