package sim_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim"
)

// BenchmarkSavedChange shows whether a change costs more in a larger rack.
func BenchmarkSavedChange(b *testing.B) {
	for _, hosts := range []int{10, 10_000} {
		b.Run(fmt.Sprint(hosts, " hosts"), func(b *testing.B) {
			rack, err := sim.Start(b.Context(), sim.Options{Dir: b.TempDir(), Hosts: hosts, Instant: true})
			require.NoError(b, err)
			defer rack.Close()
			for i := 0; b.Loop(); i++ {
				require.NoError(b, rack.SetHealth(fmt.Sprint("word-", i), fmt.Sprint("host-", i%hosts+1)))
			}
		})
	}
}
