package pools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const (
	// rolloutKey is the annotation that says which rollout reinstalls a member. It is set
	// by the request for that reinstall, so no crash can part the two.
	rolloutKey = "metalbus.io/rollout"
	// passedKey says which rollout has passed a member over. Without it, one that is still
	// running would erase a disk as soon as it had been mended in a rescue.
	passedKey = "metalbus.io/rollout-passed"
)

func rolloutState(pool *api.InstancePool) api.RolloutState {
	return cmp.Or(pool.Status.Rollout, &api.RolloutStatus{}).State
}

func noRolloutAsked(pool *api.InstancePool) bool {
	return pool.Spec.Rollout.Trigger <= cmp.Or(pool.Status.Rollout, &api.RolloutStatus{}).Trigger
}

func takeUpRollout(_ context.Context, pool *api.InstancePool) reconcile.Result {
	pool.Status.Rollout = &api.RolloutStatus{Trigger: pool.Spec.Rollout.Trigger, State: api.RolloutRunning, Generation: pool.Metadata.Generation}
	resource.RemoveCondition(pool, api.ConditionReady) // so that its time is no earlier than this rollout
	resource.SetCondition(pool, api.Condition{Type: api.ConditionReady, Status: api.False, Reason: "RollingOut", Message: "the rollout begins"})
	return reconcile.Again()
}

// restoredSince is true if the rollout has come back with a backup. The tenant may
// have stopped it since, or protected a member.
func (k *keeper) restoredSince(pool *api.InstancePool) bool {
	restore := records.Restores(k.Log).Get(records.RestoreKey)
	return restore != nil && restore.ChosenAt.After(pool.Status.Condition(api.ConditionReady).LastUpdateTime)
}

func notRollingOut(pool *api.InstancePool) bool { return rolloutState(pool) != api.RolloutRunning }

func maxUnavailable(pool *api.InstancePool) int {
	return max(cmp.Or(pool.Spec.Rollout.MaxUnavailable, &api.CountOrPercent{}).Of(wanted(pool)), 1)
}

// rollOut asks for the next reinstalls. It decides on a current view, since one that
// lacked its last requests would show fewer members down than there are.
func (k *keeper) rollOut(ctx context.Context, pool *api.InstancePool) reconcile.Result {
	if wait, current := k.catchUp(ctx, pool); !current {
		return wait
	}
	status := pool.Status.Rollout
	if resource.InstallDigest(&pool.Spec.Instance) != pool.Spec.Rollout.Target {
		status.State, status.Message = api.RolloutSuperseded, "what members are to have was changed again"
		return reconcile.Next()
	}
	plan := rolloutPlan{failure: "Metalbus was restored while it ran"}
	if !k.restoredSince(pool) {
		plan = planRollout(k.members.Follow(k.loop.Reader(pool), pool.Metadata.UID), pool.Spec.Rollout, maxUnavailable(pool))
	}
	err := k.each(ctx, plan.passed, pool, k.passOver)
	if err == nil {
		err = k.each(ctx, plan.next, pool, k.reinstall)
	}
	if rejected, ok := errors.AsType[*client.RejectedError](err); ok {
		plan.failure = rejected.Error()
	} else if err != nil {
		return refused(err)
	}
	switch {
	case plan.failure != "":
		status.State, status.Message, status.Generation = api.RolloutFailed, plan.failure, pool.Metadata.Generation
	case plan.done:
		status.State = api.RolloutDone
	}
	return reconcile.Next()
}

// each leaves a member that has changed or gone since it was chosen: that wakes the pool.
func (k *keeper) each(ctx context.Context, members []*api.Instance, pool *api.InstancePool, request func(context.Context, *api.Instance, *api.InstancePool) error) error {
	for _, member := range members {
		if err := k.CheckLease(); err != nil {
			return err
		}
		if err := request(ctx, member, pool); err != nil && !client.HasCode(err, events.CodeConflict) {
			return err
		}
	}
	return nil
}

func (k *keeper) passOver(ctx context.Context, member *api.Instance, pool *api.InstancePool) error {
	meta := member.Metadata
	mark := map[string]string{passedKey: strconv.FormatInt(pool.Spec.Rollout.Trigger, 10)}
	data, _ := json.Marshal(map[string]any{"metadata": map[string]any{"uid": meta.UID, "annotations": mark}}) // it holds only text
	_, err := k.client.For(meta.Tenant).ApplyJSON(ctx, api.KindOf(member), meta.Name, data, client.WithSource(source))
	return err
}

func (k *keeper) reinstall(ctx context.Context, member *api.Instance, pool *api.InstancePool) error {
	meta := member.Metadata
	next := &api.Instance{Spec: resource.WithInstall(member.Spec, &pool.Spec.Instance)}
	next.Metadata = api.Metadata{Name: meta.Name, UID: meta.UID, Generation: meta.Generation, Labels: meta.Labels}
	if next.Spec.ReinstallTrigger++; member.Status.Host != nil {
		next.Metadata.Annotations = map[string]string{rolloutKey: strconv.FormatInt(pool.Spec.Rollout.Trigger, 10)}
	}
	_, err := k.client.For(meta.Tenant).Apply(ctx, next, client.WithSource(source))
	return err
}

// rolloutPlan is what a rollout does next.
type rolloutPlan struct {
	next, passed []*api.Instance
	failure      string
	done         bool
}

// planRollout never has more than most members under way, and takes down none
// that works while that many are down, whatever for.
func planRollout(members []*api.Instance, rollout api.Rollout, most int) (plan rolloutPlan) {
	slices.SortFunc(members, func(a, b *api.Instance) int { return resource.MemberIndex(b) - resource.MemberIndex(a) })
	var hostless, broken, running, halted []*api.Instance
	down, underWay, unproven := 0, 0, 0
	trigger := strconv.FormatInt(rollout.Trigger, 10)
	for _, i := range members {
		ours := i.Metadata.Annotations[rolloutKey] == trigger
		current, isHalted := resource.InstallDigest(&i.Spec) == rollout.Target, i.Spec.RunStrategy == api.RunHalted
		if !works(i) && (i.Status.Host != nil || ours) {
			down++
		}
		switch {
		case ours && whyNotBack(i) != "":
			return rolloutPlan{failure: i.Metadata.Name + ": " + whyNotBack(i)}
		case ours && works(i):
		case ours || current && reinstallUnderWay(i):
			if underWay++; !isHalted {
				unproven++
			}
		case current && !diskIsStale(i) || i.Metadata.Annotations[passedKey] == trigger:
		case outOfReach(i):
			plan.passed = append(plan.passed, i)
		case i.Status.Host == nil:
			hostless = append(hostless, i)
		case isHalted:
			halted = append(halted, i)
		case works(i):
			running = append(running, i)
		default:
			broken = append(broken, i)
		}
	}
	if underWay+len(hostless)+len(broken)+len(running)+len(halted) == 0 {
		return rolloutPlan{done: true}
	}
	plan.passed = plan.passed[:min(len(plan.passed), batch)]
	// A halted member cannot show that the new system starts, so the others must have.
	if unproven+len(broken)+len(running) > 0 {
		halted = nil
	}
	plan.next = hostless[:min(len(hostless), batch)]
	for _, i := range slices.Concat(broken, running, halted) {
		if underWay >= most || len(plan.next) >= batch || works(i) && down >= most {
			continue
		}
		if plan.next, underWay = append(plan.next, i), underWay+1; works(i) {
			down++
		}
	}
	return plan
}

func reinstallAsked(i *api.Instance) bool {
	return i.Status.Install != nil && i.Spec.ReinstallTrigger > i.Status.Attempts.ReinstallTrigger
}

func reinstallUnderWay(i *api.Instance) bool {
	return reinstallAsked(i) || reinstalling(i) && i.Status.Install.State != api.InstallWritten && i.Status.Install.State != api.InstallFailed
}

// diskIsStale is true if a reinstall has not put there what the member's own spec says.
func diskIsStale(i *api.Instance) bool {
	install := i.Status.Install
	templateFailed := i.Status.Phase == api.PhaseFailed && i.Status.Condition(api.ConditionTemplateApplied).Status == api.False
	return install != nil && install.Outdated || reinstallAsked(i) || reinstalling(i) && (install.State != api.InstallWritten || templateFailed)
}

func works(i *api.Instance) bool {
	return resource.AtGoal(i) && i.Status.ObservedGeneration == i.Metadata.Generation && !reinstallAsked(i)
}

// outOfReach members are passed over, and stay outdated. To wait for them would be to
// erase a disk long after anybody expected it.
func outOfReach(i *api.Instance) bool {
	return resource.IsSet(i.Spec.DeletionProtection) || resource.InRescue(i) || resource.UnderMaintenance(i) || i.Status.HostUnavailable != ""
}

// whyNotBack is empty unless the member's reinstall has failed.
func whyNotBack(i *api.Instance) string {
	status := &i.Status
	switch install := cmp.Or(status.Install, &api.Install{}); {
	case reinstallAsked(i) || resource.InRescue(i):
	case status.Phase == api.PhaseFailed:
		return status.Condition(api.ConditionFailed).Message
	case install.Outdated && !resource.IsSet(i.Spec.DeletionProtection):
		return cmp.Or(status.Condition(api.ConditionReinstalled).Message, "its reinstall was called off")
	case install.State == api.InstallWritten && status.LeaseWait == api.LeaseOverdue:
		return fmt.Sprintf("its new system shows no sign of life on %s", status.Host.Name)
	}
	return ""
}
