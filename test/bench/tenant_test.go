//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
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
	// spec is that of each instance.
	spec    api.InstanceSpec
	named   int
	ready   chan string
	refused chan error
}

func connect(b *testing.B, as client.Context) *tenant {
	c, err := client.Connect(as)
	require.NoError(b, err)
	b.Cleanup(c.Close)
	t := &tenant{b: b, client: c, spec: site.Instance("").Spec, ready: make(chan string, 2**fleetSize+100), refused: make(chan error, *fleetSize)}
	t.js, err = jetstream.New(c.Conn(), jetstream.WithDefaultTimeout(site.Patience), jetstream.WithPublishAsyncMaxPending(*fleetSize+100),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { t.refused <- err }))
	require.NoError(b, err)
	t.follow("*", events.Ready, func(msg *nats.Msg) { t.ready <- msg.Subject })
	return t
}

// on gives a tenant on the same connection whose failures are b's.
func (t *tenant) on(b *testing.B) *tenant {
	same := *t
	same.b = b
	return &same
}

// follow calls heard for each event of one type, of one instance or of "*". It decodes nothing.
func (t *tenant) follow(name string, what events.What, heard func(*nats.Msg)) {
	wanted := fmt.Appendf(nil, `"type":%q`, events.Type(instanceKind, what))
	_, err := t.client.Conn().Subscribe("metalbus.status."+t.client.Tenant()+".instance."+name, func(msg *nats.Msg) {
		if bytes.Contains(msg.Data, wanted) {
			heard(msg)
		}
	})
	require.NoError(t.b, err)
	require.NoError(t.b, t.client.Conn().Flush())
}

// reach applies a resource, and waits until it is ready.
func reach(b *testing.B, c *client.Client, o api.Object) {
	outcome, err := c.Apply(b.Context(), o)
	require.NoError(b, err)
	_, err = c.Wait(b.Context(), client.GoalOf(outcome))
	require.NoError(b, err)
}

// useLargeSubnet is for more instances than the default subnet has addresses.
func (t *tenant) useLargeSubnet() {
	const name, cidr = "large", "10.64.0.0/15"
	reach(t.b, t.client, site.Named(name, &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: cidr}}))
	reach(t.b, t.client, site.Named(name, &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: name, IPv4CIDR: cidr, DHCP: new(true)}}))
	reach(t.b, t.client, site.Named(name, &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: name, Ingress: []api.Rule{{Protocol: "all", CIDR: cidr}}}}))
	t.spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: name, SecurityGroups: []string{name}}}
}

func (t *tenant) nextRequest() (name string, msg *nats.Msg) {
	t.named++
	name = fmt.Sprint("web-", t.named)
	event, err := events.New("bench", events.Type(instanceKind, events.Requested), map[string]any{"spec": t.spec})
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
	t.awaitReady(n)
	return time.Since(start), last
}

// requestPool times one pool of n, until it is ready.
func (t *tenant) requestPool(n int) time.Duration {
	spec := api.InstancePoolSpec{HostSets: []api.HostSet{{HostType: t.spec.HostType, Replicas: n}}, Instance: t.spec}
	spec.Instance.HostType = ""
	start := time.Now()
	outcome, err := t.client.Apply(t.b.Context(), site.Named("workers", &api.InstancePool{Spec: spec}))
	require.NoError(t.b, err)
	t.awaitReady(n)
	_, err = t.client.Wait(t.b.Context(), client.GoalOf(outcome))
	require.NoError(t.b, err)
	return time.Since(start)
}

func (t *tenant) awaitReady(n int) {
	for ready := map[string]bool{}; len(ready) < n; {
		select {
		case subject := <-t.ready:
			ready[subject] = true
		case err := <-t.refused:
			t.b.Fatalf("a request was not stored: %v", err)
		case <-time.After(patience()):
			t.b.Fatalf("only %d of %d instances became ready", len(ready), n)
		}
	}
}

// requestOne times one request, and then deletes its instance.
func (t *tenant) requestOne() time.Duration {
	took, name := t.request(1)
	t.remove(name)
	return took
}

func (t *tenant) remove(name string) {
	outcome, err := t.client.Delete(t.b.Context(), instanceKind, name, events.DeletionRequest{})
	require.NoError(t.b, err)
	_, err = t.client.Wait(t.b.Context(), client.GoalOf(outcome))
	require.NoError(t.b, err)
}
