//go:build bench

package bench

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// BenchmarkPlacement times a pool on a tenth of the fleet, until it is ready. Each sort
// has a new fleet, and is held against a plain pool.
func BenchmarkPlacement(b *testing.B) {
	const rack, hostType = "metalbus.io/rack", "metalbus.io/resource-class"
	measure := func(b *testing.B, spec api.InstancePoolSpec) burst {
		r, n := startRack(b, b.TempDir(), *fleetSize), *fleetSize/10
		defer r.stop()
		spec.HostSets, spec.Instance = []api.HostSet{{HostType: r.spec.HostType, Replicas: n}}, r.spec
		spec.Instance.HostType = ""
		writes, processor, start := r.countWrites(), r.processor(), time.Now()
		outcome, err := r.client.Apply(b.Context(), site.Named("workers", &api.InstancePool{Spec: spec}))
		require.NoError(b, err)
		r.awaitReady(n)
		_, err = r.client.Wait(b.Context(), client.GoalOf(outcome))
		require.NoError(b, err)
		return burst{instances: n, took: time.Since(start), processor: r.processor() - processor, writes: writes(), peak: r.mebibytes("VmHWM")}
	}
	plain := measure(b, api.InstancePoolSpec{})
	plain.figures().reportAs(b, "plain")
	for _, c := range []struct {
		name string
		spec api.InstancePoolSpec
	}{
		{"spread", api.InstancePoolSpec{Placement: api.Placement{Spread: rack}}},
		// No simulated rack is large enough, so the members are together by a label that all hosts share.
		{"together", api.InstancePoolSpec{Placement: api.Placement{Together: hostType}}},
		{"whole-together-spread", api.InstancePoolSpec{AllOrNone: true, Placement: api.Placement{Together: hostType, Spread: rack}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			placed := measure(b, c.spec)
			result := placed.figures()
			maps.Copy(result, ratio("s", placed.took.Seconds(), plain.took.Seconds()))
			result["cpu-ratio"] = placed.processor.Seconds() / plain.processor.Seconds()
			result.report(b)
		})
	}
}
