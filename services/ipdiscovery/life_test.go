package ipdiscovery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// gateway is a manager whose leases networking records.
type gateway struct {
	fabric.Networks
	fabric.Ports
}

func (gateway) Traits() fabric.Traits { return fabric.Traits{HearsSystems: true} }

func (w *world) useGateway() {
	w.stop()
	w.env.Managers[0].Driver = gateway{}
	w.start()
}

func (w *world) boot(serial int64) {
	w.edit(func(s *api.InstanceStatus) { s.Power, s.Boot = api.PowerOn, &api.Boot{Serial: serial} })
}

func (w *world) hear(lease fabric.Lease) {
	lease.Handover = api.Handover{Host: "h", Epoch: 2}
	require.NoError(w.t, records.Leases(w.Log).Update(w.t.Context(), records.LeaseKey(lease.MAC), func(*fabric.Lease) (*fabric.Lease, error) {
		return &lease, nil
	}))
}

func (w *world) awaitLife(serial int64) api.Condition {
	w.t.Helper()
	return logtest.Await(w.t, w.Log, "acme", "web", func(i *api.Instance) bool { return i.Status.AliveIn == serial }).Status.Condition(condition)
}

func TestLeaseFromBeforeARestartIsNoSignOfLife(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	w.useGateway()
	w.boot(1)
	w.hear(fabric.Lease{MAC: mac0, Address: "10.0.0.2", Boot: 1})
	w.hear(fabric.Lease{MAC: mac1, Address: "10.0.0.3", Boot: 1})
	assert.Equal(t, "LeasesSeen", w.awaitLife(1).Reason)

	w.boot(2)
	assert.EqualValues(t, 1, w.await(reasonWaiting, "10.0.0.2", "10.0.0.3").AliveIn)
	w.hear(fabric.Lease{MAC: mac1, Address: "10.0.0.3", Boot: 2})
	assert.Equal(t, "LeasesSeen", w.awaitLife(2).Reason)
	assert.Equal(t, 1, w.count(events.AddressDiscovered))
}

func TestFirmwaresLeaseIsNoSignOfLifeAndIsNamedAsTheCause(t *testing.T) {
	w := newWorld(t, true, 20*time.Millisecond)
	w.useGateway()
	w.hear(fabric.Lease{MAC: mac0, Address: "10.0.0.2", Boot: 1, Firmware: true})
	w.hear(fabric.Lease{MAC: mac1, Address: "10.0.0.3", Boot: 1, Firmware: true})
	w.boot(1)
	status := w.await(reasonOverdue, "", "")
	assert.Zero(t, status.AliveIn)
	assert.Contains(t, status.Condition(condition).Message, "only the host's firmware has asked")
}

func TestStaticAddressMustAnswerWhereTheManagerCanHearIt(t *testing.T) {
	w := newWorld(t, false, time.Hour)
	w.useGateway()
	w.hear(fabric.Lease{MAC: mac0, Address: "10.0.0.2", Boot: 1})
	w.boot(1)
	assert.Contains(t, w.await(reasonWaiting, "10.0.0.2", "").Condition(condition).Message, "an answer from 10.0.0.3 on port eth1")
	w.hear(fabric.Lease{MAC: mac1, Address: "10.0.0.3", Boot: 1})
	assert.Equal(t, "Configured", w.awaitLife(1).Reason)
}

func TestInstanceOfAnEarlierReleaseNeedsNoNewSign(t *testing.T) {
	w := newWorld(t, false, time.Hour)
	w.useGateway()
	w.power(api.PowerOn)
	assert.True(t, w.await("Configured", "10.0.0.2", "10.0.0.3").IsTrue(condition))
}

func TestManagerThatCanSeeNoSignSaysSo(t *testing.T) {
	t.Parallel()
	t.Run("without DHCP", func(t *testing.T) {
		w := newWorld(t, false, time.Hour)
		w.boot(1)
		assert.Contains(t, w.awaitLife(1).Message, "can see no sign of life")
	})
	t.Run("with leases that never end", func(t *testing.T) {
		w := newWorld(t, true, time.Hour)
		w.boot(1)
		w.answer([]fabric.Lease{{MAC: mac0, Address: "10.0.0.50", Mark: "0"}, {MAC: mac1, Address: "10.0.0.51", Mark: "0 10.0.0.51"}})
		w.awaitLife(1)
		w.boot(2)
		assert.Equal(t, "Unconfirmed", w.awaitLife(2).Reason)
		assert.True(t, w.await("Unconfirmed", "10.0.0.50", "10.0.0.51").LifeUnconfirmed)
	})
}

func TestPolledLeaseMustBeTakenAgainAfterARestart(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	w.boot(1)
	leases := []fabric.Lease{{MAC: mac0, Address: "10.0.0.50", Mark: "first"}, {MAC: mac1, Address: "10.0.0.51", Mark: "first"}}
	w.answer(leases)
	assert.Contains(t, w.awaitLife(1).Message, "cannot tell whether the installed system or the firmware asked")

	w.stop()
	w.boot(2)
	w.start()
	w.answer(leases)
	// The next read begins only when the last has been dealt with.
	w.answer([]fabric.Lease{{MAC: mac0, Address: "10.0.0.50", Mark: "second", Firmware: true}, leases[1]})
	w.answer(leases)
	assert.EqualValues(t, 1, w.await(reasonWaiting, "10.0.0.50", "10.0.0.51").AliveIn)
	w.answer([]fabric.Lease{{MAC: mac0, Address: "10.0.0.50", Mark: "third"}, leases[1]})
	w.awaitLife(2)
}
