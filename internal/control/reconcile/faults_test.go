package reconcile

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
)

func TestThousandResourcesThatFailForOneCauseWriteAFewLines(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	f := newFaults(zap.New(core))
	each := func(step string, err error) {
		for n := range 1000 {
			f.note(&eventlog.Entry{Key: resource.Key{Name: fmt.Sprint(n)}, Cause: eventlog.Cause{CorrelationID: "request"}}, step, err)
		}
	}
	for range 3 {
		each("claim", errors.New("refused"))
	}
	assert.Equal(t, 1000, f.count())
	assert.Equal(t, faultBurst, logs.FilterField(zap.String("correlationid", "request")).Len())

	each("claim", nil)
	assert.Zero(t, f.count())
	assert.Equal(t, 1, logs.FilterField(zap.Int("unlogged", 1000-faultBurst)).Len())
	each("claim", errors.New("it flaps"))
	each("claim", nil)
	assert.Len(t, logs.TakeAll(), 2*faultBurst+1)

	each("wipe", errors.New("another step's fault is news"))
	assert.Equal(t, faultBurst, logs.Len())
}
