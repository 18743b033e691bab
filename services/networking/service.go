// Package networking builds networks, subnets, ports, security groups and
// external addresses, through the manager that each network's class names.
package networking

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/keymutex"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// The kinds as claims spell them.
const (
	kindClass    = "NetworkClass"
	kindNetwork  = "VirtualNetwork"
	kindSubnet   = "Subnet"
	kindGroup    = "SecurityGroup"
	kindInstance = "Instance"
	kindHost     = "Host"
	kindPool     = "ExternalIPPool"
	kindAddress  = "ExternalIP"
)

type networking struct {
	service.Env
	indexes
	book   *claims.Book
	calls  *calls.Memory
	leases eventlog.Records[fabric.Lease]

	loops map[string]loop // by kind token
	// automatic is a second loop over instances, so that a wait for the api service delays no hand-over.
	automatic loop
	orphans   orphans
	line      line
	strays    strayAddresses
	// claimingRange is held from the search for an overlap until the claim is stored.
	claimingRange sync.Mutex
	// addressLocks are by an instance's uid; see lockAddresses.
	addressLocks keymutex.KeyMutex
	// inForce has, by host name, the layout that was last carried out. It is not
	// in the log, where each edit of an instance would be an event of its Host.
	inForce sync.Map
	// forwarded has, by an ExternalIPAttachment's uid, the target that it is known to have.
	forwarded sync.Map
	// compared is set once ports may be changed.
	compared atomic.Bool
	// unaudited has, by manager, the error of its last audit.
	unaudited sync.Map
	// resting has each rest by its address, for reading while the book is locked.
	resting sync.Map
	// counted has, by pool name, when its counts were last written.
	counted sync.Map
}

type loop interface {
	Wake(tenant, name string)
	Reader(api.Object) *eventlog.Reader
	Run(ctx context.Context)
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := env.Log.Sync(ctx); err != nil {
		return err
	}
	recorder := newRecorder(env)
	review := reconcile.Periodic{Name: "the review of leases", Logger: env.Logger, Work: recorder.review, Wake: recorder.added}
	running.Go(func() { review.Run(ctx) })
	for _, m := range env.Managers {
		if runner, ok := m.Driver.(fabric.Runner); ok {
			wait, err := runner.Start(ctx, recorder.take)
			if err != nil {
				return fmt.Errorf("start the network manager %q: %w", m.Name, err)
			}
			running.Go(wait)
		}
	}
	changed := reconcile.NewSignal()
	records.Doubts(env.Log).Watch(ctx, func(string, *records.Doubt, *records.Doubt) { changed.Raise() })
	records.Restores(env.Log).Watch(ctx, func(string, *records.Restore, *records.Restore) { changed.Raise() })
	for ctx.Err() == nil {
		serve(ctx, env, changed)
	}
	return nil
}

// serve returns when ctx ends, or the log has come to be trusted or ceased to be.
func serve(ctx context.Context, env service.Env, changed reconcile.Signal) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	acting := trusted(env.Log)
	s := newNetworking(ctx, env, acting)
	for _, l := range s.loops {
		running.Go(func() { l.Run(ctx) })
	}
	periodic := []reconcile.Periodic{{Name: "the examination of the managers", Work: s.examine}}
	if acting {
		running.Go(func() { s.automatic.Run(ctx) })
		forgotten := reconcile.NewSignal()
		for _, m := range env.Managers {
			if watcher, ok := m.Driver.(fabric.Watcher); ok {
				running.Go(func() { watcher.Watch(ctx, forgotten.Raise) })
			}
		}
		periodic = append(periodic, []reconcile.Periodic{
			{Name: "the wait for provisioning to compare the hosts", Work: s.awaitComparison},
			{Name: "the release of deleted instances' addresses", Work: s.releaseOrphans, Wake: s.orphans.signal},
			{Name: "the sweep of the fabric", Work: s.sweep, Wake: forgotten},
		}...)
	}
	for _, p := range periodic {
		p.Logger = env.Logger
		running.Go(func() { p.Run(ctx) })
	}
	for ctx.Err() == nil && trusted(env.Log) == acting {
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

func newNetworking(ctx context.Context, env service.Env, acting bool) *networking {
	s := &networking{Env: env, leases: records.Leases(env.Log), loops: map[string]loop{}, addressLocks: keymutex.NewHashed(1 << 14)}
	s.orphans.signal, s.line.byPool = reconcile.NewSignal(), map[string][]*api.ExternalIP{}
	s.calls = calls.New(calls.Options{
		Log: env.Log, Wake: s.wake, CheckLease: env.CheckLease, Timeout: time.Duration(env.Config.Networking.CallTimeout),
		Count: env.CountNetworkCall,
	})
	if acting {
		s.addLoops()
	} else {
		addLoop(s, reconcile.Spec[*api.Host]{Plan: s.planKeeping, Writes: hostWrites})
	}
	s.index(ctx)
	s.book = claims.Open(ctx, env.Log, s.claimChanged)
	s.watch(ctx)
	s.watchRests(ctx)
	s.watchIPv6(ctx)
	return s
}

func (s *networking) addLoops() {
	addKind(s, classWrites, lifeCycle[*api.NetworkClass]{ready: s.reportClass})
	addKind(s, networkWrites, lifeCycle[*api.VirtualNetwork]{
		parent: kindClass, claim: s.claimForNetwork, build: s.buildNetwork, ready: s.reportNetwork, remove: s.removeNetwork,
	})
	addKind(s, subnetWrites, lifeCycle[*api.Subnet]{
		parent: kindNetwork, claim: s.claimRange, claimMore: s.claimSegment, build: s.buildSubnet, ready: s.reportSubnet, remove: s.removeSubnet,
	})
	addKind(s, groupWrites, lifeCycle[*api.SecurityGroup]{
		parent: kindNetwork, claim: s.claimForGroup, build: s.buildGroup, ready: s.reportGroup, remove: s.removeGroup,
	})
	addKind(s, addressWrites, lifeCycle[*api.ExternalIP]{parent: kindPool, claim: s.allocate, ready: s.reportAddress, remove: s.beginRest})
	addKind(s, forwardingWrites, lifeCycle[*api.ExternalIPAttachment]{
		parent: kindAddress, ready: s.forward, remove: s.stopForwarding,
		claim: func(ctx context.Context, a *api.ExternalIPAttachment) error {
			return s.useAddress(ctx, a, a.Spec.ExternalIP)
		},
	})
	addKind(s, natWrites, lifeCycle[*api.NATGateway]{
		parent: kindNetwork, claim: s.claimNAT, ready: s.buildNAT,
		claimMore: func(ctx context.Context, g *api.NATGateway) error { return s.useAddress(ctx, g, g.Spec.ExternalIP) },
		remove:    func(ctx context.Context, g *api.NATGateway) error { return s.removeTranslation(ctx, g) },
	})
	addLoop(s, reconcile.Spec[*api.ExternalIPPool]{Plan: s.planPool, Writes: poolWrites, Summarises: true})
	addLoop(s, reconcile.Spec[*api.Host]{Plan: s.planHost, Writes: hostWrites})
	addLoop(s, reconcile.Spec[*api.Instance]{Plan: s.planInstance, Writes: instanceWrites, Concerns: concernsAttachments})
	s.automatic = reconcile.New(reconcile.Spec[*api.Instance]{
		Log: s.Log, Logger: s.Logger, Plan: s.planAutomatic, Writes: automaticWrites,
		Concerns: func(_, now *api.Instance) bool {
			return now.Spec.AutoExternalIP || now.Status.Condition(api.ConditionExternalAddressReady).Status != ""
		},
	})
}

func addKind[T api.Object](s *networking, writes eventlog.Writes, c lifeCycle[T]) {
	addLoop(s, reconcile.Spec[T]{Plan: func(o T) []reconcile.Step[T] { return c.plan(s, o) }, Writes: writes, Summarises: true})
}

func addLoop[T api.Object](s *networking, spec reconcile.Spec[T]) {
	spec.Log, spec.Logger, spec.Plan = s.Log, s.Logger, withJobs(s, spec.Plan)
	s.loops[resource.KeyFor[T]("", "").Kind] = reconcile.New(spec)
}

// reader is what o's steps read through, so that a change there wakes them.
func (s *networking) reader(o api.Object) *eventlog.Reader {
	return s.loops[api.KindOf(o).Token()].Reader(o)
}

func (s *networking) wake(key resource.Key) {
	if l := s.loops[key.Kind]; l != nil {
		l.Wake(key.Tenant, key.Name)
	}
}

func uid(o api.Object) string    { return o.Head().Metadata.UID }
func nameOf(o api.Object) string { return o.Head().Metadata.Name }
func tenant(o api.Object) string { return o.Head().Metadata.Tenant }
