package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/reconcile"
)

func TestSweepsTakeATenthOfTheTimeAtMost(t *testing.T) {
	const s, interval = time.Second, 5 * time.Second
	var pace reconcile.Pace
	assert.Equal(t, 36*s, pace.After(4*s, interval))
	assert.Equal(t, 36*s, pace.After(4*s, interval))
	assert.Equal(t, 4900*time.Millisecond, pace.After(s/10, interval))
	assert.Equal(t, 900*time.Millisecond, pace.After(50*s, interval), "one stall")
}
