package crash

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// scenario is a round of acts that ends where it began. One round is a life.
// Its points are recorded, so a step that the product gains is covered without
// a change here.
type scenario struct {
	name  string
	hosts int
	// spares are in the rack, and not in the back end.
	spares int
	// sweeps makes health be read often.
	sweeps bool
	// setUp runs once for a site, without faults.
	setUp []act
	acts  []act
}

// act takes a site from rest to rest.
type act struct {
	name string
	do   func(*rig)
	// adds is all that it may do to the hardware.
	adds tally
	// atMost makes its boots a limit: a fault may use up an attempt at a repair.
	atMost bool
	// removes is true if it leaves less on the equipment.
	removes bool
}

// tally is the back end's own count, for all hosts.
type tally struct{ deploys, boots, wipes int }

var (
	deployed = tally{deploys: 1, boots: 1}
	wiped    = tally{wipes: 1}
	creation = act{name: "create", do: create, adds: deployed}
	deletion = act{name: "delete", do: remove, adds: wiped, removes: true}
)

const retryLimit = 2

var scenarios = []scenario{
	{name: "instance", hosts: 1, acts: []act{creation, deletion}},
	{name: "reinstall", hosts: 1, setUp: []act{creation}, acts: []act{{name: "reinstall", do: reinstall, adds: deployed}}},
	{name: "power", hosts: 1, setUp: []act{creation}, acts: []act{
		{name: "restart", do: restart, adds: tally{boots: 1}},
		{name: "stop", do: stop},
		{name: "reinstall untouched", do: mistype, adds: tally{boots: 1}},
	}},
	rescueScenario, attachmentsScenario, ipv6Scenario,
	{name: "mistype", hosts: 2, setUp: []act{creation}, acts: []act{
		{name: "reinstall", do: mistype},
		{name: "create", do: createMistyped, removes: true},
	}},
	{name: "erase", hosts: 1, acts: []act{{name: "erase", do: loseEvidence, adds: wiped}}},
	{name: "reboot", hosts: 1, sweeps: true, setUp: []act{creation, {do: policy(api.StrategyReboot)}}, acts: []act{
		{name: "reboot", do: sicken, adds: tally{boots: retryLimit}, atMost: true},
		{name: "heal", do: heal},
	}},
	{name: "replace", hosts: 2, sweeps: true, setUp: []act{creation, {do: policy(api.StrategyReplace)}}, acts: []act{
		{name: "replace", do: replace, adds: deployed},
		{name: "recover", do: recoverHost, adds: wiped, removes: true},
	}},
	enrolment, adoption, maintenance, handingBack,
	{name: "pool", hosts: 2, acts: []act{
		{name: "create", do: resize(1), adds: deployed},
		{name: "grow", do: resize(2), adds: deployed},
		{name: "shrink", do: resize(1), adds: wiped, removes: true},
		{name: "delete", do: removePool, adds: wiped, removes: true},
	}},
	race("race", 16, 24), race("small-race", 2, 3), rolloutScenario, reservationScenario,
	{name: "network", hosts: 1, acts: []act{
		{name: "build", do: func(r *rig) { r.build(r.network()...) }},
		{name: "expose", do: func(r *rig) { r.build(exposure()...) }},
		{name: "hide", do: func(r *rig) { r.demolish(exposure()...) }, removes: true},
		{name: "demolish", do: func(r *rig) { r.demolish(r.network()...) }, removes: true},
	}},
}

func (r *rig) web() *api.Instance {
	return site.Instance("web", func(spec *api.InstanceSpec) {
		spec.Image.URL, spec.UserData, spec.Template = r.Rack.URL+"/debian.qcow2", "#cloud-config", r.template
		spec.AutoExternalIP, spec.AllowReplace = !r.noExternal, true
	})
}

func (r *rig) serves(i *api.Instance) bool {
	return atGoal(i) && i.Status.PrimaryAddress != "" && (r.noExternal || i.Status.IsTrue(api.ConditionExternalAddressReady))
}

// awaitWeb returns the instance once it serves and satisfies holds.
func (r *rig) awaitWeb(what string, holds func(*api.Instance) bool) (web *api.Instance) {
	r.await("the instance to "+what, func() bool {
		web = current(r, site.Instance("web"))
		return web != nil && r.serves(web) && holds(web)
	})
	return web
}

func (r *rig) running() *api.Instance {
	return r.awaitWeb("serve", func(*api.Instance) bool { return true })
}

func create(r *rig) {
	r.build(r.web())
	r.running()
}

func remove(r *rig) {
	r.demolish(r.web())
	r.awaitFree(r.scenario.hosts)
}

// identity is what an instance keeps through a reinstall and a replacement.
func (r *rig) identity(i *api.Instance) []string {
	kept := []string{i.Metadata.UID, i.Status.ExternalAddress}
	if !r.siteAddresses {
		kept = append(kept, i.Status.PrimaryAddress)
	}
	return kept
}

func reinstall(r *rig) {
	before, again := r.running(), r.web()
	again.Spec.ReinstallTrigger = before.Spec.ReinstallTrigger + 1
	// Other data, so that the stored copy is replaced.
	again.Spec.UserData += "\n#" + before.Spec.UserDataDigest
	r.build(again)
	after := r.running()
	require.Equal(r.t, before.Status.Host, after.Status.Host)
	require.Equal(r.t, r.identity(before), r.identity(after))
}

// edit changes the stored instance, and requires that no system's power is cut for it.
func (r *rig) edit(change func(*api.InstanceSpec), done func(*api.Instance) bool) {
	web := site.Get[*api.Instance](r.User, "web")
	change(&web.Spec)
	asked := r.Apply(web)
	r.await("the edit", func() bool {
		now := current(r, web)
		return now.Status.ObservedGeneration == asked.Generation && done(now)
	})
	running := false
	for _, action := range r.Rack.Journal() {
		if action.Host == web.Status.Host.Name {
			require.False(r.t, running && action.Kind == hardware.PowerOff && !action.Graceful, "action %d cut the power", action.Seq)
			running = action.Running == hardware.System
		}
	}
}

func restart(r *rig) { r.edit(func(spec *api.InstanceSpec) { spec.RestartTrigger++ }, r.serves) }

func stop(r *rig) {
	r.edit(func(spec *api.InstanceSpec) { spec.RunStrategy = api.RunHalted }, site.In[*api.Instance](api.PhaseStopped))
}

// mistype is found out by the check while the system runs, and else by the deploy.
func mistype(r *rig) {
	r.edit(func(spec *api.InstanceSpec) {
		spec.Image.URL, spec.RunStrategy = r.Rack.URL+"/broken.qcow2", api.RunAlways
		spec.ReinstallTrigger++
	}, func(i *api.Instance) bool { return r.serves(i) && i.Status.Install.Outdated })
}

func createMistyped(r *rig) {
	bad := site.Instance("bad", func(spec *api.InstanceSpec) { spec.Image.URL = r.Rack.URL + "/broken.qcow2" })
	r.Apply(bad)
	r.await("the failure", func() bool { return current(r, bad) != nil && current(r, bad).Status.Phase == api.PhaseFailed })
	r.demolish(bad)
	r.awaitFree(1)
}

func loseEvidence(r *rig) {
	_, err := eventlog.Update(r.Ctx(), r.Daemon.Log, api.Fleet, "host-1", func(h *api.Host) (events.What, error) {
		h.Status.LastWipe = &api.Wipe{FinishedAt: time.Now()}
		return events.Progressed, nil
	})
	require.NoError(r.t, err)
	r.await("the evidence", func() bool { return len(list[*api.Host](r)[0].Status.LastWipe.Steps) > 0 })
	r.awaitFree(1)
}

func policy(strategy api.Strategy) func(*rig) {
	return func(r *rig) {
		spec := api.HealthPolicySpec{Strategy: strategy, RetryLimit: retryLimit}
		if strategy == api.StrategyReboot {
			spec.Timeout = api.Duration(50 * time.Millisecond)
		}
		r.Admin.Apply(site.Named("repair", &api.HealthPolicy{Spec: spec}))
	}
}

func remedied(reason string) func(*api.Instance) bool {
	return site.Says[*api.Instance](api.ConditionRemediated, reason)
}

// forgotten is true once no attempt counts against the next fault.
func forgotten(i *api.Instance) bool {
	return i.Status.Remediation != nil && i.Status.Remediation.State == "" && i.Status.IsTrue(api.ConditionHealthy)
}

func sicken(r *rig) {
	r.setHealth("Critical", "host-1")
	r.awaitWeb("have used its reboots", remedied("RetryLimitReached"))
}

func heal(r *rig) {
	r.setHealth("OK", "host-1")
	r.awaitWeb("recover", forgotten)
}

func replace(r *rig) {
	before := r.running()
	r.setHealth("Critical", before.Status.Host.Name)
	after := r.awaitWeb("move", func(i *api.Instance) bool { return i.Status.Host.Name != before.Status.Host.Name && forgotten(i) })
	require.Equal(r.t, r.identity(before), r.identity(after))
	r.await("a quarantine", func() bool { return len(r.hostsIn(api.PhaseQuarantined)) == 1 })
}

func recoverHost(r *rig) {
	old := r.hostsIn(api.PhaseQuarantined)[0]
	r.setHealth("OK", old.Metadata.Name)
	r.Admin.Apply(site.Named(old.Metadata.Name, &api.Host{Spec: api.HostSpec{RecoverTrigger: old.Spec.RecoverTrigger + 1}}))
	r.awaitFree(1)
}

func (r *rig) pool(replicas int) *api.InstancePool {
	member := r.web().Spec
	member.HostType, member.AutoExternalIP = "", false
	return site.Named("workers", &api.InstancePool{Spec: api.InstancePoolSpec{HostSets: []api.HostSet{{HostType: "small", Replicas: replicas}}, Instance: member}})
}

func resize(replicas int) func(*rig) {
	return func(r *rig) {
		r.build(r.pool(replicas))
		r.await("the members", func() bool {
			members := list[*api.Instance](r)
			return len(members) == replicas && every(members, atGoal) && current(r, r.pool(0)).Status.Ready == replicas
		})
		r.awaitFree(r.scenario.hosts - replicas)
	}
}

func removePool(r *rig) {
	r.demolish(r.pool(0))
	r.awaitFree(r.scenario.hosts)
}

func (r *rig) network() []api.Object {
	return []api.Object{
		site.Named("apps", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.8.0.0/16", NetworkClass: r.class}}),
		site.Named("front", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "apps", IPv4CIDR: "10.8.1.0/24", DNSServers: []string{"10.8.1.53"}}}),
		site.Named("web", &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "apps", Ingress: []api.Rule{{Protocol: "tcp", PortFrom: 80, PortTo: 80}}}}),
	}
}

func exposure() []api.Object {
	return []api.Object{
		site.Named("out", &api.ExternalIP{}),
		site.Named("nat", &api.NATGateway{Spec: api.NATGatewaySpec{VirtualNetwork: "apps", ExternalIP: "out"}}),
		site.Named("in", &api.ExternalIP{}),
		site.Named("vip", &api.ExternalIPAttachment{Spec: api.ExternalIPAttachmentSpec{ExternalIP: "in", Endpoint: &api.Endpoint{Subnet: "front", Address: "10.8.1.200"}}}),
	}
}

func every[T any](all []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(all, func(o T) bool { return !holds(o) })
}
