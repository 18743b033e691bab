package eventlog_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestSyncSeesEachEarlierWriteOfAnotherProcess(t *testing.T) {
	b := logtest.New(t)
	other := b.Open(t, eventlog.Options{})
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for round := range 20 {
				name := fmt.Sprint("i-", caller, "-", round)
				logtest.Create(t, other, "acme", name, &api.Instance{})
				assert.NoError(t, b.Log.Sync(t.Context()))
				_, seen := eventlog.Get[*api.Instance](b.Log, "acme", name)
				assert.True(t, seen, name)
			}
		})
	}
	callers.Wait()
}

func TestSyncWritesNothingOnASingleServer(t *testing.T) {
	const calls = 200
	log := logtest.New(t).Log
	before := log.Position()
	for range calls {
		require.NoError(t, log.Sync(t.Context()))
	}
	assert.Less(t, log.Position()-before, uint64(calls/10), "only the view's own pulse writes")
}
