package histories

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

const moment = api.Duration(100 * time.Millisecond)

// run is one history under way.
type run struct {
	model
	t     *testing.T
	site  *site.Site
	stage *stage
	total *tally
	// changed is raised by every event.
	changed reconcile.Signal
	ids     int
	sent    []sent
	trace   []string
}

type sent struct {
	request
	id      string
	outcome events.Outcome
}

func noticeSoon(c *config.Config) {
	c.Health.Interval, c.Provisioning.InventoryInterval, c.Networking.ResyncInterval = moment, 4*moment, 10*moment
	c.Provisioning.ForceGrace, c.Provisioning.PowerOffGrace, c.Provisioning.ShutdownTimeout = moment, moment, 5*moment
}

func runHistory(t *testing.T, seed uint64, total *tally) {
	h := generate(seed)
	r := &run{t: t, total: total, changed: reconcile.NewSignal(), model: model{
		wishes: map[resource.Key]*wish{}, asked: map[string]*work{}, troubled: map[string]bool{}, unbootable: map[string]bool{}, limited: map[string]bool{},
	}}
	t.Cleanup(func() { r.report(seed, h) })
	r.start(h)
	for n, op := range h.ops {
		r.note("%d. %s: %s", n+1, op.sort, op.text)
		op.do(r)
		total.add("operations", 1)
		total.add("operations: "+op.sort, 1)
	}
	r.note("the last rest")
	r.rest()
	r.check()
	r.note("everything is deleted")
	for _, f := range h.lastFaults {
		r.note("fault: %s", f)
		r.stage.arm(f)
	}
	r.deleteAll()
	r.rest()
	r.tallyEvents(r.check())
	total.add("histories", 1)
}

func (r *run) start(h history) {
	t, artifacts := r.t, r.t.ArtifactDir()
	r.site = site.Start(t, dev.Options{Hosts: h.hosts, Without: daemon.Services(), Logger: zap.NewNop(), Configure: func(c *config.Config) {
		noticeSoon(c)
		c.Remediation.MaxRepairs = h.maxRepairs
	}})
	r.site.Unchecked = true // the history ends with a stricter check
	t.Cleanup(func() { r.keepEvidence(artifacts) })
	output, err := os.Create(filepath.Join(artifacts, "services.log"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, output.Close()) })
	r.stage = startStage(t, r.site, h.layout, daemon.NewLogger(output, zapcore.InfoLevel), r.total)
	for _, kind := range api.Kinds() {
		r.site.Daemon.Log.WatchEntries(t.Context(), kind, func(_, _ *eventlog.Entry) { r.changed.Raise() })
	}

	admin := r.site.Admin
	for _, tenant := range tenants {
		admin.Reach(admin.Apply(site.Named(tenant, &api.Tenant{})))
		for _, o := range backNetwork() {
			r.request(request{key: keyOf(tenant, back, o), object: o})
		}
	}
	for _, host := range site.AwaitAll(admin, func(all map[string]*api.Host) bool { return len(all) == h.hosts }) {
		r.wishes[resource.KeyOf(host)] = &wish{object: &api.Host{}, uid: host.Metadata.UID, generation: 1}
	}
	r.labelRacks()
}

func (r *run) note(format string, args ...any) {
	r.trace = append(r.trace, time.Now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (r *run) report(seed uint64, h history) {
	if r.t.Failed() {
		r.t.Logf("seed %d, on %d hosts, with the processes %v:\n%s\nTo run it again, from test/, and keep the log and the journal:\n"+
			"go test ./histories -run RandomHistories -seed %[1]d -count 20 -failfast -artifacts", seed, h.hosts, h.layout, strings.Join(r.trace, "\n"))
	}
}

func (r *run) keepEvidence(dir string) {
	if !r.t.Failed() {
		return
	}
	e := site.Gather(r.t, r.site.Daemon.Bus.JS, r.site.Config, r.site.Rack.URL)
	var stored []json.RawMessage
	for _, event := range e.Events {
		stored = append(stored, event)
	}
	text, err := json.Marshal(map[string]any{"events": stored, "journal": e.Journal, "hosts": e.Hosts, "fabric": e.Fabric})
	require.NoError(r.t, err)
	require.NoError(r.t, os.WriteFile(filepath.Join(dir, "evidence.json"), text, 0o600))
}

func (r *run) nextID() string {
	r.ids++
	return fmt.Sprint(r.ids)
}

// send returns a request's outcome, whatever crashes meanwhile.
func (r *run) send(asked request, id string) (outcome events.Outcome) {
	ctx, cancel := context.WithTimeout(r.t.Context(), site.Patience)
	defer cancel()
	c := r.site.Admin.Client.For(asked.key.Tenant)
	if asked.key.Tenant == dev.Tenant && !asked.force {
		c = r.site.Client
	}
	kind, _ := api.LookupKind(asked.key.Kind)
	var err error
	if asked.delete {
		outcome, err = c.Delete(ctx, kind, asked.key.Name, events.DeletionRequest{Metadata: asked.only, Force: asked.force}, client.WithID(id))
	} else {
		asked.object.Head().Metadata = api.Metadata{Name: asked.key.Name, UID: asked.only.UID, Generation: asked.only.Generation}
		outcome, err = c.Apply(ctx, asked.object, client.WithID(id))
	}
	if rejected := (*client.RejectedError)(nil); !errors.As(err, &rejected) {
		require.NoError(r.t, err)
	}
	r.note("      request %s, %s: %s", id, asked.key, answerOf(outcome))
	r.total.add("requests", 1)
	return outcome
}

func (r *run) request(asked request) {
	id, journal := r.nextID(), len(r.site.Rack.Journal())
	outcome := r.send(asked, id)
	require.NoError(r.t, r.follow(asked, outcome, journal))
	r.sent = append(r.sent, sent{asked, id, outcome})
}

// repeat leaves the model as it is, so any effect shows as a difference later.
func (r *run) repeat(n int) {
	first := r.sent[n%len(r.sent)]
	require.Equal(r.t, first.outcome, r.send(first.request, first.id), "the outcome of a repeat")
}

func (r *run) recover(host string) {
	key := resource.KeyFor[*api.Host](api.Fleet, host)
	r.request(request{key: key, object: &api.Host{Spec: api.HostSpec{RecoverTrigger: r.wishes[key].generation}}})
}

// inUse returns the nth host that an instance runs on, or else the nth of all.
func (r *run) inUse(n int) string {
	all := r.site.Rack.Hosts()
	used := slices.DeleteFunc(slices.Clone(all), func(host string) bool { return r.instanceOn(host) == nil })
	if len(used) == 0 {
		used = all
	}
	r.note("      that is %s", used[n%len(used)])
	return used[n%len(used)]
}

func (r *run) instanceOn(host string) *api.Instance {
	if h, ok := eventlog.Get[*api.Host](r.site.Daemon.Log, api.Fleet, host); ok && h.Status.Owner != nil {
		i, _ := eventlog.Get[*api.Instance](r.site.Daemon.Log, h.Status.Owner.Tenant, h.Status.Owner.Name)
		return i
	}
	return nil
}

func never() bool { return false }

// await returns once holds does, or that many health sweeps have passed.
func (r *run) await(sweeps int, holds func() bool) {
	patience := time.NewTimer(site.Patience)
	defer patience.Stop()
	for until := r.stage.sweeps.Load() + int64(sweeps); r.stage.sweeps.Load() < until && !holds(); {
		select {
		case <-r.changed:
		case <-r.stage.swept:
		case <-patience.C:
			require.FailNow(r.t, "the health sweeps have stopped")
		}
	}
}

func (r *run) deleteAll() {
	for key, w := range r.wishes {
		if protected(w.object) {
			unprotected := &api.Instance{Spec: w.object.(*api.Instance).Spec}
			unprotected.Spec.DeletionProtection = new(false)
			r.request(request{key: key, object: unprotected})
		}
		if _, isHost := w.object.(*api.Host); !isHost {
			r.request(request{key: key, delete: true})
		}
	}
}
