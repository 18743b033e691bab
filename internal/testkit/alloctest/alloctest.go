// Package alloctest lets tests bound the memory that some work takes.
package alloctest

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

// AtMost fails the test if work allocates more than so many MiB in all, which
// also bounds its peak. It counts the whole process, so t must not be parallel.
func AtMost(t testing.TB, mib uint64, work func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	assert.LessOrEqual(t, (after.TotalAlloc-before.TotalAlloc)>>20, mib, "MiB allocated")
}
