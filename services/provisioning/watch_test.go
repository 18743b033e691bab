package provisioning

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestAnActionThatABriefLockRefusedIsRetriedAfterOneInventoryInterval(t *testing.T) {
	const id, action, interval = "node-1", "wipe", time.Hour
	p := &provisioner{Env: service.Env{Config: &config.Config{}, CheckLease: func() error { return nil }}}
	p.Config.Provisioning.InventoryInterval = api.Duration(interval)
	p.watcher = newWatcher(p)
	w, calls, wakes := p.watcher, 0, 0
	step := func() {
		_, err := p.act(&api.Instance{}, id, action, func() (bool, error) { calls++; return false, nil })
		assert.NoError(t, err)
		w.waiting[id].wake = func() { wakes++ }
	}
	// The lock comes and goes between looks, so each finds the same state.
	w.states = map[string]string{id: "wait call-back"}
	look := func() { w.notify(maps.Clone(w.waiting), maps.Clone(w.states)) }

	step()
	look()
	step()
	assert.Equal(t, 0, wakes, "there is no news yet")
	assert.Equal(t, 1, calls, "a step that something else wakes does not repeat the action")

	w.waiting[id].since = time.Now().Add(-interval - time.Second)
	look()
	look()
	assert.Equal(t, 1, wakes, "one wake-up for each interval")
	step()
	assert.Equal(t, 2, calls)
}
