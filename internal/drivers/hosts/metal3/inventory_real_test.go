//go:build real

package metal3_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
)

var everyHost = metal3.Settings{Hosts: metal3.Filter{All: true}}

func TestARivalClaimingAtTheSameTimeNeverSharesAHost(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	d := b.driver(t, b.url, everyHost)
	var claims sync.WaitGroup
	for range 20 {
		host, owner := b.enrol(), backendtest.NewOwner()
		claims.Go(func() {
			ours := make(chan error)
			go func() { ours <- d.Claim(t.Context(), host.ID(), owner) }()
			theirs, err := host.TryClaim()
			assert.NoError(t, err)
			if err := <-ours; theirs {
				assert.ErrorIs(t, err, backend.ErrNotOurs)
			} else {
				assert.NoError(t, err)
			}
			found, err := d.Get(t.Context(), host.ID())
			assert.NoError(t, err)
			assert.Equal(t, []bool{theirs, !theirs}, []bool{found.Foreign, found.Stamp != nil})
		})
	}
	claims.Wait()

	// The same race, with the rival always between our read and our write.
	host := b.enrol()
	url := backendtest.Proxy(t, b.url, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if r.Method == http.MethodPatch {
			won, err := host.TryClaim()
			assert.True(t, won, err)
		}
		cluster.ServeHTTP(w, r)
	})
	require.ErrorIs(t, b.driver(t, url, everyHost).Claim(t.Context(), host.ID(), backendtest.NewOwner()), backend.ErrNotOurs)
}

func TestAListIsNeverOlderThanOurOwnWrites(t *testing.T) {
	c := newClaim(t)
	deaf := backendtest.Proxy(t, c.bed.url, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if r.URL.Query().Has("watch") {
			<-r.Context().Done()
			return
		}
		cluster.ServeHTTP(w, r)
	})
	c.driver = c.bed.driver(t, deaf, everyHost)
	hosts, err := c.driver.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, &c.owner, hosts[0].Stamp)
	require.NoError(t, c.release())
	hosts, err = c.driver.List(t.Context())
	require.NoError(t, err)
	require.Nil(t, hosts[0].Stamp)
}

func TestAnOutageGivesErrorsAndNoStaleOrMissingHost(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	host := b.enrol()
	var down atomic.Bool
	front := relay(t, backendtest.Proxy(t, b.url, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if down.Load() {
			http.NotFound(w, r)
			return
		}
		cluster.ServeHTTP(w, r)
	}), nil)
	d := b.driver(t, front.URL, everyHost)
	listed := func(want int) func() bool {
		return func() bool { hosts, err := d.List(t.Context()); return err == nil && len(hosts) == want }
	}
	require.True(t, listed(1)())
	b.enrol()
	backendtest.Poll(t, "for the watch to bring a host", listed(2))

	down.Store(true)
	front.CloseClientConnections()
	backendtest.Poll(t, "for the outage to show", func() bool {
		hosts, err := d.List(t.Context())
		require.True(t, err != nil || len(hosts) == 2)
		return err != nil
	})
	_, err := d.Get(t.Context(), host.ID())
	require.Error(t, err)
	require.NotErrorIs(t, err, backend.ErrNotFound)
	b.enrol()
	down.Store(false)
	backendtest.Poll(t, "for the outage to end", listed(3))
}

func TestHealthComesFromIronicWhereItKnowsTheHost(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	known, unknown := b.enrol(), b.enrol()
	unknown.SetHealth("Warning")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		assert.Equal(t, "GET /v1/nodes", r.Method+" "+r.URL.Path)
		fmt.Fprintf(w, `{"nodes": [{"uuid": %q, "health": "Critical"}]}`, known.NodeID)
	}))
	defer server.Close()
	settings := everyHost
	settings.Ironic = &ironic.Settings{URL: server.URL}
	health, err := b.driver(t, b.url, settings).Health(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string]backend.Health{known.ID(): {Value: "Critical"}, unknown.ID(): {Value: "Warning"}}, health)
}
