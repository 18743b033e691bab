package ipdiscovery

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

const mac0, mac1 = "52:54:00:00:00:0a", "52:54:00:00:00:0b"

const reasonWaiting, reasonOverdue = "WaitingForLease", "LeaseOverdue"

// site answers each poll with what the test sends; nil is a failure.
type site struct {
	fabric.Networks
	answers chan []fabric.Lease
}

func (s site) Leases(ctx context.Context) ([]fabric.Lease, error) {
	select {
	case leases := <-s.answers:
		if leases == nil {
			return nil, errors.New("the lease file cannot be read")
		}
		return leases, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type world struct {
	*logtest.Bus
	t    *testing.T
	env  service.Env
	site site
	stop func()
}

// newWorld has the instance "web", attached in epoch 2 and off. Its second port is primary.
func newWorld(t *testing.T, dhcp bool, deadline time.Duration) *world {
	t.Parallel()
	w := &world{Bus: logtest.New(t), t: t, site: site{answers: make(chan []fabric.Lease)}}
	w.env = service.Env{Config: config.Default(), Logger: zap.NewNop(), Log: w.Log, Managers: []fabric.Manager{{Name: "flat", Role: fabric.RoleFabric, Driver: w.site}}}
	w.env.Config.Networking.LeaseDeadline, w.env.Config.Networking.LeasePollInterval = api.Duration(deadline), api.Duration(time.Millisecond)
	logtest.Create(t, w.Log, "acme", "main", &api.Subnet{Spec: api.SubnetSpec{IPv4CIDR: "10.0.0.0/24", DHCP: &dhcp}})
	owner := resource.OwnerOf(logtest.Create(t, w.Log, "acme", "web", &api.Instance{Status: api.InstanceStatus{
		Host: &api.HostRef{Name: "h"}, Power: api.PowerOff,
		Wiring: &api.InstanceWiring{Handover: api.Handover{Host: "h", Epoch: 2}, Mode: api.WiringAttached},
		NetworkAttachments: []api.AttachmentStatus{
			{Subnet: "main", Interface: "eth0", MAC: mac0, ReservedAddress: "10.0.0.2"},
			{Subnet: "main", Interface: "eth1", MAC: mac1, ReservedAddress: "10.0.0.3", Primary: true},
		},
	}}))
	logtest.Create(t, w.Log, api.Fleet, "h", &api.Host{Status: api.HostStatus{
		Interfaces: []api.Interface{{Name: "eth0", MAC: mac0}, {Name: "eth1", MAC: mac1}},
		Wiring:     &api.Wiring{Epoch: 2, Mode: api.WiringAttached, Owner: owner},
		Wired:      &api.Wired{Epoch: 2, Mode: api.WiringAttached, Owner: &owner, Manager: "flat", OldLeases: map[string][]string{mac0: {"old"}}},
	}})
	w.start()
	return w
}

func (w *world) start() {
	w.stop = logtest.Run(w.t, func(ctx context.Context) error { return Run(ctx, w.env) })
}

func (w *world) edit(change func(*api.InstanceStatus)) *api.Instance {
	return logtest.Edit(w.t, w.Log, "acme", "web", func(i *api.Instance) { change(&i.Status) })
}

func (w *world) power(p api.Power) *api.Instance {
	return w.edit(func(s *api.InstanceStatus) { s.Power = p })
}

func (w *world) lease(mac, address string, epoch int64) {
	require.NoError(w.t, records.Leases(w.Log).Update(w.t.Context(), records.LeaseKey(mac), func(*fabric.Lease) (*fabric.Lease, error) {
		return &fabric.Lease{MAC: mac, Address: address, Handover: api.Handover{Host: "h", Epoch: epoch}}, nil
	}))
}

func (w *world) answer(leases []fabric.Lease) {
	select {
	case w.site.answers <- leases:
	case <-time.After(logtest.Patience):
		require.FailNow(w.t, "nobody polls")
	}
}

// await waits for a reason, and the address of each port.
func (w *world) await(reason, first, second string) *api.InstanceStatus {
	w.t.Helper()
	return &logtest.Await(w.t, w.Log, "acme", "web", func(i *api.Instance) bool {
		ports := i.Status.NetworkAttachments
		return i.Status.Condition(condition).Reason == reason && ports[0].Address == first && ports[1].Address == second
	}).Status
}

func (w *world) count(what events.What) int {
	history := w.History(w.t, resource.KeyFor[*api.Instance]("acme", "web"))
	return len(slices.DeleteFunc(history, func(e events.Event) bool { return e.What() != what }))
}

func TestAddressesAreReportedOnlyAfterPowerOn(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	w.lease(mac0, "10.0.0.2", 2)
	w.lease(mac1, "10.0.0.3", 2)
	w.answer([]fabric.Lease{})
	assert.Empty(t, w.power(api.PowerOn).Status.PrimaryAddress)
	status := w.await("LeasesSeen", "10.0.0.2", "10.0.0.3")
	assert.True(t, status.IsTrue(condition))
	assert.Equal(t, "10.0.0.3", status.PrimaryAddress)
	assert.Equal(t, &api.Handover{Host: "h", Epoch: 2}, status.AddressesOf)
	assert.Equal(t, 1, w.count(events.AddressDiscovered))
}

func TestLeaseOfAnEarlierHandOverIsIgnored(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	w.lease(mac0, "10.0.0.2", 2)
	w.lease(mac1, "10.0.0.9", 1)
	w.power(api.PowerOn)
	assert.Equal(t, "waiting for a lease on port eth1 ("+mac1+")", w.await(reasonWaiting, "10.0.0.2", "").Condition(condition).Message)
}

func TestAddressesOutlastAPowerCycleFollowAChangeAndEndWithTheHandOver(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	w.power(api.PowerOn)
	w.lease(mac0, "10.0.0.2", 2)
	w.lease(mac1, "10.0.0.3", 2)
	w.await("LeasesSeen", "10.0.0.2", "10.0.0.3")
	w.stop()
	w.power(api.PowerOff)
	w.start()
	w.lease(mac1, "10.0.0.4", 2)
	assert.Equal(t, "10.0.0.4", w.await("LeasesSeen", "10.0.0.2", "10.0.0.4").PrimaryAddress)
	assert.Equal(t, 2, w.count(events.AddressDiscovered))

	w.edit(func(s *api.InstanceStatus) { s.Wiring.Epoch = 4 })
	status := w.await("NotAttached", "", "")
	assert.Empty(t, status.PrimaryAddress)
	assert.Nil(t, status.AddressesOf)
	w.power(api.PowerOn)
	w.await(reasonWaiting, "", "")
}

func TestBadLeaseIsAFailedConditionUntilAGoodOneComes(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	w.power(api.PowerOn)
	w.lease(mac0, "10.0.0.2", 2)
	w.lease(mac1, "172.22.0.9", 2)
	c := w.await("InvalidLease", "10.0.0.2", "").Condition(condition)
	assert.Equal(t, api.False, c.Status)
	assert.Contains(t, c.Message, "eth1")
	assert.NotContains(t, c.Message, "172.22")
	w.lease(mac1, "10.0.0.3", 2)
	w.await("LeasesSeen", "10.0.0.2", "10.0.0.3")
}

func TestOnlyAHostAddressOfTheSubnetIsALease(t *testing.T) {
	for _, text := range []string{"", "ten", "10.0.0.5/24", "10.0.1.5", "10.0.0.0", "10.0.0.255", "::ffff:10.0.0.5"} {
		address, problem := choose([]string{text}, "10.0.0.0/24")
		assert.Empty(t, address, text)
		assert.NotEmpty(t, problem, text)
	}
	address, problem := choose([]string{"10.0.0.5", "10.0.0.6", "ten"}, "10.0.0.0/24")
	assert.Equal(t, "10.0.0.6", address+problem)
}

func TestAfterTheDeadlineThePortIsNamedAndTheSearchGoesOn(t *testing.T) {
	w := newWorld(t, true, 20*time.Millisecond)
	w.lease(mac0, "10.0.0.2", 2)
	w.power(api.PowerOn)
	message := w.await(reasonOverdue, "10.0.0.2", "").Condition(condition).Message
	assert.Contains(t, message, "eth1")
	assert.NotContains(t, message, "eth0")
	w.lease(mac1, "10.0.0.3", 2)
	w.await("LeasesSeen", "10.0.0.2", "10.0.0.3")
	assert.Equal(t, 1, w.count(events.Overdue))
}

func TestWithoutDHCPTheReservedAddressIsReportedAsConfigured(t *testing.T) {
	w := newWorld(t, false, time.Hour)
	w.power(api.PowerOn)
	assert.True(t, w.await("Configured", "10.0.0.2", "10.0.0.3").IsTrue(condition))
}

func TestPolledLeaseCountsOnlyOnceItIsTakenAgain(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	w.power(api.PowerOn)
	second := fabric.Lease{MAC: "52-54-00-00-00-0B", Address: "10.0.0.51", Mark: "old"}
	w.answer([]fabric.Lease{{MAC: mac0, Address: "10.0.0.50", Mark: "old"}, second})
	w.await(reasonWaiting, "", "10.0.0.51")
	w.answer(nil)
	w.answer([]fabric.Lease{{MAC: mac0, Address: "10.0.0.50", Mark: "new"}})
	w.await("LeasesSeen", "10.0.0.50", "10.0.0.51")
}

func TestAReservationCountsOnItsOwnSubnetAndOnNoOther(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	main := logtest.Await(t, w.Log, "acme", "main", func(*api.Subnet) bool { return true })
	w.power(api.PowerOn)
	w.answer([]fabric.Lease{
		{MAC: mac0, Address: "10.0.0.7", Subnet: main.Metadata.UID, Mark: "old"},
		{MAC: mac0, Address: "10.0.0.8", Subnet: "another tenant's"},
		{MAC: mac1, Address: "10.0.0.9", Subnet: "another tenant's"},
	})
	assert.Empty(t, w.await(reasonWaiting, "10.0.0.7", "").PrimaryAddress)
}
