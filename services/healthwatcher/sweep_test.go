package healthwatcher

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSweepsArePacedByTheirCostAndNotByTheirWaits(t *testing.T) {
	var s sweeper
	assert.Equal(t, 900*time.Millisecond, s.rest(100*time.Millisecond, 100))
	assert.Equal(t, 900*time.Millisecond, s.rest(2*time.Second, 100), "during a burst")
	assert.Equal(t, 10*time.Second, s.rest(40*time.Second, 100), "a back end that has become slow is still left alone for a while")
	assert.Equal(t, 90*time.Second, s.rest(10*time.Second, 10_000), "a fleet that has grown")
}
