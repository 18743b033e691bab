package histories

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// rest mends the hardware, recovers what is quarantined, and waits until all is
// as the model says. Faults that are armed still strike on the way.
func (r *run) rest() {
	for _, host := range r.site.Rack.Hosts() {
		require.NoError(r.t, r.site.Rack.Fail(host, hardware.FailNone))
		require.NoError(r.t, r.site.Rack.SetHealth("OK", host))
	}
	log := r.site.Daemon.Log
	for deadline := time.Now().Add(site.Patience); ; {
		require.NoError(r.t, log.Sync(r.t.Context()))
		for _, h := range eventlog.List[*api.Host](log) {
			if h.Status.Phase == api.PhaseQuarantined && h.Status.RecoverTrigger == r.wishes[resource.KeyOf(h)].object.(*api.Host).Spec.RecoverTrigger {
				require.True(r.t, r.excuses(h), "%s is quarantined for no cause: %+v", h.Metadata.Name, h.Status.Quarantine)
				r.recover(h.Metadata.Name)
			}
		}
		differences := r.differences(log)
		if len(differences) == 0 {
			return
		}
		require.True(r.t, time.Now().Before(deadline), "the installation does not come to the model's state:\n%s", strings.Join(differences, "\n"))
		r.await(1, never)
	}
}

// excuses is false of what only a crash or a failed call can have caused.
func (m *model) excuses(h *api.Host) bool {
	if h.Status.Quarantine.Reason == "Unconfirmed" {
		return m.forced
	}
	return m.troubled[h.Metadata.Name] && h.Status.Quarantine.Reason != "Orphaned"
}

// differences compares the log with the model, on sound hardware.
func (m *model) differences(log *eventlog.Log) (found []string) {
	differs := func(o api.Object, problem string) {
		if problem != "" {
			ready := o.Common().Condition(api.ConditionReady)
			found = append(found, fmt.Sprintf("%s %s; it is %s (%s: %s)", resource.KeyOf(o), problem, o.Common().Phase, ready.Reason, ready.Message))
		}
	}
	for key, w := range m.wishes {
		entry := log.Peek(key)
		switch {
		case !entry.Exists() && w.deleting:
			delete(m.wishes, key)
		case !entry.Exists():
			found = append(found, key.String()+" is gone")
		default:
			differs(entry.Object, m.judgeWish(w, entry.Object))
		}
	}
	hosts := eventlog.List[*api.Host](log)
	owners, external := map[string]bool{}, 0
	for _, i := range eventlog.List[*api.Instance](log) {
		if i.Metadata.Owner == nil && m.wishes[resource.KeyOf(i)] == nil {
			differs(i, "was not asked for")
		}
		if owners[i.Metadata.UID] = i.Status.Host != nil; i.Spec.AutoExternalIP {
			external++
		}
		differs(i, m.judgeInstance(i, withinReach(log, i, hosts), lacksMembers(log, i)))
	}
	for _, p := range eventlog.List[*api.InstancePool](log) {
		differs(p, judgePool(log, p))
	}
	for _, h := range hosts {
		free, used := h.Status.Phase == api.PhaseAvailable, h.Status.Phase == api.PhaseClaimed && owners[h.Status.Owner.UID]
		if !free && !used || h.Status.Health != "OK" || h.Status.Unavailable != nil || h.Status.RecoverTrigger != h.Spec.RecoverTrigger {
			differs(h, fmt.Sprintf("is not sound and free or in use: %+v", h.Status.Conditions))
		}
	}
	if n := len(eventlog.List[*api.ExternalIP](log)); n > external {
		found = append(found, fmt.Sprintf("there are %d external addresses for %d instances", n, external))
	}
	return found
}

func (m *model) judgeWish(w *wish, o api.Object) string {
	meta := o.Head().Metadata
	if meta.UID != w.uid || meta.Generation != w.generation || summary(o) != summary(w.object) || resource.Deleting(o) != w.deleting {
		return fmt.Sprintf("is %s at generation %d with %q, not %s at %d with %q", meta.UID, meta.Generation, summary(o), w.uid, w.generation, summary(w.object))
	}
	inUse, ready := false, true
	switch o.(type) {
	case *api.VirtualNetwork:
		inUse, ready = m.wishes[resource.KeyFor[*api.Subnet](meta.Tenant, back)] != nil, o.Common().Phase == api.PhaseReady
	case *api.Subnet:
		inUse = slices.ContainsFunc(names, func(name string) bool {
			user := m.live(resource.KeyFor[*api.Instance](meta.Tenant, name))
			return user != nil && onBack(user.object.(*api.Instance))
		})
		ready = o.Common().Phase == api.PhaseReady || !m.hasBack(meta.Tenant)
	}
	switch {
	case w.deleting && !inUse:
		return "is not gone"
	case !w.deleting && !ready:
		return "is not ready"
	}
	return ""
}

func (m *model) hasBack(tenant string) bool {
	return !slices.ContainsFunc(backNetwork(), func(o api.Object) bool { return m.live(keyOf(tenant, back, o)) == nil })
}

// judgeInstance allows the goal, or a wait or failure that the history explains.
func (m *model) judgeInstance(i *api.Instance, hosts []*api.Host, poolIsShort bool) string {
	status, reason := &i.Status, i.Status.Condition(api.ConditionReady).Reason
	failures := status.Attempts.Failures
	if i.Spec.ReinstallTrigger > status.Attempts.ReinstallTrigger {
		failures = nil // the tenant has asked for a new try
	}
	tried := func(host string) bool {
		return slices.ContainsFunc(failures, func(f api.DeployFailure) bool { return f.Host == host })
	}
	excused := func(f api.DeployFailure) bool {
		return m.troubled[f.Host] || i.Spec.Image.URL == mistyped || cmp.Or(m.asked[i.Metadata.UID], &work{}).revoked
	}
	switch {
	case resource.Deleting(i):
		return "is not gone"
	case status.ObservedGeneration != i.Metadata.Generation:
		return "has not taken up its spec"
	case slices.ContainsFunc(failures, func(f api.DeployFailure) bool { return !excused(f) }):
		return "failed on sound hardware"
	case resource.AtGoal(i) && status.AttachmentsDeferred != 0:
		if !onBack(i) || m.hasBack(i.Metadata.Tenant) {
			return "has no cause to keep its earlier attachments"
		}
	case resource.AtGoal(i) && status.Wiring.Generation != i.Metadata.Generation:
		return "is not wired as its spec says"
	case resource.AtGoal(i):
		repair := cmp.Or(status.Remediation, &api.Remediation{}).State
		if (status.Phase == api.PhaseStopped) != (i.Spec.RunStrategy == api.RunHalted) || status.RestartTrigger != i.Spec.RestartTrigger ||
			status.Attempts.ReinstallTrigger != i.Spec.ReinstallTrigger || !status.IsTrue(api.ConditionHealthy) || status.NextHost != nil ||
			repair != "" && repair != api.RemediationCleared {
			return fmt.Sprintf("is not at its goal: %+v", status.Conditions)
		}
	case status.Phase == api.PhaseFailed:
		if len(failures) == 0 || i.Metadata.Owner != nil && (status.Install == nil || !status.Install.Reinstall) {
			return "should not stay failed"
		}
	case status.Host != nil && m.unbootable[status.Host.Name] && (reason == "AwaitingLease" || reason == "Booting"):
		// It stays in its firmware until somebody restarts it.
	case reason == "AwaitingMembers" && poolIsShort:
	case reason == "NoHostAvailable":
		if slices.ContainsFunc(hosts, func(h *api.Host) bool {
			return h.Status.Phase == api.PhaseAvailable && !resource.IsSet(h.Spec.Cordoned) && !tried(h.Metadata.Name)
		}) {
			return "waits beside a free host"
		}
	case !onBack(i) || m.hasBack(i.Metadata.Tenant) || !slices.Contains([]string{"NetworkMissing", "AwaitingAddresses", "Attaching"}, reason):
		return "has no cause to wait"
	}
	return ""
}
