package crash

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// rig is a site whose services can be struck, with what stands behind its drivers.
type rig struct {
	*site.Site
	equipment
	t        *testing.T
	scenario scenario
	process  *process
	changed  reconcile.Signal
	output   output
	// counted is the tally after the last act.
	counted tally
}

func startRig(t *testing.T, d driver, s scenario) *rig {
	r := &rig{t: t, scenario: s, changed: reconcile.NewSignal()}
	r.equipment = r.simulated()
	// A test's own folder can be too deep for a socket.
	dir, err := os.MkdirTemp("", "crash")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r.options = dev.Options{Dir: dir, Hosts: s.hosts, Spares: s.spares, Without: daemon.Services(), Configure: r.configure}
	for _, equip := range d.equip {
		equip(r)
	}
	r.Site = site.Start(t, r.options)
	r.Unchecked = true // each life is
	for _, step := range r.started {
		step()
	}
	for _, kind := range api.Kinds() {
		r.Daemon.Log.WatchEntries(t.Context(), kind, func(_, _ *eventlog.Entry) { r.changed.Raise() })
	}
	r.Config.HTTP.Listen, r.Config.API.HTTP.Listen = "", ""
	r.process = startProcess(t, r.Config, daemon.NewLogger(&r.output, zap.InfoLevel))
	r.setUp()
	r.awaitFree(s.hosts)
	r.await("the default network", func() bool {
		return every(list[*api.Subnet](r), atGoal) && every(list[*api.SecurityGroup](r), atGoal)
	})
	return r
}

// configure puts off the sweeps that would mend what a fault has left undone.
func (r *rig) configure(c *config.Config) {
	const never, soon = api.Duration(time.Hour), api.Duration(100 * time.Millisecond)
	c.NATS.LeaseTTL = never
	c.Networking.ResyncInterval, c.Provisioning.InventoryInterval = never, never
	c.Networking.LeasePollInterval, c.Provisioning.PollInterval = soon, soon
	c.Provisioning.PowerOffGrace = never
	c.Remediation.ForgetAfter = api.Duration(time.Millisecond)
	if r.scenario.sweeps {
		c.Health.Interval = soon
	}
	for _, change := range r.changes {
		change(c)
	}
}

// lookAgain is the pause between looks at what the log does not announce.
const lookAgain = 50 * time.Millisecond

// await reads the site's own view, which does not crash with the services.
func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	r.awaitNo(func() string {
		if holds() {
			return ""
		}
		return "waited in vain for " + what
	})
}

func (r *rig) awaitNo(complaint func() string) {
	r.t.Helper()
	for deadline := time.Now().Add(*patience); ; {
		r.serveDHCP()
		problem := complaint()
		if problem == "" {
			return
		}
		if time.Now().After(deadline) || r.t.Failed() {
			require.FailNow(r.t, problem, r.describe())
		}
		select {
		case <-r.changed:
		case <-time.After(lookAgain):
		}
	}
}

// describe lists the resources that a life may wait for.
func (r *rig) describe() string {
	var text bytes.Buffer
	for _, kind := range api.Kinds() {
		for _, e := range r.Daemon.Log.Entries(kind) {
			if e.Exists() && (!atGoal(e.Object) || kind.Name == "Instance") {
				_ = json.NewEncoder(&text).Encode(e.Object) // it was JSON a moment ago
			}
		}
	}
	return text.String()
}

func atGoal[T api.Object](o T) bool {
	if i, ok := any(o).(*api.Instance); ok && i.Spec.ReinstallTrigger > i.Status.Attempts.ReinstallTrigger {
		return false
	}
	return o.Common().Phase == api.PhaseReady && o.Common().ObservedGeneration == o.Head().Metadata.Generation
}

func list[T api.Object](r *rig) []T { return eventlog.List[T](r.Daemon.Log) }

func (r *rig) entry(o api.Object) *eventlog.Entry {
	return r.Daemon.Log.Peek(resource.Key{Tenant: dev.Tenant, Kind: api.KindOf(o).Token(), Name: o.Head().Metadata.Name})
}

// current gives the stored resource of o's name, or nil.
func current[T api.Object](r *rig, o T) T {
	stored, _ := r.entry(o).Object.(T)
	return stored
}

func (r *rig) hostsIn(phase api.Phase) []*api.Host {
	return slices.DeleteFunc(list[*api.Host](r), func(h *api.Host) bool { return h.Status.Phase != phase })
}

func (r *rig) awaitFree(hosts int) {
	r.await("the free hosts", func() bool {
		free := r.hostsIn(api.PhaseAvailable)
		return len(free) == hosts && every(free, func(h *api.Host) bool {
			wired := h.Status.IsTrue(api.ConditionWired) && h.Status.Wired.Epoch == cmp.Or(h.Status.Wiring, &api.Wiring{}).Epoch
			return wired && h.Status.Condition(api.ConditionHealthy).Status != api.False
		})
	})
}

// build takes one resource after the other to its goal, so that the points are the same each time.
func (r *rig) build(objects ...api.Object) {
	for _, o := range objects {
		asked := r.Apply(o)
		r.await(o.Head().Metadata.Name+" to be ready", func() bool {
			now := r.entry(o).Object
			return now != nil && now.Head().Metadata.UID == asked.UID && now.Head().Metadata.Generation == asked.Generation && atGoal(now)
		})
	}
}

// demolish is the reverse of build.
func (r *rig) demolish(objects ...api.Object) {
	for _, o := range slices.Backward(objects) {
		r.Delete(o)
		r.await(o.Head().Metadata.Name+" to be gone", func() bool { return !r.entry(o).Exists() })
	}
}

// output is the services' log, which is shown for a life that fails.
type output struct {
	mu   sync.Mutex
	text []byte
}

func (o *output) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, line...)
	return len(line), nil
}

func (o *output) take() (text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	text, o.text = string(o.text), nil
	return text
}
