package histories

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const (
	cluster = "cluster"
	// rack is the label that puts the odd hosts in rack 1, and the even ones in rack 0.
	rack = "rack"
)

// addCapacity mixes operations on who gets which host into a history. They have
// dice of their own, so that they leave the rest of it as it is.
func (h *history) addCapacity(seed uint64) {
	d := dice{Rand: rand.New(rand.NewPCG(seed, 1)), hosts: h.hosts}
	shapes := map[string]api.InstancePoolSpec{}
	for _, tenant := range tenants {
		shapes[tenant] = api.InstancePoolSpec{AllOrNone: d.oneIn(2), Placement: pick(d, api.Placement{}, api.Placement{Together: rack}, api.Placement{Spread: rack})}
	}
	for range 4 {
		for _, s := range []sort{
			{name: "reservation", make: dice.reservation},
			{name: "quota", make: dice.quota},
			{name: "cluster", make: func(d dice) (string, func(*run)) { return d.cluster(shapes, false) }},
			{name: "rollout", make: func(d dice) (string, func(*run)) { return d.cluster(shapes, true) }},
		} {
			text, do := s.make(d)
			h.ops = slices.Insert(h.ops, d.IntN(len(h.ops)), operation{s.name, text, do})
		}
	}
	// Later on hosts are scarce, so one pool is made while there are some, and is rolled out amid the first faults.
	first := pick(d, tenants...)
	only := map[string]api.InstancePoolSpec{first: shapes[first]}
	text, do := d.cluster(only, false)
	opening := []operation{{"cluster", text, do}, {"rest", "until all is as the model says", (*run).rest}}
	text, do = d.cluster(only, true)
	h.ops = slices.Insert(h.ops, d.IntN(5), operation{"rollout", text, do})
	text, do = applyOrDelete(resource.KeyFor[*api.InstancePool](first, cluster), nil, true)
	h.ops = slices.Concat(opening, slices.Insert(h.ops, 15+d.IntN(10), operation{"cluster", text, do}))
}

func TestFixedSeedsHaveWholePoolsAndBothPlacements(t *testing.T) {
	var texts []string
	for _, seed := range fixedSeeds {
		for _, op := range generate(seed).ops {
			texts = append(texts, op.text)
		}
	}
	for _, words := range []string{"whole true", "{Together:rack", "Spread:rack", "apply reservation"} {
		assert.Contains(t, fmt.Sprint(texts), words)
	}
}

func (r *run) labelRacks() {
	for n, host := range r.site.Rack.Hosts() {
		labels := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "%d"}}}`, rack, (n+1)%2)
		_, err := r.site.Admin.Client.ApplyJSON(r.site.Admin.Ctx(), api.KindOf(&api.Host{}), host, labels)
		require.NoError(r.t, err)
	}
}

func (d dice) reservation() (string, func(*run)) {
	tenant := pick(d, tenants...)
	spec := pick(d, api.ReservationSpec{Count: 1}, api.ReservationSpec{Count: 2}, api.ReservationSpec{HostSelector: map[string]string{rack: "0"}})
	spec.Tenant, spec.HostType = tenant, hardware.ResourceClass
	return applyOrDelete(resource.KeyFor[*api.Reservation](api.Fleet, tenant), &api.Reservation{Spec: spec}, d.oneIn(5))
}

func (d dice) quota() (string, func(*run)) {
	tenant, quota := pick(d, tenants...), pick(d, nil, map[string]int{hardware.ResourceClass: 2 + d.IntN(3)})
	return fmt.Sprintf("%s may have %v", tenant, quota), func(r *run) {
		r.send(request{key: resource.KeyFor[*api.Tenant](api.Fleet, tenant), object: &api.Tenant{Spec: api.TenantSpec{HostQuota: quota}}}, r.nextID())
		r.limited[tenant] = quota != nil
	}
}

// cluster edits the image too, which only a rollout may put on a member.
func (d dice) cluster(shapes map[string]api.InstancePoolSpec, rollOut bool) (string, func(*run)) {
	tenant, most := pick(d, slices.Sorted(maps.Keys(shapes))...), 1+d.IntN(2)
	key, spec, image := resource.KeyFor[*api.InstancePool](tenant, cluster), shapes[tenant], site.Image
	image.URL += fmt.Sprint(".", d.IntN(100))
	spec.HostSets = []api.HostSet{{HostType: hardware.ResourceClass, Replicas: 2 + d.IntN(2)}}
	spec.Instance = api.InstanceSpec{Image: &image, AllowReplace: true}
	return fmt.Sprintf("%s %v %s", key, spec.HostSets, clusterSummary(spec)), func(r *run) {
		asked := &api.InstancePool{Spec: spec}
		if w := r.live(key); w != nil && rollOut {
			asked.Spec.Rollout = api.Rollout{Trigger: w.generation, MaxUnavailable: &api.CountOrPercent{Value: most}}
		}
		r.request(request{key: key, object: asked})
	}
}

func clusterSummary(s api.InstancePoolSpec) string {
	return fmt.Sprintf("of %s, whole %t, %+v, rollout %d", s.Instance.Image.URL, s.AllOrNone, s.Placement, s.Rollout.Trigger)
}

// overQuota is true of a refusal that the model cannot foresee, since it does not know
// when members come and deletions end. The checker sees to it that none is missed.
func (m *model) overQuota(r request, got answer) bool {
	return got.refusal == events.CodeQuotaExceeded && m.limited[r.key.Tenant] && m.live(r.key) == nil
}

func atQuota(log *eventlog.Log, name string) bool {
	tenant, _ := eventlog.Get[*api.Tenant](log, api.Fleet, name)
	limit, limited := tenant.Spec.HostQuota[hardware.ResourceClass]
	others := func(i *api.Instance) bool { return i.Metadata.Tenant != name }
	return limited && len(slices.DeleteFunc(eventlog.List[*api.Instance](log), others)) >= limit
}

func membersOf(log *eventlog.Log, pool string) []*api.Instance {
	return slices.DeleteFunc(eventlog.List[*api.Instance](log), func(i *api.Instance) bool {
		return cmp.Or(i.Metadata.Owner, &api.OwnerRef{}).UID != pool
	})
}

// judgePool allows too few members only at the quota, and a rollout only while it waits for a member.
func judgePool(log *eventlog.Log, p *api.InstancePool) string {
	members, replicas := membersOf(log, p.Metadata.UID), p.Spec.HostSets[0].Replicas
	rollout := cmp.Or(p.Status.Rollout, &api.RolloutStatus{})
	switch n := len(members); {
	case n > replicas || n < replicas && !atQuota(log, p.Metadata.Tenant) || p.Status.Wanted != replicas:
		return fmt.Sprintf("has %d members", n)
	case rollout.Trigger != p.Spec.Rollout.Trigger:
		return "has not taken up its rollout"
	case rollout.State == api.RolloutRunning && !slices.ContainsFunc(members, func(i *api.Instance) bool { return i.Status.Host != nil && !resource.AtGoal(i) }):
		return "has not ended its rollout"
	}
	return ""
}

// lacksMembers is true of an instance whose pool is short of some.
func lacksMembers(log *eventlog.Log, i *api.Instance) bool {
	p := poolOf(log, i)
	return p != nil && len(membersOf(log, p.Metadata.UID)) < p.Spec.HostSets[0].Replicas
}

func poolOf(log *eventlog.Log, i *api.Instance) *api.InstancePool {
	p, _ := eventlog.Get[*api.InstancePool](log, i.Metadata.Tenant, cmp.Or(i.Metadata.Owner, &api.OwnerRef{}).Name)
	return p
}

// withinReach gives the hosts that reservations, waiting pools and its own pool leave to the instance.
func withinReach(log *eventlog.Log, i *api.Instance, hosts []*api.Host) []*api.Host {
	var spec api.InstancePoolSpec
	var uid, home string
	needed, racks := 1, map[string][]*api.Host{}
	if p := poolOf(log, i); p != nil {
		spec, uid = p.Spec, p.Metadata.UID
		waiting := 0
		for _, member := range membersOf(log, uid) {
			if member.Status.Host != nil && spec.Placement.Together != "" {
				h, _ := eventlog.Get[*api.Host](log, api.Fleet, member.Status.Host.Name)
				home = h.Metadata.Labels[rack]
			} else if member.Status.Attempts.Serial == 0 {
				waiting++
			}
		}
		if spec.AllOrNone && i.Status.Attempts.Serial == 0 {
			needed = waiting
		} else if spec.Placement.Together != "" && home == "" {
			needed = spec.HostSets[0].Replicas // with fewer it may wait for a larger rack
		}
	}
	for _, h := range hosts {
		reserved, kept, at := resource.ReservedFor(h), cmp.Or(h.Status.KeptFor, &api.Owner{UID: uid}).UID, h.Metadata.Labels[spec.Placement.Together]
		if resource.Obstacle(h) == "" && (reserved == "" || reserved == i.Metadata.Tenant) && kept == uid && (home == "" || at == home) {
			racks[at] = append(racks[at], h)
		}
	}
	var reach []*api.Host
	for _, free := range racks {
		if len(free) >= needed {
			reach = append(reach, free...)
		}
	}
	return reach
}

// capacityForgeries break the rules on reservations, quotas, placement and rollouts.
var capacityForgeries = []forged{
	{func(f *forgery) {
		forge(f, "host-1", func(h *api.Host) { h.Status.Reservation = &api.Owner{Tenant: "other", Name: "r", UID: "r"} })
		forge(f, "host-2", func(h *api.Host) { h.Status.Owner = nil })
		f.add(&api.Reservation{Spec: api.ReservationSpec{Tenant: "other", HostType: hardware.ResourceClass}, Status: api.ReservationStatus{Wanted: 2}}, api.Fleet, "r")
		forge(f, "demo", func(t *api.Tenant) { t.Spec.HostQuota = map[string]int{hardware.ResourceClass: 2} })
		f.add(site.Instance("c"), "demo", "c")
		f.add(site.Instance("d"), "demo", "d")
	}, expected{12: {"is reserved for other, and tenant demo has it", "1 are marked for it", "is free for anyone", "over the quota"}}},
	{func(f *forgery) {
		spec := api.InstancePoolSpec{HostSets: []api.HostSet{}, Placement: api.Placement{Together: "metalbus.io/rack"}, Rollout: api.Rollout{Trigger: 1}}
		f.add(&api.InstancePool{Spec: spec}, "demo", "p")
		owner := forge(f, "host-2", func(*api.Host) {}).Status.Owner
		forge(f, "host-2", func(h *api.Host) { h.Status.Owner, h.Metadata.Labels["metalbus.io/rack"] = nil, "far" })
		forge(f, "host-2", func(h *api.Host) { h.Status.Owner = owner })
		for _, name := range []string{"a", "b"} {
			forge(f, name, func(i *api.Instance) {
				i.Metadata.Owner, i.Metadata.Annotations = &api.OwnerRef{Kind: "InstancePool", Name: "p", UID: "p"}, map[string]string{"metalbus.io/rollout": "1"}
			})
		}
	}, expected{12: {"is to be together"}, 13: {"no raised trigger asked for", "over its maxUnavailable"}}},
}

// add forges the first event of a resource, whose uid is its name.
func (f *forgery) add(o api.Object, tenant, name string) {
	kind := api.KindOf(o)
	*o.Head() = api.Header{APIVersion: api.Version, Kind: kind.Name, Metadata: api.Metadata{
		Tenant: tenant, Name: name, UID: name, Generation: 1, Revision: 1, CreatedAt: resource.Now(),
	}}
	o.Common().Phase = api.PhasePending
	event := f.last[resource.KeyFor[*api.Instance]("demo", "a")]
	event.Type, event.Subject = events.Type(kind, events.Created), name
	var err error
	event.Data, err = json.Marshal(o)
	require.NoError(f.t, err)
	raw, err := json.Marshal(event)
	require.NoError(f.t, err)
	f.Events = append(f.Events, raw)
}
