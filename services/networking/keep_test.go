package networking

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

func (f *fake) Keep(ctx context.Context, w fabric.Wiring) error {
	return f.call(ctx, "Keep", w.Host, func() error {
		assert.NotNil(f.t, w.Links[0].Untagged())
		return nil
	})
}

func store[T any](w *world, records eventlog.Records[T], key string, value *T) {
	require.NoError(w.t, records.Update(w.t.Context(), key, func(*T) (*T, error) { return value, nil }))
}

// take is a host's DHCP request.
func (w *world) take(lease fabric.Lease) error {
	var taken func(context.Context, fabric.Lease) error
	w.fabric.with(func() { taken = w.fabric.taken })
	return taken(w.t.Context(), lease)
}

func leaseOf(i *api.Instance) fabric.Lease {
	a := i.Status.NetworkAttachments[0]
	return fabric.Lease{MAC: a.MAC, Address: a.ReservedAddress, Handover: i.Status.Wiring.Handover}
}

// forget empties the equipment's hosts, so that any wiring shows.
func (w *world) forget() {
	w.stop()
	w.fabric.with(func() { clear(w.fabric.hosts); clear(w.fabric.counts) })
}

func (w *world) awaitKept(hosts int) {
	w.t.Helper()
	w.until(func() bool { return w.fabric.counts["Keep"] >= hosts })
}

func TestNoPortIsSetUntilTheHostsAreComparedAndNeverThoseOfAnothers(t *testing.T) {
	w := newWorld(t)
	own := w.running("own", on("main"))
	disputed := w.running("disputed", on("main"))
	w.running("taken", on("main"))
	w.forget()
	store(w, records.Comparisons(w.Log), records.ComparisonKey, &records.Comparison{})
	w.start()
	w.awaitKept(3)
	w.subnet("later", "main", "10.0.1.0/24")
	ready[*api.Subnet](w, "later")
	require.NoError(t, w.take(leaseOf(own)))
	assert.Empty(t, w.fabric.snapshot().hosts)

	for host, reason := range map[string]string{"disputed": resource.ReasonDisputed, "taken": resource.ReasonTaken} {
		edit(w, host, func(h *api.Host) { h.Status.Unavailable = &api.Notice{Reason: reason} })
	}
	store(w, records.Comparisons(w.Log), records.ComparisonKey, &records.Comparison{Answered: 1})
	w.running("new", on("main"))
	w.until(func() bool { return w.fabric.hosts["own"].Links != nil })
	assert.Len(t, w.fabric.snapshot().hosts, 2)
	assert.NoError(t, w.take(leaseOf(disputed)))

	w.move("taken", api.WiringIsolated)
	assert.Equal(t, []string{"isolated", "isolated", "isolated"}, places(w.fabric, "taken"))
}

func TestWhileTheLogIsInDoubtOnlyLeasesAreServed(t *testing.T) {
	w := newWorld(t)
	web := w.running("web", on("main"))
	w.forget()
	require.NoError(t, records.RaiseDoubt(t.Context(), w.Log, "Test", "writes were lost"))
	w.subnet("later", "main", "10.0.1.0/24")
	w.start()
	w.awaitKept(1)
	require.NoError(t, w.take(leaseOf(web)))

	store(w, records.Restores(w.Log), records.RestoreKey, &records.Restore{})
	store(w, records.Doubts(w.Log), "Test", nil)
	require.NoError(t, w.take(leaseOf(web)))
	w.fabric.with(func() {
		for _, method := range []string{"EnsureNetwork", "EnsureSubnet", "Wire"} {
			assert.Zero(t, w.fabric.counts[method], method)
		}
	})

	store(w, records.Restores(w.Log), records.RestoreKey, &records.Restore{Reviewed: true})
	ready[*api.Subnet](w, "later")
	w.until(func() bool { return len(w.fabric.hosts) == 1 })

	w.fabric.with(func() { clear(w.fabric.counts) })
	require.NoError(t, records.RaiseDoubt(t.Context(), w.Log, "Test", "a copy runs too"))
	w.awaitKept(1)
}

func TestEditsOfAnInstanceWriteNothingOnItsHost(t *testing.T) {
	w := newWorld(t)
	w.running("web", on("main"))
	host := resource.KeyFor[*api.Host](api.Fleet, "web")
	before := len(w.happened(host))
	for range 3 {
		i := respecify(w, "web", func(i *api.Instance) { i.Spec.AllowReplace = !i.Spec.AllowReplace })
		await(w, "web", func(now *api.Instance) bool { return now.Status.Wiring.Generation == i.Metadata.Generation })
		w.restart()
	}
	assert.Len(t, w.happened(host), before)
}

func TestReplacedCardIsFollowedAndItsLeaseDropped(t *testing.T) {
	const mac = "02:00:00:00:aa:01"
	w := newWorld(t)
	require.NoError(t, w.take(leaseOf(w.running("web", on("main")))))
	edit(w, "web", func(h *api.Host) { h.Status.Interfaces[0].MAC = mac })
	await(w, "web", func(i *api.Instance) bool { return i.Status.NetworkAttachments[0].MAC == mac })
	w.until(func() bool { port := w.fabric.hosts["web"].Links[0]; return port.MAC == mac && port.Untagged() != nil })
	require.NoError(t, w.Log.Sync(t.Context()))
	assert.Empty(t, records.Leases(w.Log).List())
}

func TestPortWritesItsFirmwaresLeaseAndItsSystemsOnceInABoot(t *testing.T) {
	w := newWorld(t)
	system := leaseOf(w.running("web", on("main")))
	firmware := system
	firmware.Firmware = true
	for boot := int64(1); boot <= 2; boot++ {
		edit(w, "web", func(i *api.Instance) { i.Status.Boot = &api.Boot{Serial: boot} })
		for _, lease := range []fabric.Lease{firmware, firmware, system, firmware, system} {
			require.NoError(t, w.take(lease))
		}
		assert.EqualValues(t, 2*boot, w.messages("metalbus.internal.lease.>"))
		require.NoError(t, w.Log.Sync(t.Context()))
		want := system
		want.Boot = boot
		assert.Equal(t, &want, records.Leases(w.Log).Get(records.LeaseKey(system.MAC)))
	}
}
