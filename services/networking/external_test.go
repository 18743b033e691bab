package networking

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func (w *world) pool(name string, cidrs ...string) {
	create(w, name, &api.ExternalIPPool{Spec: api.ExternalIPPoolSpec{CIDRs: cidrs}})
}

func (w *world) address(name, pool string) {
	create(w, name, &api.ExternalIP{Spec: api.ExternalIPSpec{Pool: pool}})
}

func (w *world) forwarding(name, address, instance string) {
	create(w, name, &api.ExternalIPAttachment{Spec: api.ExternalIPAttachmentSpec{ExternalIP: address, Instance: instance}})
}

func (w *world) nat(name, network, address string) {
	create(w, name, &api.NATGateway{Spec: api.NATGatewaySpec{VirtualNetwork: network, ExternalIP: address}})
}

func (w *world) externalAddress(instance string) string {
	w.t.Helper()
	return await(w, instance, func(i *api.Instance) bool { return i.Status.ExternalAddress != "" }).Status.ExternalAddress
}

// serveRequests creates what the service requests, as api does, unless the quota is spent.
func (w *world) serveRequests() (spent *atomic.Bool) {
	spent = new(atomic.Bool)
	sub, err := w.NATS.Subscribe(events.OperatorSubject(acme, "*", "*"), func(msg *nats.Msg) {
		var request events.Event
		assert.NoError(w.t, json.Unmarshal(msg.Data, &request))
		o, err := request.Object()
		assert.NoError(w.t, err)
		assert.NoError(w.t, msg.Respond([]byte(`{"stream":"requests"}`)))
		outcome, meta := events.Outcome{}, &o.Head().Metadata
		key := resource.Key{Tenant: acme, Kind: request.Kind(), Name: msg.Subject[strings.LastIndex(msg.Subject, ".")+1:]}
		switch {
		case spent.Load():
			outcome.Errors = []events.FieldError{{Code: events.CodeQuotaExceeded, Message: "the quota of 0 is spent"}}
		case w.Log.Peek(key).Exists():
			outcome.Errors = []events.FieldError{{Code: events.CodeConflict, Message: "an owner is set only at creation"}}
		default:
			meta.UID, meta.Generation, meta.CreatedAt = uuid.NewString(), 1, resource.Now()
			_, err = w.Log.Save(w.t.Context(), w.Log.Peek(key), o, events.Created)
			assert.NoError(w.t, err)
		}
		event, _ := events.New("api", events.TypeAccepted, outcome)
		data, _ := json.Marshal(event)
		assert.NoError(w.t, w.NATS.Publish(events.OutcomeSubject(acme, events.OutcomeKey(request.Source, request.ID, true)), data))
	})
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = sub.Unsubscribe() })
	return spent
}

func TestHundredAskAPoolOfSixtyAndTheOldestAreServed(t *testing.T) {
	w := newWorld(t)
	w.pool("public", "198.51.100.0/27", "203.0.113.0/27")
	name := func(n int) string { return fmt.Sprint("e", n) }
	for n := range 100 {
		w.address(name(n), []string{"", "public"}[n%2])
	}
	seen := map[string]bool{}
	for n := range 60 {
		seen[ready[*api.ExternalIP](w, name(n)).Status.Address] = true
	}
	assert.Len(t, seen, 60)
	assert.NotContains(t, seen, "198.51.100.0")
	for n := 60; n < 100; n++ {
		because[*api.ExternalIP](w, name(n), api.ConditionReady, "PoolFull")
	}
	await(w, "public", func(p *api.ExternalIPPool) bool { return p.Status.Allocated == 60 && p.Status.Available == 0 })

	w.restart()
	for n := range 3 {
		remove[*api.ExternalIP](w, name(n))
		assert.Contains(t, seen, ready[*api.ExternalIP](w, name(60+n)).Status.Address)
	}
	for n := 3; n < 100; n++ {
		remove[*api.ExternalIP](w, name(n))
	}
	await(w, "public", func(p *api.ExternalIPPool) bool { return p.Status.Allocated == 0 && p.Status.Available == 60 })
}

func TestAddressWithNoPoolNamedTakesTheOneWithMostFree(t *testing.T) {
	w := newWorld(t)
	w.pool("small", "198.51.100.7/32")
	w.pool("large", "203.0.113.0/29")
	w.pool("clash", "203.0.113.4/30")
	assert.Contains(t, because[*api.ExternalIPPool](w, "clash", api.ConditionFailed, "Overlap"), `"large"`)
	assert.Equal(t, 1, ready[*api.ExternalIPPool](w, "small").Status.Total)
	ready[*api.ExternalIPPool](w, "large")
	w.address("any", "")
	assert.Equal(t, "large", ready[*api.ExternalIP](w, "any").Status.Pool)
	remove[*api.ExternalIPPool](w, "large")
	assert.Contains(t, because[*api.ExternalIPPool](w, "large", api.ConditionReady, "InUse"), `ExternalIP "any"`)
}

func TestAddressInstanceAndNetworkEachHaveOneUser(t *testing.T) {
	w := newWorld(t)
	w.pool("public", "198.51.100.0/24")
	w.running("web", on("main"))
	for _, name := range []string{"a", "b", "c"} {
		w.address(name, "")
	}
	w.forwarding("first", "a", "web")
	ready[*api.ExternalIPAttachment](w, "first")
	await(w, "a", func(e *api.ExternalIP) bool { return e.Status.UsedBy != nil && e.Status.UsedBy.Name == "first" })
	w.forwarding("second", "b", "web")
	assert.Contains(t, because[*api.ExternalIPAttachment](w, "second", api.ConditionReady, "AlreadyAttached"), `"first"`)
	w.nat("out", "main", "a")
	assert.Contains(t, because[*api.NATGateway](w, "out", api.ConditionReady, "AddressInUse"), `"first"`)
	w.nat("again", "main", "c")
	because[*api.NATGateway](w, "again", api.ConditionReady, "AlreadyAttached")

	remove[*api.ExternalIPAttachment](w, "first")
	assert.Equal(t, current[*api.ExternalIP](w, "a").Status.Address, ready[*api.NATGateway](w, "out").Status.ExternalAddress)
	address := ready[*api.ExternalIPAttachment](w, "second").Status.ExternalAddress
	await(w, "web", func(i *api.Instance) bool { return i.Status.ExternalAddress == address })
	assert.Len(t, w.fabric.snapshot().translations, 2)
}

func TestForwardingFollowsThePrimaryAddress(t *testing.T) {
	w := newWorld(t)
	w.pool("public", "198.51.100.0/24")
	w.address("a", "")
	w.forwarding("in", "a", "web")
	w.running("web", on("main"))
	assert.Equal(t, "198.51.100.1", w.externalAddress("web"))

	edit(w, "web", func(i *api.Instance) {
		i.Status.PrimaryAddress, i.Status.NetworkAttachments[0].Address = "10.0.0.77", "10.0.0.77"
	})
	a := await(w, "in", func(a *api.ExternalIPAttachment) bool { return a.Status.TargetAddress == "10.0.0.77" })
	assert.Equal(t, "10.0.0.77", w.fabric.snapshot().translations[uid(a)].Target.String())
	w.move("web", api.WiringProvisioning)
	because[*api.ExternalIPAttachment](w, "in", api.ConditionReady, "WaitingForAddress")
	assert.Empty(t, w.fabric.snapshot().translations)
	await(w, "web", func(i *api.Instance) bool { return i.Status.ExternalAddress == "" })
}

func TestForwardingStopsBeforeThePrivateAddressIsGivenAgain(t *testing.T) {
	w := newWorld(t)
	w.tiny()
	w.pool("public", "198.51.100.0/24")
	w.address("a", "")
	w.forwarding("in", "a", "web")
	w.running("web", on("tiny"))
	w.externalAddress("web")

	mend := w.fabric.fail("RemoveTranslation")
	remove[*api.Instance](w, "web")
	w.leave("web")
	w.hosted("next", on("tiny"))
	because[*api.Instance](w, "next", attachments, "SubnetFull")
	w.awaitCalls("RemoveTranslation", 2)
	assert.False(t, allReserved(current[*api.Instance](w, "next")))
	mend()
	w.reservedAddress("next")
	assert.Empty(t, w.fabric.snapshot().translations)
	because[*api.ExternalIPAttachment](w, "in", api.ConditionReady, "InstanceNotFound")
	assert.Empty(t, current[*api.ExternalIPAttachment](w, "in").Status.TargetAddress)
}

func TestEndpointIsClaimedAndSharedWithTheSubnetsHosts(t *testing.T) {
	w := newWorld(t)
	w.pool("public", "198.51.100.0/24")
	w.address("a", "")
	w.running("web", on("main"))
	create(w, "vip", &api.ExternalIPAttachment{Spec: api.ExternalIPAttachmentSpec{ExternalIP: "a", Endpoint: &api.Endpoint{Subnet: "main", Address: "10.0.0.9"}}})
	assert.Equal(t, "10.0.0.9", ready[*api.ExternalIPAttachment](w, "vip").Status.TargetAddress)
	w.until(func() bool { return len(w.fabric.hosts["web"].Links[0].Untagged().Shared) == 1 })
	w.hosted("picky", api.NetworkAttachment{Subnet: "main", Address: "10.0.0.9"})
	because[*api.Instance](w, "picky", attachments, "AddressInUse")

	remove[*api.ExternalIPAttachment](w, "vip")
	w.until(func() bool { return len(w.fabric.hosts["web"].Links[0].Untagged().Shared) == 0 })
	w.reservedAddress("picky")
	assert.Empty(t, w.fabric.snapshot().translations)
}

func TestAutomaticAddressIsTheInstancesOwnAndAdoptsNothing(t *testing.T) {
	const condition = api.ConditionExternalAddressReady
	w := newWorld(t)
	spent := w.serveRequests()
	spent.Store(true)
	i := create(w, "web", &api.Instance{Spec: api.InstanceSpec{AutoExternalIP: true, NetworkAttachments: []api.NetworkAttachment{on("main")}}})
	because[*api.Instance](w, "web", condition, "WaitingForHost")
	w.assign("web", "web")
	because[*api.Instance](w, "web", condition, "NoPool")
	w.pool("public", "198.51.100.7/32")
	squatter := "auto-" + uid(i)
	w.address(squatter, "")
	assert.Contains(t, because[*api.Instance](w, "web", condition, "QuotaExceeded"), "quota of 0")
	ready[*api.ExternalIP](w, squatter)
	spent.Store(false)
	because[*api.Instance](w, "web", condition, "PoolFull")
	assert.Nil(t, current[*api.ExternalIP](w, squatter).Metadata.Owner)

	remove[*api.ExternalIP](w, squatter)
	deleted[*api.ExternalIP](w, squatter)
	w.restart()
	w.boot("web")
	assert.Equal(t, "198.51.100.7", w.externalAddress("web"))
	because[*api.Instance](w, "web", condition, "Forwarding")
	assert.Equal(t, uid(i), current[*api.ExternalIP](w, squatter+"-2").Metadata.Owner.UID)
	assert.Equal(t, uid(i), current[*api.ExternalIPAttachment](w, squatter).Metadata.Owner.UID)
	assert.False(t, w.Log.Peek(resource.KeyFor[*api.ExternalIP](acme, squatter)).Exists(), "a second address was requested")
}
