package tenants

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestQuotaHoldsUnderConcurrentRequests(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	acme := operatorOf(t, s.Dir).issue("create acme --quota instances=3")
	senders := []*site.User{acme.user(), acme.user(), s.Admin.For("acme")}
	var accepted atomic.Int32
	var racing sync.WaitGroup
	for n := range 24 {
		u := senders[n%len(senders)]
		racing.Go(func() {
			if _, err := u.Client.Apply(u.Ctx(), site.Instance(fmt.Sprint("web-", n))); err == nil {
				accepted.Add(1)
			} else {
				assert.True(t, client.HasCode(err, events.CodeQuotaExceeded), err)
			}
		})
	}
	racing.Wait()
	assert.EqualValues(t, 3, accepted.Load())
	items, _, err := senders[0].Client.List(senders[0].Ctx(), instanceKind, client.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, items, 3)
}

// At one a second, each flood outlasts the test's patience, on any machine.
func TestFloodWaitsWhileAnotherTenantIsServed(t *testing.T) {
	t.Parallel()
	const flood = 600
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) {
		c.API.Requests, c.API.Queries = config.Rate{PerSecond: 1, Burst: 5}, config.Rate{PerSecond: 1, Burst: 50}
	}})
	loud := operatorOf(t, s.Dir).issue("create loud").conn()
	inbox := nats.NewInbox()
	answers := listen(t, loud, inbox)
	for range flood {
		require.NoError(t, loud.Publish("metalbus.requests.loud.instance.x", []byte("{}")))
		require.NoError(t, loud.PublishRequest("metalbus.query.loud.list.subnet", inbox, nil))
	}
	_, err := loud.Request("metalbus.requests.loud.instance.x", nil, site.Patience)
	require.NoError(t, err)

	s.Up(site.Instance("web"))

	requests, err := s.Daemon.Bus.JS.Stream(t.Context(), tenantstreams.RequestStream("loud"))
	require.NoError(t, err)
	state := requests.CachedInfo().State
	assert.EqualValues(t, flood+1, state.LastSeq, "slowed, and none is lost")
	assert.Greater(t, int(state.Msgs), flood/3)
	for {
		answer, err := answers.NextMsg(site.Patience)
		require.NoError(t, err)
		if bytes.HasPrefix(answer.Data, []byte(`{"error"`)) {
			assert.Contains(t, string(answer.Data), "too many of the tenant's queries")
			return
		}
	}
}
