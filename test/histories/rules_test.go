package histories

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/invariants"
	"github.com/metalbus/metalbus/test/site"
)

// forgery is the evidence of a sound installation, to be falsified. In it the
// instance a runs on host-1 with an external address, and b on host-2.
type forgery struct {
	invariants.Evidence
	t *testing.T
	// last has each resource's last event.
	last map[resource.Key]events.Event
}

// forge adds the event that change makes of a resource's last, and returns its data.
func forge[T api.Object](f *forgery, name string, change func(T)) (o T) {
	key := resource.KeyFor[T](dev.Tenant, name)
	if api.KindOf(o).Fleet {
		key.Tenant = api.Fleet
	}
	event := f.last[key]
	next, err := event.Object()
	require.NoError(f.t, err)
	next.Head().Metadata.Revision++
	change(next.(T))
	event.Data, err = json.Marshal(next)
	require.NoError(f.t, err)
	raw, err := json.Marshal(event)
	require.NoError(f.t, err)
	f.Events, f.last[key] = append(f.Events, raw), event
	return next.(T)
}

func (f *forgery) instance(name string) *api.Instance { return forge(f, name, func(*api.Instance) {}) }

// act repeats the boot of host-1, changed.
func (f *forgery) act(change func(*hardware.Action)) {
	a := *f.Journal[slices.IndexFunc(f.Journal, func(a *hardware.Action) bool { return a.Host == "host-1" && a.Kind == hardware.Boot })]
	change(&a)
	f.Journal = append(f.Journal, &a)
}

func (f *forgery) end(name string) *api.Instance {
	return forge(f, name, func(i *api.Instance) {
		i.Metadata.Deletion = &api.Deletion{RequestedAt: resource.Now(), FinishedAt: resource.Now()}
	})
}

func (f *forgery) giveHost1(to *api.Owner) {
	forge(f, "host-1", func(h *api.Host) { h.Status.Owner = to })
}

func (f *forgery) repair(name string, r api.Remediation) {
	r.Policy, r.State, r.Serial, r.Attempts = "reboot", api.RemediationRequested, 1, 1
	forge(f, name, func(i *api.Instance) { i.Status.Remediation = &r })
}

func (f *forgery) drop(kind string) {
	f.Fabric = slices.DeleteFunc(slices.Clone(f.Fabric), func(thing fabric.Stamped) bool { return thing.Kind == kind })
}

type forged struct {
	falsify func(*forgery)
	words   expected
}

// forgeries cover the rules that no planted fault reaches.
var forgeries = []forged{
	{func(f *forgery) {
		a := f.instance("a")
		forge(f, "b", func(b *api.Instance) {
			b.Status.Host, b.Status.NetworkAttachments = a.Status.Host, a.Status.NetworkAttachments
		})
		claim := f.Claims[0].Subject
		f.Claims = append(f.Claims, invariants.Record{Subject: claim, Data: []byte(`{"holder":{"uid":"x"}}`)}, invariants.Record{Subject: claim, Data: []byte(`{}`)})
	}, expected{1: {"both have host host-1", "both have address", "went straight from", "names no holder"}}},
	{func(f *forgery) {
		f.giveHost1(nil)
		f.giveHost1(new(resource.OwnerOf(f.instance("b"))))
		f.end("a")
	}, expected{1: {"holds 2 hosts"}, 2: {"was released by", "without a confirmed wipe", "without a confirmed detach", "the rack has not wiped"}}},
	{func(f *forgery) {
		f.act(func(a *hardware.Action) { a.Instance = "someone else" })
		f.act(func(a *hardware.Action) { a.Extra, a.Kind = nil, hardware.Wipe })
	}, expected{2: {"wiped while on a tenant's subnet"}, 3: {"while it was someone else's", "without a stamp"}, 5: {"was wiped under instance demo/a"}}},
	{func(f *forgery) {
		f.end("a")
		f.instance("a")
	}, expected{5: {"outlives its owner", "still claimed", "still has the stamp", "stored data of deleted", "the claim ", "event after its deletion"}}},
	{func(f *forgery) {
		f.SecretUsers = nil
		f.drop("subnet")
		f.drop("translation")
		f.Hosts = []backend.Host{}
		f.act(func(a *hardware.Action) { a.Places, a.Running = []hardware.Place{{}}, hardware.Firmware })
		forge(f, "b", func(b *api.Instance) { b.Metadata.Generation++ })
	}, expected{
		5: {"stored data of instance demo/a is gone", "subnet demo/default is gone"},
		6: {"forwards nothing", "does not have its stamp", "should be On", "no port of its host", "nothing to boot", "says nothing of its generation 2"},
	}},
	{func(f *forgery) {
		forge(f, "a", func(a *api.Instance) { a.Metadata.Revision++ })
		forge(f, "b", func(b *api.Instance) { b.Metadata.UID = "another" })
		f.Events = append(f.Events, []byte(`{}`))
	}, expected{5: {"without a deletion"}, 7: {"went from revision", "begins again", "not well formed"}}},
	{func(f *forgery) {
		for _, name := range []string{"a", "b"} {
			forge(f, name, func(i *api.Instance) {
				i.Spec.RunStrategy = api.RunHalted
				resource.SetCondition(i, api.Condition{Type: api.ConditionHealthy, Status: api.False, Reason: "CriticalError", Message: "forged"})
			})
		}
		f.repair("b", api.Remediation{Strategy: api.StrategyReboot})
		f.repair("a", api.Remediation{Strategy: api.StrategyReplace})
		forge(f, "a", func(a *api.Instance) { a.Status.Leaving = api.LeavingReplaced })
	}, expected{8: {"over the maxUnhealthy", "though it is halted", "never asked for", "its tenant's consent"}}},
	{func(f *forgery) {
		f.act(func(a *hardware.Action) { a.Fallthrough = true })
		forge(f, "a", func(a *api.Instance) {
			a.Spec.DeletionProtection, a.Status.Install.State = new(true), api.InstallWriting
			a.Status.Install.Serial++
		})
		forge(f, "host-2", func(h *api.Host) { h.Status.Wipe = api.WipeRunning })
	}, expected{
		4: {"is left running"},
		9: {"reinstalled though it is protected", "reinstalled though nobody asked", "demo/b is not deleted"},
	}},
	{func(f *forgery) {
		f.act(func(a *hardware.Action) { a.Kind, a.At = hardware.Deploy, time.Now() })
		wipeFor := func(owner *api.Owner) {
			forge(f, "host-1", func(h *api.Host) { h.Status.Owner, h.Status.Wipe = owner, "" })
			forge(f, "host-1", func(h *api.Host) { h.Status.Wipe = api.WipeRunning })
		}
		wipeFor(new(resource.OwnerOf(forge(f, "a", func(a *api.Instance) {
			a.Spec.DeletionProtection, a.Metadata.Deletion = new(true), &api.Deletion{RequestedAt: resource.Now()}
		}))))
		wipeFor(nil)
		wipeFor(new(resource.OwnerOf(forge(f, "host-1", func(h *api.Host) {
			h.Status.Wipe = ""
			h.Status.Quarantine = &api.Notice{Reason: "Forged", Since: resource.Now()}
			h.Status.LastWipe = &api.Wipe{Owner: resource.OwnerOf(h), FinishedAt: resource.Now()}
		}))))
		f.giveHost1(new(resource.OwnerOf(f.instance("b"))))
	}, expected{9: {"had no install under way", "demo/a is protected", "for nobody", "nobody asked to recover"}, 10: {"nothing tells what its last wipe did"}}},
}

func TestEveryRuleOfTheCheckerCanFail(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	s.Admin.Reach(s.Admin.Apply(site.Named("reboot", &api.HealthPolicy{Spec: api.HealthPolicySpec{
		Strategy: api.StrategyReboot, MaxUnhealthy: &api.CountOrPercent{Value: 1},
	}})))
	s.Up(site.Instance("a", func(spec *api.InstanceSpec) { spec.AutoExternalIP, spec.UserData = true, "#cloud-config" }))
	s.Up(site.Instance("b"))
	site.AwaitAll(s.User, func(all map[string]*api.ExternalIPAttachment) bool {
		return site.Count(all, site.In[*api.ExternalIPAttachment](api.PhaseReady)) == 1
	})
	sound, last := gather(t, s), map[resource.Key]events.Event{}
	require.NoError(t, invariants.Check(sound))
	sound.Idle, sound.Later = true, nil
	for _, raw := range sound.Events {
		var event events.Event
		require.NoError(t, json.Unmarshal(raw, &event))
		o, err := event.Object()
		require.NoError(t, err)
		last[resource.KeyOf(o)] = event
	}
	for _, c := range slices.Concat(forgeries, capacityForgeries) {
		f := &forgery{Evidence: sound, t: t, last: maps.Clone(last)}
		c.falsify(f)
		caught(t, f.Evidence, c.words)
	}
}
