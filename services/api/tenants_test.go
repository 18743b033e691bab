package api

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestTenantGetsItsDefaultsOnce(t *testing.T) {
	s := newSite(t)
	assert.Equal(t, "demo", <-s.admitted)
	for address, spec := range map[string]string{
		"demo.virtualnetwork.default": `{"ipv4CIDR": "10.0.0.0/16"}`,
		"demo.subnet.default":         `{"virtualNetwork": "default", "ipv4CIDR": "10.0.0.0/18"}`,
		"demo.securitygroup.default":  `{"virtualNetwork": "default", "ingress": [{"protocol": "all", "cidr": "10.0.0.0/16"}]}`,
	} {
		assert.Equal(t, events.ResultUnchanged, s.apply(address, `{"spec": `+spec+`}`).Result, address)
	}
	s.delete("demo.subnet.default")
	finish[*api.Subnet](s, "demo", "default")
	everything := resource.Key{Tenant: "*", Kind: "*", Name: "*"}
	before := s.History(t, everything)

	s.stop()
	s.admitted = make(chan string, 100)
	s.start()
	assert.Equal(t, "demo", <-s.admitted)
	s.stop()
	assert.Equal(t, before, s.History(t, everything), "a restart writes nothing")
}

func TestDeletingATenantWaitsForItsResourcesAndThenRemovesTheDefaults(t *testing.T) {
	s := newSite(t)
	s.apply("demo.instance.default", noop)
	s.delete("fleet.tenant.demo")
	waiting := logtest.Await(t, s.Log, api.Fleet, "demo", func(t *api.Tenant) bool { return t.Status.Condition(api.ConditionReady).Reason == "NotEmpty" })
	assert.Equal(t, "waiting for these to be deleted: instance default", waiting.Status.Condition(api.ConditionReady).Message)
	assert.True(t, waiting.Status.IsTrue(api.ConditionAccountCurrent))
	subnet, err := eventlog.Fetch[*api.Subnet](t.Context(), s.Log, "demo", "default")
	require.NoError(t, err)
	assert.False(t, resource.Deleting(subnet))
	assert.Equal(t, events.CodeForbidden, s.send(request("1", "demo.instance.b", events.Requested, noop)).Errors[0].Code)

	s.stop()
	s.start()
	s.delete("demo.instance.default")
	finish[*api.Instance](s, "demo", "default")
	finish[*api.SecurityGroup](s, "demo", "default")
	finish[*api.Subnet](s, "demo", "default")
	finish[*api.VirtualNetwork](s, "demo", "default")
	finish[*api.Member](s, "demo", "admin")
	finish[*api.Member](s, "demo", "viewer")
	finish[*api.Tenant](s, api.Fleet, "demo")
	_, err = s.JS.Stream(t.Context(), tenantstreams.RequestStream("demo"))
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)

	s.addTenant("demo")
	logtest.Edit(t, s.Log, api.Fleet, "demo", func(t *api.Tenant) { t.Metadata.CreatedAt = t.Metadata.CreatedAt.Add(-time.Hour) }) // as by a slow clock
	assert.Equal(t, events.ResultCreated, s.send(request("1", "demo.instance.b", events.Requested, noop)).Result)
	others := slices.DeleteFunc(s.ask("demo.replay", "").Events, func(e events.Event) bool { return e.Kind() == "member" && e.What() != events.Deleted })
	assert.Len(t, others, 4, "a new tenant does not see the history of its name")
}
