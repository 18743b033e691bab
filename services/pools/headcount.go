package pools

import (
	"maps"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// standing is all that a pool's count asks about a member.
type standing struct {
	pool, hostType                    string
	leaving, protected, ready, failed bool
	// A failed member is replaceable by the pool, or stuck until its tenant acts, or not yet either.
	replaceable, stuck bool
	unhealthy, stale   bool
	// install is the digest of what the member's spec puts on its host. Only recount works it out.
	install string
}

// standingOf calls no member replaceable that still has a host, whose other disks
// a failed reinstall has spared, or that its tenant has edited since it failed.
func standingOf(i *api.Instance) (s standing) {
	if i == nil || i.Metadata.Owner == nil {
		return s
	}
	if s.pool, s.leaving = i.Metadata.Owner.UID, resource.Deleting(i); s.leaving {
		return s
	}
	s.hostType, s.protected = i.Spec.HostType, resource.IsSet(i.Spec.DeletionProtection)
	s.ready, s.failed = resource.AtGoal(i), i.Status.Phase == api.PhaseFailed
	s.unhealthy = i.Status.Condition(api.ConditionHealthy).Status == api.False && !resource.UnderMaintenance(i)
	if s.stale = diskIsStale(i); s.failed && i.Status.ObservedGeneration == i.Metadata.Generation {
		s.replaceable = !s.protected && i.Status.Host == nil && i.Status.NextHost == nil
		s.stuck = !s.replaceable && (s.protected || reinstalling(i))
	}
	return s
}

func reinstalling(i *api.Instance) bool { return i.Status.Install != nil && i.Status.Install.Reinstall }

// headcount is how many of one pool's members have each standing.
type headcount map[standing]int

func (h headcount) of(counts func(standing) bool) (n int) {
	for s, members := range h {
		if counts(s) {
			n += members
		}
	}
	return n
}

// lacking gives how many members each host type is short of. With too many that is
// negative, and counts only those that may go.
func (h headcount) lacking(sets []api.HostSet) map[string]int {
	wanted, have, protected := map[string]int{}, map[string]int{}, map[string]int{}
	for _, set := range sets {
		wanted[set.HostType] = set.Replicas
	}
	for s, n := range h {
		if !s.leaving {
			have[s.hostType] += n
		}
		if s.protected {
			protected[s.hostType] += n
		}
	}
	for hostType, n := range have {
		wanted[hostType] = max(wanted[hostType], protected[hostType]) - n
	}
	maps.DeleteFunc(wanted, func(_ string, n int) bool { return n == 0 })
	return wanted
}

// headcountOf is the topic that fires when the headcount of the pool with that uid changes.
type headcountOf string

// roomIn is the topic that fires when an instance of that tenant has gone.
type roomIn string

// recount keeps the headcounts, so that one member's change needs no look at the others.
func (k *keeper) recount(old, now *api.Instance) {
	if now == nil {
		k.Log.Fire(roomIn(old.Metadata.Tenant))
	}
	withInstall := func(i *api.Instance) standing {
		s := standingOf(i)
		if s.pool != "" && !s.leaving {
			s.install = resource.InstallDigest(&i.Spec)
		}
		return s
	}
	if was, is := withInstall(old), withInstall(now); was != is {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.count(is, 1)
		k.count(was, -1)
	}
}

func (k *keeper) count(s standing, n int) {
	if s.pool == "" {
		return
	}
	if k.headcounts[s.pool] == nil {
		k.headcounts[s.pool] = headcount{}
	}
	h := k.headcounts[s.pool]
	if h[s] += n; h[s] == 0 {
		delete(h, s)
	}
	if len(h) == 0 {
		delete(k.headcounts, s.pool)
	}
	k.Log.Fire(headcountOf(s.pool))
}

// headcount's next change wakes the pool.
func (k *keeper) headcount(pool *api.InstancePool) headcount {
	k.loop.Reader(pool).Await(headcountOf(pool.Metadata.UID))
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.headcounts[pool.Metadata.UID])
}
