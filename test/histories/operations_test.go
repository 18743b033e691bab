package histories

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// edits each set one field. What a request leaves out must keep its value.
var edits = []struct {
	name  string
	apply func(r *request, spec *api.InstanceSpec, stored wish)
}{
	{"the first file", func(*request, *api.InstanceSpec, wish) {}},
	{"halted", func(_ *request, spec *api.InstanceSpec, _ wish) { spec.RunStrategy = api.RunHalted }},
	{"running", func(_ *request, spec *api.InstanceSpec, _ wish) { spec.RunStrategy = api.RunAlways }},
	{"a restart", func(_ *request, spec *api.InstanceSpec, w wish) { spec.RestartTrigger = w.generation + 1 }},
	{"a reinstall", func(_ *request, spec *api.InstanceSpec, w wish) {
		spec.ReinstallTrigger, spec.Image = w.generation+1, new(site.Image)
	}},
	{"protected", func(_ *request, spec *api.InstanceSpec, _ wish) { spec.DeletionProtection = new(true) }},
	{"unprotected", func(_ *request, spec *api.InstanceSpec, _ wish) { spec.DeletionProtection = new(false) }},
	{"the external address turned on or off", func(r *request, spec *api.InstanceSpec, w wish) {
		spec.AutoExternalIP, r.only = !spec.AutoExternalIP, events.Preconditions{UID: w.uid, Generation: w.generation}
	}},
	{"halted if at generation 2", func(r *request, spec *api.InstanceSpec, w wish) {
		spec.RunStrategy, r.only = api.RunHalted, events.Preconditions{UID: w.uid, Generation: 2}
	}},
	{"a mistyped image", func(_ *request, spec *api.InstanceSpec, w wish) {
		spec.ReinstallTrigger, spec.Image = w.generation+1, &api.Image{URL: mistyped, Checksum: site.Image.Checksum}
	}},
	{"a fixed field changed", func(_ *request, spec *api.InstanceSpec, w wish) {
		if w.object != nil {
			spec.HostType = "other"
		}
	}},
	{"other attachments", func(_ *request, spec *api.InstanceSpec, w wish) {
		spec.NetworkAttachments = layouts[(int(w.generation)+len(spec.NetworkAttachments))%len(layouts)]
	}},
}

var (
	bond    = &api.Bond{Interfaces: []string{"eth1", "eth2"}}
	layouts = [][]api.NetworkAttachment{
		{{Subnet: "default"}},
		{{Subnet: back, Tagged: true}, {Subnet: "default", Bond: bond, Primary: true}},
		{{Subnet: back}},
		{{Subnet: "default", Interface: "eth1", Primary: true}, {Subnet: back, Interface: "eth2"}},
		{{Subnet: "default", Interface: "eth2"}, {Subnet: "default", Interface: "eth1", Primary: true}},
	}
)

// mistyped gives 404 on the simulated rack.
const mistyped = "http://127.0.0.1:9/broken.qcow2"

func (d dice) spec() api.InstanceSpec {
	spec := site.Instance("").Spec
	spec.AutoExternalIP, spec.AllowReplace, spec.UserData = d.oneIn(2), !d.oneIn(6), pick(d, "", "#cloud-config")
	spec.NetworkAttachments = pick(d, nil, nil, layouts[1], layouts[2], layouts[3])
	return spec
}

func (d dice) apply() (string, func(*run)) {
	key, fresh, edit := d.instanceKey(), d.spec(), edits[pick(d, 0, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 10, 11, 11, 11)]
	return fmt.Sprintf("%s: %s", key, edit.name), func(r *run) {
		i, stored := &api.Instance{Spec: fresh}, wish{}
		if w := r.live(key); w != nil {
			stored, i.Spec = *w, w.object.(*api.Instance).Spec
			i.Spec.RunStrategy, i.Spec.DeletionProtection, i.Spec.RestartTrigger, i.Spec.ReinstallTrigger = "", nil, 0, 0
		}
		asked := request{key: key, object: i}
		edit.apply(&asked, &i.Spec, stored)
		r.request(asked)
	}
}

func (d dice) delete() (string, func(*run)) {
	asked := request{key: d.instanceKey(), delete: true}
	if d.oneIn(8) {
		asked.only.UID = "00000000-0000-0000-0000-000000000000"
		return asked.key.String() + " under another uid", func(r *run) { r.request(asked) }
	}
	return asked.key.String(), func(r *run) { r.request(asked) }
}

func (d dice) force() (string, func(*run)) {
	key := d.instanceKey()
	return key.String(), func(r *run) { r.request(request{key: key, delete: true, force: true}) }
}

// recreate takes the name again as soon as it is free, if that is soon.
func (d dice) recreate() (string, func(*run)) {
	key, spec := d.instanceKey(), d.spec()
	return key.String(), func(r *run) {
		if r.request(request{key: key, delete: true}); r.live(key) == nil {
			r.await(5, func() bool { return !r.site.Daemon.Log.Peek(key).Exists() })
			r.request(request{key: key, object: &api.Instance{Spec: spec}})
		}
	}
}

func (d dice) repeat() (string, func(*run)) {
	n := d.IntN(1000)
	return fmt.Sprintf("an earlier request (%d)", n), func(r *run) { r.repeat(n) }
}

func (d dice) faults(n, within int) (faults []fault) {
	for range n {
		faults = append(faults, fault{
			blow:   pick(d, crashBefore, crashAfter, failure, failure, failure, lostAnswer, lostAnswer, lostAnswer),
			effect: pick(d, logWrite, logWrite, logWrite, rackCall, rackCall, rackRead), nth: 1 + d.IntN(within),
		})
	}
	return faults
}

func (d dice) fault() (string, func(*run)) {
	faults := d.faults(1+d.IntN(3), 15)
	return fmt.Sprint(faults), func(r *run) {
		for _, f := range faults {
			r.stage.arm(f)
		}
	}
}

func (d dice) pause() (string, func(*run)) {
	n := uint64(1 + d.IntN(40))
	return fmt.Sprintf("for %d writes", n), func(r *run) {
		until := r.site.Daemon.Log.Position() + n
		r.await(2, func() bool { return r.site.Daemon.Log.Position() >= until })
	}
}

func applyOrDelete(key resource.Key, o api.Object, remove bool) (string, func(*run)) {
	if remove {
		return "delete " + key.String(), func(r *run) { r.request(request{key: key, delete: true}) }
	}
	return fmt.Sprintf("apply %s %s", key, summary(o)), func(r *run) { r.request(request{key: key, object: o}) }
}

func (d dice) pool() (string, func(*run)) {
	tenant := pick(d, tenants...)
	if d.oneIn(5) {
		member := resource.KeyFor[*api.Instance](tenant, fmt.Sprint(pool, "-", 1+d.IntN(2)))
		return "delete " + member.String(), func(r *run) {
			got := answerOf(r.send(request{key: member, delete: true}, r.nextID()))
			require.True(r.t, got.result == events.ResultDeleting || got.refusal == events.CodeNotFound, got)
		}
	}
	p := &api.InstancePool{Spec: api.InstancePoolSpec{
		HostSets: []api.HostSet{{HostType: hardware.ResourceClass, Replicas: d.IntN(4)}},
		Instance: api.InstanceSpec{Image: new(site.Image), UserData: "#cloud-config", AutoExternalIP: tenant == dev.Tenant, AllowReplace: true},
	}}
	return applyOrDelete(resource.KeyFor[*api.InstancePool](tenant, pool), p, d.oneIn(4))
}

func backNetwork() []api.Object {
	return []api.Object{
		&api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "172.20.0.0/16"}},
		&api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: back, IPv4CIDR: "172.20.0.0/28"}},
	}
}

func keyOf(tenant, name string, o api.Object) resource.Key {
	return resource.Key{Tenant: tenant, Kind: api.KindOf(o).Token(), Name: name}
}

func (d dice) network() (string, func(*run)) {
	o := pick(d, backNetwork()...)
	return applyOrDelete(keyOf(pick(d, tenants...), back, o), o, d.oneIn(2))
}

func (d dice) policy() (string, func(*run)) {
	p := &api.HealthPolicy{Spec: api.HealthPolicySpec{
		Strategy:   pick(d, api.StrategyReboot, api.StrategyReboot, api.StrategyReplace, api.StrategyReplace, api.StrategyNotify),
		RetryLimit: 1 + d.IntN(2), MaxUnhealthy: &api.CountOrPercent{Value: 1 + d.IntN(3)}, Timeout: api.Duration(200 * time.Millisecond),
	}}
	return applyOrDelete(keyOf(api.Fleet, pick(d, "one", "one", "two"), p), p, d.oneIn(8))
}

// health waits for a repair, so that what follows meets it half done.
func (d dice) health() (string, func(*run)) {
	n, value := d.IntN(60), pick(d, "Critical", "Critical", "Critical", "Critical", "Warning", hardware.HealthLost, "OK", "OK")
	return fmt.Sprintf("a host in use (%d) is %s", n, value), func(r *run) {
		host := r.inUse(n)
		r.troubled[host] = r.troubled[host] || value == "Critical" || value == hardware.HealthLost
		require.NoError(r.t, r.site.Rack.SetHealth(value, host))
		r.await(6, func() bool {
			i := r.instanceOn(host)
			return value != "Critical" || i == nil || i.Status.Remediation != nil && i.Status.Remediation.Attempts > 0
		})
	}
}

func (d dice) hardware() (string, func(*run)) {
	host, broken := d.host(), pick(d, hardware.Faults...)
	return fmt.Sprintf("%s fails: %s", host, broken), func(r *run) {
		r.troubled[host] = r.troubled[host] || broken != hardware.FailNone
		r.unbootable[host] = r.unbootable[host] || broken == hardware.FailBoot
		require.NoError(r.t, r.site.Rack.Fail(host, broken))
	}
}

func (d dice) hostCommand() (string, func(*run)) {
	host := d.host()
	if d.oneIn(2) {
		return "recover " + host, func(r *run) { r.recover(host) }
	}
	h := &api.Host{Spec: api.HostSpec{Cordoned: new(d.oneIn(2))}}
	return applyOrDelete(keyOf(api.Fleet, host, h), h, false)
}
