package remediation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var mildestFirst = []api.Strategy{api.StrategyNotify, api.StrategyExternal, api.StrategyReboot, api.StrategyReplace}

// mildest returns the policy that governs the instance, or nil. A strategy
// that this release does not know counts as mildest, and does nothing.
func mildest(policies []*api.HealthPolicy, i *api.Instance) (winner *api.HealthPolicy) {
	for _, p := range policies {
		if resource.Matches(p.Spec.Selector, i.Metadata.Labels) && (winner == nil || cmp.Or(
			slices.Index(mildestFirst, p.Spec.Strategy)-slices.Index(mildestFirst, winner.Spec.Strategy),
			cmp.Compare(p.Metadata.Name, winner.Metadata.Name)) < 0) {
			winner = p
		}
	}
	return winner
}

// fault is a condition that a policy calls unhealthy.
type fault struct {
	api.Condition
	rule api.UnhealthyCondition
	// due is when it will have lasted long enough.
	due time.Time
}

// excused is true if the instance is unready because that was asked for, or
// because of the back end: one short list of nodes must not replace a fleet.
func excused(i *api.Instance) bool {
	return i.Spec.RunStrategy == api.RunHalted || !i.Status.ShutdownSince.IsZero() || hostLost(i) || resource.UnderMaintenance(i) || resource.InRescue(i) ||
		// The primary attachment was changed, and has yet to be set in the guest.
		slices.ContainsFunc(i.Status.NetworkAttachments, func(a api.AttachmentStatus) bool { return resource.AddedLater(i, a) && resource.AwaitsAddress(i, a) })
}

// lacksOnlyExternalAddress is true of a system that runs, and that no repair would make ready.
func lacksOnlyExternalAddress(i *api.Instance) bool {
	return i.Spec.AutoExternalIP && i.Status.ExternalAddress == "" && i.Status.Power == api.PowerOn &&
		i.Status.IsTrue(api.ConditionIPDiscoveryComplete) && !resource.AwaitsLife(i)
}

// faultOf returns the instance's fault that falls due first, or nil.
func faultOf(p *api.HealthPolicy, i *api.Instance) (first *fault) {
	if i.Status.Host == nil {
		return nil
	}
	for _, rule := range p.Spec.UnhealthyConditions {
		ofHardware := rule.Type == api.ConditionHealthy || rule.Type == api.ConditionHostManageable
		if !resource.Holds(rule, i) || !ofHardware && excused(i) || rule.Type == api.ConditionReady && lacksOnlyExternalAddress(i) {
			continue
		}
		c := i.Status.Condition(rule.Type)
		since := c.LastTransitionTime
		if rule.Reason != "" {
			since = c.LastUpdateTime
		}
		// The wait for a host, an image or a start does not count against the system.
		for _, step := range []string{api.ConditionProvisioned, api.ConditionPowerSynced} {
			if !ofHardware && i.Status.IsTrue(step) {
				since = latest(since, i.Status.Condition(step).LastTransitionTime)
			}
		}
		if due := since.Add(time.Duration(rule.Timeout)); first == nil || due.Before(first.due) {
			first = &fault{Condition: c, rule: rule, due: due}
		}
	}
	return first
}

// reportPause, for each instance, spaces a policy's reports, or a burst would write one for every instance.
const reportPause = 50 * time.Microsecond

func (r *remedy) reportPolicy(ctx context.Context, p *api.HealthPolicy) reconcile.Result {
	reconcile.Sleep(ctx, min(time.Duration(p.Status.Selected)*reportPause, time.Second))
	r.policies.Reader(p).Await(tallyOf(p.Metadata.Name))
	t := r.roster.Load().tally(p)
	if t.policy == nil {
		return reconcile.Pause()
	}
	return t.reportOn(p)
}

func (t tally) reportOn(p *api.HealthPolicy) reconcile.Result {
	p.Status.Selected, p.Status.Unhealthy = t.selected, t.unhealthy
	c := api.Condition{
		Type: api.ConditionRemediationAllowed, Status: api.True, Reason: "WithinLimit",
		Message: fmt.Sprintf("%d of %d instances are unhealthy, and maxUnhealthy allows %d", t.unhealthy, t.selected, t.allowed()),
	}
	if t.braked() {
		c.Status, c.Reason, c.Message = api.False, reasonTooManyUnhealthy, c.Message+": no repair starts"
	}
	if limit := p.Spec.MaxUnhealthy; t.allowed() == 0 && t.selected > 0 && limit != nil && limit.Percent {
		c.Status, c.Reason = api.False, "LimitRoundsToZero"
		c.Message = fmt.Sprintf("maxUnhealthy is %d%% of %s, which rounds down to zero: no repair can start", limit.Value, english.Plural(t.selected, "instance", ""))
	}
	resource.SetCondition(p, c)
	return reconcile.Done("Active", "%s", c.Message)
}
