package invariants

import (
	"cmp"
	"maps"
	"strconv"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// The numbers of the invariants on who gets which host, and on rollouts.
const (
	ofCapacity = 12
	ofRollouts = 13
)

// capacity follows reservations, quotas and pools through the log.
type capacity struct {
	// instances counts those that exist, by tenant and host type.
	instances map[[2]string]int
	// rollouts go by the pool's uid and the trigger.
	rollouts map[[2]string]*rollout
	// excused has the pools whose placement was edited, and the hosts that were relabelled in use.
	excused map[string]bool
	// lowered has the tenants that have made no instance since their quota changed.
	lowered map[string]bool
}

type rollout struct {
	target string
	// most is the largest maxUnavailable that it has had.
	most     int
	underWay map[string]bool
}

func newCapacity() *capacity {
	return &capacity{instances: map[[2]string]int{}, rollouts: map[[2]string]*rollout{}, excused: map[string]bool{}, lowered: map[string]bool{}}
}

func (h *history) followCapacity(before, now api.Object, v *violations) {
	switch now := now.(type) {
	case *api.Host:
		if before, known := before.(*api.Host); known {
			h.followReserved(before, now, v)
		}
	case *api.Tenant:
		if before, known := before.(*api.Tenant); known && !maps.Equal(before.Spec.HostQuota, now.Spec.HostQuota) {
			h.capacity.lowered[now.Metadata.Name] = true
		}
	case *api.InstancePool:
		if before, known := before.(*api.InstancePool); known && before.Spec.Placement != now.Spec.Placement {
			h.capacity.excused[now.Metadata.UID] = true
		}
		h.capacity.followRollout(now, before != nil || now.Metadata.Revision == 1)
	case *api.Instance:
		before, _ := before.(*api.Instance)
		h.followQuota(before, now, v)
		h.capacity.followMember(before, now, v)
	}
}

func (h *history) followReserved(before, now *api.Host, v *violations) {
	name, owner := now.Metadata.Name, now.Status.Owner
	if owner == nil || owner.UID == now.Metadata.UID {
		return
	}
	if !maps.Equal(before.Metadata.Labels, now.Metadata.Labels) {
		h.capacity.excused[name] = true
	}
	if tenant := resource.ReservedFor(now); tenant != "" && tenant != owner.Tenant {
		v.add(ofCapacity, "host %s is reserved for %s, and tenant %s has it", name, tenant, owner.Tenant)
	}
}

func (h *history) followQuota(before, now *api.Instance, v *violations) {
	key := [2]string{now.Metadata.Tenant, now.Spec.HostType}
	if before == nil {
		h.capacity.instances[key]++
	}
	if resource.Deleted(now) {
		h.capacity.instances[key]--
	}
	tenant, known := find[*api.Tenant](h, api.Fleet, now.Metadata.Tenant)
	if !known || now.Metadata.Revision != 1 {
		return
	}
	// One request may have been under judgement while the quota was lowered.
	overtaken := h.capacity.lowered[tenant.Metadata.Name]
	delete(h.capacity.lowered, tenant.Metadata.Name)
	if limit, limited := tenant.Spec.HostQuota[now.Spec.HostType]; limited && h.capacity.instances[key] > limit && !overtaken {
		v.add(ofCapacity, "%s was made over the quota of %d hosts of its type", resource.KeyOf(now), limit)
	}
}

// followRollout takes the pool's own word for the target only if the event before is purged.
func (c *capacity) followRollout(pool *api.InstancePool, gapless bool) {
	asked, replicas := pool.Spec.Rollout, 0
	key := [2]string{pool.Metadata.UID, strconv.FormatInt(asked.Trigger, 10)}
	if c.rollouts[key] == nil {
		c.rollouts[key] = &rollout{target: resource.InstallDigest(&pool.Spec.Instance), underWay: map[string]bool{}}
		if !gapless {
			c.rollouts[key].target = asked.Target
		}
	}
	for _, set := range pool.Spec.HostSets {
		replicas += set.Replicas
	}
	c.rollouts[key].most = max(c.rollouts[key].most, cmp.Or(asked.MaxUnavailable, &api.CountOrPercent{}).Of(replicas), 1)
}

func (c *capacity) followMember(before, now *api.Instance, v *violations) {
	const annotation = "metalbus.io/rollout"
	pool, trigger, uid := resource.PoolOf(now), now.Metadata.Annotations[annotation], now.Metadata.UID
	if pool == nil || trigger == "" || before == nil {
		return
	}
	switch r := c.rollouts[[2]string{pool.UID, trigger}]; {
	case r == nil:
	case before.Metadata.Annotations[annotation] != trigger:
		if resource.InstallDigest(&now.Spec) != r.target {
			v.add(ofRollouts, "%s is reinstalled with what no raised trigger asked for", resource.KeyOf(now))
		}
		if r.underWay[uid] = true; len(r.underWay) > r.most {
			v.add(ofRollouts, "a rollout has %d members of pool %s under way, over its maxUnavailable", len(r.underWay), pool.Name)
		}
	case resource.Deleting(now), resource.AtGoal(now) && now.Status.Attempts.ReinstallTrigger == now.Spec.ReinstallTrigger:
		delete(r.underWay, uid)
	}
}

// checkCapacity holds an idle system to what its reservations and placements promise.
func checkCapacity(e Evidence, h *history, v *violations) {
	if !e.Idle {
		return
	}
	var free []*api.Host
	held, sites := map[string]int{}, map[string]string{}
	for _, o := range h.last {
		switch o := o.(type) {
		case *api.Host:
			if mark := o.Status.Reservation; mark != nil && !resource.Deleted(o) {
				held[mark.UID]++
			} else if resource.Obstacle(o) == "" && !resource.Deleted(o) {
				free = append(free, o)
			}
		case *api.Instance:
			h.checkSite(o, sites, v)
		}
	}
	for uid, o := range h.last {
		r, isReservation := o.(*api.Reservation)
		if !isReservation {
			continue
		}
		if held[uid] != r.Status.Held {
			v.add(ofCapacity, "%s says that it holds %d hosts, and %d are marked for it", resource.KeyOf(r), r.Status.Held, held[uid])
		}
		for _, host := range free {
			if held[uid] < r.Status.Wanted && host.Status.HostType == r.Spec.HostType && resource.Matches(r.Spec.HostSelector, host.Metadata.Labels) {
				v.add(ofCapacity, "%s is short, and %s is free for anyone", resource.KeyOf(r), host.Metadata.Name)
			}
		}
	}
}

// checkSite notes in sites where each pool is.
func (h *history) checkSite(i *api.Instance, sites map[string]string, v *violations) {
	if resource.PoolOf(i) == nil || !staying(i) {
		return
	}
	pool, _ := h.last[i.Metadata.Owner.UID].(*api.InstancePool)
	host, known := find[*api.Host](h, api.Fleet, i.Status.Host.Name)
	if pool == nil || !known || pool.Spec.Placement.Together == "" || h.capacity.excused[pool.Metadata.UID] || h.capacity.excused[host.Metadata.Name] {
		return
	}
	site := host.Metadata.Labels[pool.Spec.Placement.Together]
	if other := sites[pool.Metadata.UID]; other != "" && other != site {
		v.add(ofCapacity, "%s is to be together, and has members in %q and %q", resource.KeyOf(pool), other, site)
	}
	sites[pool.Metadata.UID] = site
}
