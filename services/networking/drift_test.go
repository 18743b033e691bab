package networking

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

func (w *world) messages(subjects string) (count uint64) {
	stream, err := w.JS.Stream(w.t.Context(), eventlog.Stream)
	require.NoError(w.t, err)
	info, err := stream.Info(w.t.Context(), jetstream.WithSubjectFilter(subjects))
	require.NoError(w.t, err)
	for _, n := range info.State.Subjects {
		count += n
	}
	return count
}

// application builds one of each kind, and returns when all is at rest.
func (w *world) application() {
	w.forwarding("in", "a", "web")
	w.nat("out", "main", "b")
	w.address("a", "")
	w.address("b", "")
	w.group("ssh", 22)
	w.pool("public", "198.51.100.0/24")
	w.running("web", on("main", "ssh"))
	w.externalAddress("web")
	ready[*api.NATGateway](w, "out")
	ready[*api.SecurityGroup](w, "ssh")
	await(w, "public", func(p *api.ExternalIPPool) bool { return p.Status.Allocated == 2 })
	for _, name := range []string{"a", "b"} {
		await(w, name, func(e *api.ExternalIP) bool { return e.Status.UsedBy != nil })
	}
}

func (w *world) deleteApplication(seed uint64) {
	steps := []func(){
		func() { remove[*api.NetworkClass](w, "standard") },
		func() { remove[*api.VirtualNetwork](w, "main") },
		func() { remove[*api.Subnet](w, "main") },
		func() { remove[*api.SecurityGroup](w, "ssh") },
		func() { remove[*api.ExternalIPPool](w, "public") },
		func() { remove[*api.ExternalIP](w, "a") },
		func() { remove[*api.ExternalIP](w, "b") },
		func() { remove[*api.ExternalIPAttachment](w, "in") },
		func() { remove[*api.NATGateway](w, "out") },
		func() { remove[*api.Instance](w, "web"); w.leave("web") },
		w.restart,
	}
	for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(steps)) {
		steps[i]()
	}
	// All else stands on the class.
	deleted[*api.NetworkClass](w, "standard")
	deleted[*api.Instance](w, "web")
	left := w.fabric.snapshot()
	assert.Empty(w.t, left.attachments(""))
	clear(left.hosts)
	assert.Equal(w.t, noEquipment(), left)
	w.awaitNoClaims()
}

// awaitNoClaims waits, since a holder releases its claims one by one.
func (w *world) awaitNoClaims() {
	for _, c := range w.claims() {
		kind, _ := api.LookupKind(c.Holder.Kind)
		gone := make(chan struct{}, 1)
		w.Log.WatchEntries(w.t.Context(), kind, func(_, now *eventlog.Entry) {
			if now.Key == c.Holder.Key() && !now.Exists() {
				gone <- struct{}{}
			}
		})
		w.reach(gone)
	}
	assert.Empty(w.t, w.claims())
}

func TestDeletingAWholeManifestInAnyOrderLeavesNothing(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t)
			w.application()
			w.deleteApplication(seed)
		})
	}
}

func TestWritesThatFailOrLoseTheirAnswerLeaveNothingBehind(t *testing.T) {
	for every := int64(3); every <= 5; every++ {
		t.Run(fmt.Sprint(every), func(t *testing.T) {
			var writes atomic.Int64
			w := newWorld(t, func(w *world) {
				w.options.Around = func(_ string, write func() error) error {
					switch writes.Add(1) % (2 * every) {
					case 0:
						return errors.New("no answer")
					case every:
						_ = write()
						return errors.New("no answer")
					}
					return write()
				}
			})
			w.application()
			var addresses int
			for _, c := range w.claims() {
				if c.Of.Kind == kindSubnet || c.Of.Kind == kindPool {
					addresses++
				}
			}
			assert.Equal(t, 3, addresses)
			w.deleteApplication(uint64(every))
		})
	}
}

func TestUsersThatRaceADeletionAreEitherWaitedForOrTurnedAway(t *testing.T) {
	w := newWorld(t)
	for n := range 6 {
		name := fmt.Sprint("r", n)
		w.subnet(name, "main", fmt.Sprintf("10.0.%d.0/24", n+1))
		ready[*api.Subnet](w, name)
		w.instance(name, on(name))
		inParallel(func() { w.assign(name, name); w.ask(name, api.WiringAttached) }, func() { remove[*api.Subnet](w, name) })
		i := await(w, name, func(i *api.Instance) bool {
			return i.Status.IsTrue(attachments) || i.Status.Condition(attachments).Reason == "SubnetNotFound"
		})
		if i.Status.IsTrue(attachments) {
			because[*api.Subnet](w, name, api.ConditionReady, "InUse")
		}
		w.destroy(name)
		deleted[*api.Subnet](w, name)
	}
	assert.Len(t, w.fabric.snapshot().subnets, 1)
}

func TestRebootedGatewayIsRebuiltWithoutAnEvent(t *testing.T) {
	w := newWorld(t)
	w.application()
	w.stop()
	built, written := w.fabric.snapshot(), w.messages("metalbus.events.>")
	w.fabric.with(func() { w.fabric.equipment = noEquipment() })
	sweeping(w)
	w.start()
	w.until(func() bool { return reflect.DeepEqual(built, w.fabric.equipment) })
	w.awaitCalls("Audit", 5)
	assert.Equal(t, written, w.messages("metalbus.events.>"))
	assert.Empty(t, w.logs.All())
}

func TestSweepMendsDriftAndLeavesOtherHostsAlone(t *testing.T) {
	w := newWorld(t, sweeping)
	w.application()
	w.host("taken")
	because[*api.Host](w, "taken", api.ConditionWired, "Provisioning")
	edit(w, "taken", func(h *api.Host) { h.Status.Unavailable = &api.Notice{Reason: "Taken"} })
	w.subnet("marker", "main", "10.0.1.0/24") // its being ready shows that the edit was seen
	ready[*api.Subnet](w, "marker")
	w.awaitCalls("Audit", 2)

	built := w.fabric.snapshot()
	delete(built.hosts, "taken")
	w.fabric.with(func() { w.fabric.equipment = noEquipment() })
	w.awaitCalls("Audit", 3)
	w.until(func() bool { return reflect.DeepEqual(built, w.fabric.equipment) })
}

func TestRunningInstanceStaysAttachedAndEditableWhileItsSubnetFlaps(t *testing.T) {
	w := newWorld(t, sweeping)
	w.application()
	w.fabric.fail("EnsureSubnet")
	because[*api.Subnet](w, "main", api.ConditionReady, reasonManagerError)
	respecify(w, "ssh", func(g *api.SecurityGroup) { g.Spec.Ingress = nil })
	ready[*api.SecurityGroup](w, "ssh")
	assert.Empty(t, w.port("web", 0).Untagged().Ingress)

	w.fabric.fail("Wire")
	because[*api.Host](w, "web", api.ConditionWired, reasonManagerError)
	w.awaitCalls("Wire", 2)
	assert.True(t, current[*api.Instance](w, "web").Status.IsTrue(attachments))
}

func TestStampWithNoRecordIsReportedOnceAndNeverRemoved(t *testing.T) {
	w := newWorld(t, sweeping)
	w.fabric.with(func() { w.fabric.subnets["stray"] = fabric.Subnet{ID: "stray", Segment: 150} })
	assert.Contains(t, because[*api.NetworkClass](w, "standard", api.ConditionDriftFound, "NoRecord"), "VLAN 150")
	w.restart()
	w.awaitCalls("Audit", 6)
	assert.Contains(t, w.fabric.snapshot().subnets, "stray")
	assert.Len(t, records.Reports(w.Log).Get("networking").Findings, 1)

	w.fabric.with(func() { delete(w.fabric.subnets, "stray") })
	await(w, "standard", func(c *api.NetworkClass) bool { return c.Status.Condition(api.ConditionDriftFound).Status == "" })
	assert.Empty(t, records.Reports(w.Log).Get("networking").Findings)
	history := fmt.Sprint(w.happened(resource.KeyFor[*api.NetworkClass](api.Fleet, "standard")))
	assert.Equal(t, 1, strings.Count(history, string(events.DriftFound)))
}

// forgetful is a manager whose equipment restarts when it is told to.
type forgetful struct {
	*fake
	restarts chan struct{}
}

func (f forgetful) Watch(ctx context.Context, forgot func()) {
	select {
	case <-f.restarts:
		forgot()
	case <-ctx.Done():
	}
}

func TestEquipmentThatHasForgottenIsToldAgainAtOnce(t *testing.T) {
	restarts := make(chan struct{})
	w := newWorld(t, func(w *world) { w.managers[0].Driver = forgetful{w.fabric, restarts} })
	w.running("web", on("main"))
	entered, release := w.fabric.block("Wire")
	defer release()
	close(restarts)
	w.reach(entered)
}
