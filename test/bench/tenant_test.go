//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

var instanceKind = api.KindOf(&api.Instance{})

// tenant publishes requests and follows the status subject, as any NATS client would.
type tenant struct {
	b      *testing.B
	client *client.Client
	js     jetstream.JetStream
	ready  chan string
	heard  atomic.Int64
	named  int
}

func connect(b *testing.B, as client.Context) *tenant {
	c, err := client.Connect(as)
	require.NoError(b, err)
	b.Cleanup(c.Close)
	t := &tenant{b: b, client: c, ready: make(chan string, 2**fleetSize)}
	t.js, err = jetstream.New(c.Conn(), jetstream.WithDefaultTimeout(site.Patience), jetstream.WithPublishAsyncMaxPending(*fleetSize+1))
	require.NoError(b, err)
	ready := fmt.Appendf(nil, `"type":%q`, events.Type(instanceKind, events.Ready))
	_, err = c.Conn().Subscribe("metalbus.status."+as.Tenant+".>", func(msg *nats.Msg) {
		if t.heard.Add(1); bytes.Contains(msg.Data, ready) {
			t.ready <- msg.Subject
		}
	})
	require.NoError(b, err)
	require.NoError(b, c.Conn().Flush())
	return t
}

func (t *tenant) nextRequest() (name string, msg *nats.Msg) {
	t.named++
	name = fmt.Sprint("web-", t.named)
	event, err := events.New("bench", events.Type(instanceKind, events.Requested), map[string]any{"spec": site.Instance(name).Spec})
	require.NoError(t.b, err)
	body, err := json.Marshal(event)
	require.NoError(t.b, err)
	return name, &nats.Msg{Subject: events.RequestSubject(t.client.Tenant(), instanceKind.Token(), name), Data: body}
}

// request times n requests, published at once, until all are ready. It gives the last one's name.
func (t *tenant) request(n int) (took time.Duration, last string) {
	requests := make([]*nats.Msg, n)
	for i := range requests {
		last, requests[i] = t.nextRequest()
	}
	start := time.Now()
	for _, msg := range requests {
		_, err := t.js.PublishMsgAsync(msg)
		require.NoError(t.b, err)
	}
	for ready := map[string]bool{}; len(ready) < n; {
		select {
		case subject := <-t.ready:
			ready[subject] = true
		case <-time.After(site.Patience):
			t.b.Fatalf("only %d of %d instances became ready", len(ready), n)
		}
	}
	return time.Since(start), last
}

// requestOne times one request, and then deletes its instance.
func (t *tenant) requestOne() time.Duration {
	took, name := t.request(1)
	outcome, err := t.client.Delete(t.b.Context(), instanceKind, name, events.DeletionRequest{})
	require.NoError(t.b, err)
	_, err = t.client.Wait(t.b.Context(), client.GoalOf(outcome))
	require.NoError(t.b, err)
	return took
}
