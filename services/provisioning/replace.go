package provisioning

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// repairAsked looks at the fault too: remediation may be down when it clears,
// and then withdraws nothing. A reboot that has begun is carried through.
func repairAsked(i *api.Instance, repair api.Strategy) bool {
	r := i.Status.Remediation
	if r == nil || r.Repair != repair || r.Serial <= i.Status.RepairDone {
		return false
	}
	return resource.Holds(r.Fault, i) || repair == api.StrategyReboot && !i.Status.IsTrue(api.ConditionPowerSynced)
}

func mayReplace(i *api.Instance) bool {
	return (i.Spec.AllowReplace || resource.ReplaceAsked(i)) && !resource.IsSet(i.Spec.DeletionProtection)
}

func (p *provisioner) noReplacementToCallOff(i *api.Instance) bool {
	return i.Status.Leaving != api.LeavingReplaced || mayReplace(i) || resource.Deleting(i) || p.holdsNoHost(i)
}

// callOffReplacement keeps a host that is not given up yet. The usual steps
// then free the spare, and start the old system again.
func callOffReplacement(_ context.Context, i *api.Instance) reconcile.Result {
	i.Status.Leaving = ""
	return reconcile.Again()
}

// wantsReplacement checks the tenant's consent again: it may have been
// withdrawn since remediation asked. A tenant's own request waits only for an
// image that is being written.
func wantsReplacement(i *api.Instance) bool {
	switch {
	case i.Status.Host == nil || !mayReplace(i) || resource.Deleting(i):
		return false
	case resource.ReplaceAsked(i):
		return noImageBeingWritten(i)
	}
	return repairAsked(i, api.StrategyReplace) && i.Status.HostUnavailable != resource.ReasonMaintenance && !resource.InRescue(i)
}

func noProtectedReplacement(i *api.Instance) bool { return !resource.ReplaceAsked(i) || mayReplace(i) }

// dropReplacement ends the tenant's request. Were it only held, it would strike
// whenever the protection was next lifted.
func dropReplacement(_ context.Context, i *api.Instance) reconcile.Result {
	// The request that set the protection has got what it asked for.
	i.Status.ReplaceTrigger, i.Status.Attempts.CalledOff = i.Spec.ReplaceTrigger, i.Metadata.Generation-1
	resource.SetCondition(i, api.Condition{
		Type: api.ConditionReplaced, Status: api.False, Reason: reasonProtected,
		Message: "deletion protection was turned on before the host was given up, so the replacement is called off; ask for it again if it is wanted",
	})
	return reconcile.Again()
}

func noSpareInPlay(i *api.Instance) bool {
	return i.Status.Host == nil ||
		!wantsReplacement(i) && i.Status.NextHost == nil && i.Status.Condition(api.ConditionSpareReserved).Status == ""
}

// reserveSpare commits to a replacement only once the spare is claimed. Until
// then the instance runs on.
func (p *provisioner) reserveSpare(ctx context.Context, i *api.Instance) reconcile.Result {
	if !wantsReplacement(i) {
		resource.RemoveCondition(i, api.ConditionSpareReserved)
		if i.Status.NextHost != nil {
			return p.dropNextHost(ctx, i)
		}
		return reconcile.Next()
	}
	spare, wait := p.claimNext(ctx, i)
	if spare == nil {
		return wait
	}
	i.Status.Leaving = api.LeavingReplaced
	resource.SetCondition(i, api.Condition{Type: api.ConditionSpareReserved, Status: api.True, Reason: "Claimed", Message: "host " + spare.Metadata.Name})
	return reconcile.Again()
}
