package histories

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/simnet"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/invariants"
	"github.com/metalbus/metalbus/test/site"
)

// plant runs a site in which one service is given what sabotage makes of its dependencies.
func plant(t *testing.T, hosts int, victim string, sabotage func(*service.Env)) *site.Site {
	t.Parallel()
	s := site.Start(t, dev.Options{
		Hosts: hosts,
		Configure: func(c *config.Config) {
			noticeSoon(c)
			c.Remediation.MaxRepairs = 1
		},
		Hooks: daemon.Hooks{Adapt: func(name string, env *service.Env) {
			if name == victim {
				sabotage(env)
			}
		}},
	})
	s.Unchecked = true
	return s
}

func gather(t *testing.T, s *site.Site) invariants.Evidence {
	return site.Gather(t, s.Daemon.Bus.JS, s.Config, s.Rack.URL)
}

// expected gives, by invariant, what its violations must say between them.
type expected = map[int][]string

// caught words its failure so that it is not taken for a breach by the product.
func caught(t *testing.T, e invariants.Evidence, want expected) {
	t.Helper()
	found := map[int]string{}
	for _, v := range invariants.Violations(e) {
		found[v.Invariant] += v.What + "\n"
	}
	for invariant, all := range want {
		for _, words := range all {
			assert.Contains(t, found[invariant], words, "under number %d", invariant)
		}
	}
}

// publisher stands between a service and the log.
type publisher struct {
	jetstream.JetStream
	// alter may change a write, and returns an error to hold it back.
	alter func(*nats.Msg) error
}

func (p publisher) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if err := p.alter(msg); err != nil {
		return nil, err
	}
	return p.JetStream.PublishMsg(ctx, msg, opts...)
}

func alteringWrites(t *testing.T, alter func(*nats.Msg) error) func(*service.Env) {
	return func(env *service.Env) {
		js, err := jetstream.New(env.NATS)
		if !assert.NoError(t, err) {
			return
		}
		log, err := eventlog.Open(t.Context(), publisher{js, alter}, eventlog.Options{MaxBytes: env.Config.NATS.MaxBytes})
		if assert.NoError(t, err) {
			env.Log = log.As(service.Provisioning)
		}
	}
}

func isEvent(msg *nats.Msg, o api.Object, what events.What) bool {
	return bytes.Contains(msg.Data, []byte(`"`+events.Type(api.KindOf(o), what)+`"`))
}

func TestCheckerCatchesAClaimWithoutCompareAndSet(t *testing.T) {
	var late atomic.Pointer[nats.Msg]
	s := plant(t, 1, service.Provisioning, alteringWrites(t, func(msg *nats.Msg) error {
		if isEvent(msg, &api.Host{}, events.Claimed) && late.CompareAndSwap(nil, msg) {
			return nats.ErrTimeout
		}
		return nil
	}))
	// The first claim is delayed on its way, and arrives without its condition
	// once the host has passed to another.
	s.Down(s.Up(site.Instance("first")))
	s.Up(site.Instance("second"))
	require.NoError(t, invariants.Check(gather(t, s)))
	_, err := s.Daemon.Bus.JS.PublishMsg(s.Ctx(), late.Load())
	require.NoError(t, err)
	caught(t, gather(t, s), expected{1: {"went straight from"}})
}

// wipeSkipper lets a host go as if it had been wiped.
type wipeSkipper struct{ backend.Driver }

func (wipeSkipper) Wipe(context.Context, string, api.Owner, int64) (bool, error) { return true, nil }

func (w wipeSkipper) Get(ctx context.Context, id string) (backend.Host, error) {
	host, err := w.Driver.Get(ctx, id)
	host.Erased = &api.Erasure{Steps: []string{"deploy.erase_devices"}}
	return host, err
}

func TestCheckerCatchesAReleaseBeforeTheWipe(t *testing.T) {
	s := plant(t, 1, service.Provisioning, func(env *service.Env) { env.Hosts = wipeSkipper{env.Hosts} })
	// After a deploy the driver would refuse the release.
	noImage := func(spec *api.InstanceSpec) { spec.Template, spec.Image = api.TemplateNoop, nil }
	s.Down(s.Up(site.Instance("first", noImage)))
	s.Up(site.Instance("second"))
	caught(t, gather(t, s), expected{2: {"without a wipe"}})
}

// neighbourDeployer claims and images another host than it is told to.
type neighbourDeployer struct {
	backend.Driver
	neighbour *atomic.Value
}

func (d neighbourDeployer) Claim(ctx context.Context, _ string, owner api.Owner) error {
	return d.Driver.Claim(ctx, d.neighbour.Load().(string), owner)
}

func (d neighbourDeployer) Deploy(ctx context.Context, _ string, owner api.Owner, what backend.Deployment) (bool, error) {
	return d.Driver.Deploy(ctx, d.neighbour.Load().(string), owner, what)
}

func TestCheckerCatchesADeployOnTheWrongHost(t *testing.T) {
	var neighbour atomic.Value
	s := plant(t, 2, service.Provisioning, func(env *service.Env) { env.Hosts = neighbourDeployer{env.Hosts, &neighbour} })
	neighbour.Store(s.Rack.NodeID("host-2"))
	s.Apply(site.Instance("web"))
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionProvisioned, "ImageWritten"))
	caught(t, gather(t, s), expected{3: {"host-2 had a deploy for demo/web, which never claimed it"}})
}

// miswirer changes each port before it is set.
type miswirer struct {
	*simnet.Driver
	change func(*fabric.Link)
}

func (m miswirer) Wire(ctx context.Context, w fabric.Wiring) error {
	ports := w.Links
	w.Links = nil
	for _, port := range ports {
		m.change(&port)
		w.Links = append(w.Links, port)
	}
	return m.Driver.Wire(ctx, w)
}

func replacingManager(wrap func(*simnet.Driver) fabric.Networks) func(*service.Env) {
	return func(env *service.Env) { env.Managers[0].Driver = wrap(env.Managers[0].Driver.(*simnet.Driver)) }
}

func miswiring(change func(*fabric.Link)) func(*service.Env) {
	return replacingManager(func(d *simnet.Driver) fabric.Networks { return miswirer{d, change} })
}

func TestCheckerCatchesAPortLeftOnTheProvisioningNetwork(t *testing.T) {
	s := plant(t, 1, service.Networking, miswiring(func(p *fabric.Link) { p.OnProvisioning = p.Provisioning }))
	s.Up(site.Instance("web", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "default", Interface: "eth1"}}
	}))
	caught(t, gather(t, s), expected{4: {"runs a tenant's system on the provisioning network", "on a tenant's subnet and on the provisioning network"}})
}

func TestCheckerCatchesTwoTenantsOnOneSegment(t *testing.T) {
	// A manager that knows subnets by their range takes two tenants' for one.
	var byRange sync.Map
	s := plant(t, 2, service.Networking, miswiring(func(p *fabric.Link) {
		if p.Untagged() != nil {
			moved := *p.Untagged()
			first, _ := byRange.LoadOrStore(moved.Subnet.CIDR, moved.Subnet)
			moved.Subnet = first.(fabric.Subnet)
			p.Attachments = []fabric.Attachment{moved}
		}
	}))
	s.Up(site.Instance("web"))
	s.Admin.Reach(s.Admin.Apply(site.Named("other", &api.Tenant{})))
	other := s.Admin.For("other")
	gateway := site.Await(other, "default", site.In[*api.Subnet](api.PhaseReady)).Status.Gateway
	other.Up(site.Instance("web", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "default", Address: gateway + "00"}}
	}))
	caught(t, gather(t, s), expected{4: {"tenants demo and other share the segment", "of other/web, is on subnet demo/default"}})
}

// hoarder removes no translation.
type hoarder struct{ *simnet.Driver }

func (hoarder) RemoveTranslation(context.Context, string) error { return nil }

func TestCheckerCatchesATranslationThatOutlivesItsInstance(t *testing.T) {
	s := plant(t, 1, service.Networking, replacingManager(func(d *simnet.Driver) fabric.Networks { return hoarder{d} }))
	s.Down(s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.AutoExternalIP = true })))
	caught(t, gather(t, s), expected{5: {"the translation of a deleted resource remains"}})
}

func TestCheckerCatchesAWaitWithoutAnExplanation(t *testing.T) {
	const explanation = "there is no host of type huge (there are: small)"
	s := plant(t, 1, service.Provisioning, alteringWrites(t, func(msg *nats.Msg) error {
		msg.Data = bytes.ReplaceAll(msg.Data, []byte(explanation), nil)
		return nil
	}))
	s.Apply(site.Instance("web", func(spec *api.InstanceSpec) { spec.HostType = "huge" }))
	site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionReady, "NoHostAvailable"))
	caught(t, gather(t, s), expected{6: {"instance demo/web is not ready and does not say why"}})
}

// chatterer reports another word for the same health at each sweep.
type chatterer struct {
	backend.Driver
	sweeps *atomic.Int64
}

func (c chatterer) Health(ctx context.Context) (map[string]backend.Health, error) {
	health, err := c.Driver.Health(ctx)
	word := fmt.Sprint("OK at sweep ", c.sweeps.Add(1))
	for id := range health {
		health[id] = backend.Health{Value: word}
	}
	return health, err
}

func TestCheckerCatchesAnEventAtEverySweep(t *testing.T) {
	s := plant(t, 1, service.HealthWatcher, func(env *service.Env) { env.Hosts = chatterer{env.Hosts, new(atomic.Int64)} })
	caught(t, site.GatherIdle(t, s.Daemon.Bus.JS, s.Config, s.Rack.URL, func() {
		seen := site.Get[*api.Host](s.Admin, "host-1").Metadata.Revision
		site.Await(s.Admin, "host-1", func(h *api.Host) bool { return h.Metadata.Revision > seen+1 })
	}), expected{7: {"the idle system wrote"}})
}

func TestCheckerCatchesRemediationThatIgnoresItsLimits(t *testing.T) {
	s := plant(t, 2, service.Remediation, func(env *service.Env) {
		careless := *env.Config
		careless.Remediation = config.Remediation{MaxRepairs: 2, ForgetAfter: 1}
		env.Config = &careless
	})
	s.Admin.Apply(site.Named("reboot", &api.HealthPolicy{Spec: api.HealthPolicySpec{Strategy: api.StrategyReboot, RetryLimit: 1}}))
	s.Up(site.Instance("a"))
	s.Up(site.Instance("b"))
	flap := func(value string, holds func(*api.Instance) bool) {
		require.NoError(t, s.Rack.SetHealth(value, s.Rack.Hosts()...))
		site.AwaitAll(s.User, func(all map[string]*api.Instance) bool { return site.Count(all, holds) == 2 })
	}
	flap("Critical", func(i *api.Instance) bool { return i.Status.RepairDone == 1 })
	flap("OK", func(i *api.Instance) bool { return i.Status.Remediation.State == "" })
	flap("Critical", func(i *api.Instance) bool { return i.Status.Remediation.Serial == 2 })
	caught(t, gather(t, s), expected{8: {"2 repairs run at once, and 1 may", "is at attempt 2 of 1"}})
}
