package provisioning

import (
	"slices"

	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

type step = reconcile.Step[*api.Instance]

// lifeCycle returns the function that picks an instance's steps.
func (p *provisioner) lifeCycle() func(*api.Instance) []step {
	report := step{Name: "report on host", Done: p.hostReported, Run: p.reportHost}
	stopTemplate := step{Name: "stop template", Done: noTemplateRun, Run: p.stopTemplate}

	bringUp := []step{
		report,
		{Name: "take up reinstall", Condition: api.ConditionProvisioned, Done: noReinstallAsked, Run: takeUpReinstall},
		{Name: "reserve spare", Condition: api.ConditionSpareReserved, Done: noSpareInPlay, Run: p.reserveSpare, Aside: true},
		{Name: "claim host", Condition: api.ConditionHostAssigned, Done: hasHost, Run: p.claimHost},
		{Name: "stop earlier template", Condition: api.ConditionTemplateApplied, Done: noEarlierTemplateRun, Run: p.stopTemplate},
		{Name: "undo earlier template", Condition: api.ConditionTemplateApplied, Done: noEarlierTemplateRun, Run: p.undoTemplate},
		{Name: "prepare for image", Condition: api.ConditionProvisioned, Done: installBegun, Run: p.prepareImage},
		{Name: "write image", Condition: api.ConditionProvisioned, Done: isImaged, Run: p.writeImage},
		{Name: "run template", Condition: api.ConditionTemplateApplied, Done: templateApplied, Run: p.runTemplate},
		{Name: "attach", Done: p.isAttached, Run: p.attach},
		{Name: "restart", Condition: api.ConditionPowerSynced, Done: noRestartAsked, Run: p.restart},
		{Name: "set power", Condition: api.ConditionPowerSynced, Done: p.powerMatches, Run: p.setPower},
		{Name: "declare ready", Condition: api.ConditionReady, Run: declareReady},
	}
	// giveBack frees a host for the next tenant.
	giveBack := []step{
		stopTemplate,
		{Name: "detach", Done: p.holdsNoHost, Run: p.detach},
		{Name: "undo template", Done: noTemplateRun, Run: p.undoTemplate},
		{Name: "wipe", Done: p.holdsNoHost, Run: p.wipe},
		{Name: "release", Done: p.holdsNoHost, Run: p.release},
		{Name: "move on", Run: p.moveOn},
	}
	// setAside leaves a host that cannot or must not be wiped.
	setAside := []step{
		{Name: "isolate", Done: p.holdsNoHost, Run: p.isolate},
		stopTemplate,
		{Name: "forget template", Done: noTemplateRun, Run: p.forgetTemplate},
		{Name: "quarantine", Done: p.holdsNoHost, Run: p.quarantineHost},
		{Name: "move on", Run: p.moveOn},
	}
	beginDeletion := []step{
		report,
		{Name: "await force", Run: p.awaitForce},
		{Name: "drop next host", Done: hasNoNextHost, Run: p.dropNextHost},
		{Name: "await external address", Done: p.hasNoMadeAddress, Run: awaitMadeAddress},
	}
	forced := []step{
		{Name: "drop template", Done: noTemplateRun, Run: p.dropTemplate},
		{Name: "quarantine", Run: p.abandon},
		{Name: "move on", Run: p.moveOn},
	}
	disputed := []step{report, {Name: "await force", Run: p.awaitForce}, {Name: "await resume", Run: awaitResume}}

	return func(i *api.Instance) []step {
		leave := giveBack
		if i.Status.Leaving == api.LeavingReplaced || i.Status.Leaving == api.LeavingUnconfirmed {
			leave = setAside
		}
		switch {
		case resource.Forced(i) && p.graceLeft(i) <= 0:
			return forced
		case p.inDispute(i):
			return disputed
		case resource.Deleting(i):
			return slices.Concat(beginDeletion, leave)
		case i.Status.Leaving != "":
			return slices.Concat([]step{report}, leave)
		}
		return bringUp
	}
}
