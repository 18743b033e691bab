//go:build real

package console

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/client"
)

var source = flag.String("source", "", "serve the console's scripts and styles from this folder, so that a change to one needs no new build")

const prefix = "/metal"

// proxy serves an installation over HTTP/1.1 and under a prefix, at an address that outlasts it.
type proxy struct {
	*httptest.Server
	t        *testing.T
	upstream atomic.Pointer[url.URL]
	refuse   atomic.Pointer[refusal]
	// deaf loses the answer to each change, after the change is made.
	deaf atomic.Bool
	// lists counts the lists of instances, changes the changes, and streams the event streams that are open.
	lists, changes, streams atomic.Int64
}

// refusal is given once, to the next request whose path ends so.
type refusal struct {
	path string
	events.Problem
}

func newProxy(t *testing.T) *proxy {
	p := &proxy{t: t}
	p.Server = httptest.NewServer(http.StripPrefix(prefix, p))
	t.Cleanup(func() {
		p.upstream.Store(nil)
		p.CloseClientConnections()
		p.Close()
	})
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	upstream, refused, isChange := p.upstream.Load(), p.refuse.Load(), r.Header.Get("Idempotency-Key") != ""
	switch {
	case upstream == nil:
		http.Error(w, "no upstream", http.StatusBadGateway)
		return
	case refused != nil && strings.HasSuffix(r.URL.Path, refused.path):
		p.refuse.Store(nil)
		w.WriteHeader(refused.Status)
		_ = json.NewEncoder(w).Encode(refused.Problem) // the page shows whether it arrived
		return
	case isChange:
		p.changes.Add(1)
	case strings.HasSuffix(r.URL.Path, "/instances"):
		p.lists.Add(1)
	case strings.HasSuffix(r.URL.Path, "/events"):
		p.streams.Add(1)
		defer p.streams.Add(-1)
	}
	forward := httputil.NewSingleHostReverseProxy(upstream)
	forward.ErrorLog, forward.ModifyResponse = log.New(io.Discard, "", 0), fromSource
	if isChange && p.deaf.Load() {
		forward.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}
	forward.ServeHTTP(w, r)
}

func fromSource(response *http.Response) error {
	path := response.Request.URL.Path
	if kind := filepath.Ext(path); *source == "" || kind != ".js" && kind != ".css" || response.StatusCode != http.StatusOK {
		return nil
	}
	content, err := os.ReadFile(filepath.Join(*source, filepath.Clean(path)))
	_ = response.Body.Close() // it is replaced
	response.Body = io.NopCloser(bytes.NewReader(content))
	response.Header.Del("Content-Length")
	return err
}

// connect forwards to the context's installation, and gives the same way in through the proxy.
func (p *proxy) connect(as client.Context) client.Context {
	upstream, err := url.Parse(as.HTTPURL)
	require.NoError(p.t, err)
	p.upstream.Store(upstream)
	return client.Context{HTTPURL: p.URL + prefix, Token: as.Token}
}
