package provisioning

import (
	"slices"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

type step = reconcile.Step[*api.Instance]

// lifeCycle returns the function that picks an instance's steps.
func (p *provisioner) lifeCycle() func(*api.Instance) []step {
	awaitForce := step{Name: "await force", Done: notForced, Run: p.awaitForce}
	report := step{Name: "report on host", Done: p.hostReported, Run: p.reportHost}
	stopTemplate := step{Name: "stop template", Done: noTemplateRun, Run: p.stopTemplate}
	reinstall := step{Name: "take up reinstall", Done: p.noReinstallToTakeUp, Run: takeUpReinstall}
	moveOn := step{Name: "move on", Run: p.moveOn}
	detach := step{Name: "detach", Done: p.nothingToDetach, Run: p.detach}
	release := step{Name: "release", Done: p.holdsNoHost, Run: p.release}
	heedProtection := step{Name: "heed protection", Done: noProtectedReinstall, Run: p.heedProtection}
	keepHost := step{Name: "keep protected host", Done: noProtectedReplacement, Run: dropReplacement}
	reserveSpare := step{Name: "reserve spare", Condition: api.ConditionSpareReserved, Done: noSpareInPlay, Run: p.reserveSpare, Aside: true}

	bringUp := []step{
		report,
		heedProtection,
		keepHost,
		{Name: "name root device", Done: p.rootDeviceNamed, Run: p.nameRootDevice},
		{Name: "choose interfaces", Done: p.interfacesChosen, Run: p.chooseInterfaces},
		{Name: "check reinstall", Condition: api.ConditionReinstalled, Done: p.noReinstallToCheck, Run: p.checkReinstall, Aside: true},
		reinstall,
		reserveSpare,
		{Name: "claim host", Condition: api.ConditionHostAssigned, Done: hasHost, Run: p.claimHost},
		{Name: "assign host", Condition: api.ConditionProvisioned, Done: hasHost, Run: p.assignHost},
		{Name: "stop earlier template", Condition: api.ConditionTemplateApplied, Done: noEarlierTemplateRun, Run: p.stopTemplate},
		{Name: "undo earlier template", Condition: api.ConditionTemplateApplied, Done: noEarlierTemplateRun, Run: p.undoTemplate},
		{Name: "prepare for image", Condition: api.ConditionProvisioned, Done: installBegun, Run: p.prepareImage},
		{Name: "write image", Condition: api.ConditionProvisioned, Done: installEnded, Run: p.writeImage},
		reinstall, // one that was asked for meanwhile
		{Name: "cut off failed host", Condition: api.ConditionPowerSynced, Done: p.noFailedHostAtLarge, Run: p.cutOffFailed, Aside: true},
		{Name: "report failure", Condition: api.ConditionProvisioned, Done: isImaged, Run: reportFailure},
		{Name: "await lost host", Done: hostNotLost, Run: awaitLostHost},
		{Name: "run template", Condition: api.ConditionTemplateApplied, Done: templateApplied, Run: p.runTemplate},
		{Name: "attach", Done: p.isAttached, Run: p.attach},
		{Name: "take up rescue", Done: noRescueToTakeUp, Run: p.takeUpRescue},
		{Name: "restart", Condition: api.ConditionPowerSynced, Done: noRestartAsked, Run: p.restart},
		{Name: "see out shutdown", Condition: api.ConditionPowerSynced, Done: p.noShutdownToSeeOut, Run: p.seeOutShutdown},
		{Name: "await console", Done: p.noConsoleToAwait, Run: awaitConsole},
		{Name: "look before power-on", Condition: api.ConditionPowerSynced, Done: p.noPowerOnDue, Run: p.lookBeforePowerOn},
		{Name: "set power", Condition: api.ConditionPowerSynced, Done: p.powerMatches, Run: p.setPower},
		{Name: "forget unused force", Done: noForceLeftOver, Run: forgetForce},
		{Name: "declare ready", Condition: api.ConditionReady, Run: declareReady},
	}
	// giveBack frees a host for the next tenant.
	giveBack := []step{
		stopTemplate,
		detach,
		{Name: "undo template", Done: noTemplateRun, Run: p.undoTemplate},
		{Name: "wipe", Done: p.holdsNoHost, Run: p.wipe},
		release,
		moveOn,
	}
	giveBackUntouched := []step{detach, release, moveOn}
	// setAside leaves a host that cannot or must not be wiped.
	setAside := []step{
		{Name: "heed consent", Done: p.noReplacementToCallOff, Run: callOffReplacement},
		{Name: "isolate", Done: p.holdsNoHost, Run: p.isolate},
		stopTemplate,
		{Name: "forget template", Done: noTemplateRun, Run: p.forgetTemplate},
		{Name: "quarantine", Done: p.holdsNoHost, Run: p.quarantineHost},
		moveOn,
	}
	beginDeletion := []step{
		report,
		awaitForce,
		{Name: "drop next host", Done: hasNoNextHost, Run: p.dropNextHost},
		{Name: "await external address", Done: p.hasNoMadeAddress, Run: awaitMadeAddress},
		{Name: "spare unused host", Done: p.mayBeUsed, Run: p.spareUnused},
	}
	forced := []step{
		{Name: "drop template", Done: noTemplateRun, Run: p.dropTemplate},
		{Name: "quarantine", Run: p.abandon},
		moveOn,
	}
	disputed := []step{report, awaitForce, {Name: "give up slot", Run: p.giveUpSlot}, {Name: "await resume", Run: awaitResume}}
	maintenance := []step{
		report,
		awaitForce,
		heedProtection,
		keepHost,
		reserveSpare,
		{Name: "write image", Condition: api.ConditionProvisioned, Done: noImageBeingWritten, Run: p.writeImage},
		{Name: "spare unused host", Done: func(i *api.Instance) bool { return restsForMaintenance(i) || p.mayBeUsed(i) }, Run: p.spareUnused},
		{Name: "stop template", Done: func(i *api.Instance) bool { return restsForMaintenance(i) || noTemplateRun(i) }, Run: p.stopTemplate},
		{Name: "shut down for maintenance", Done: restsForMaintenance, Run: p.shutDownForMaintenance},
		{Name: "await restore", Run: awaitRestore},
	}
	adoption, rescue := p.adoption(), p.rescue(report, heedProtection, keepHost)

	return func(i *api.Instance) []step {
		leave := giveBack
		switch i.Status.Leaving {
		case api.LeavingReplaced, api.LeavingUnconfirmed, api.LeavingStray:
			leave = setAside
		case api.LeavingUntouched:
			leave = giveBackUntouched
		}
		switch {
		case resource.Adopting(i):
			return adoption(i)
		case resource.Forced(i) && p.graceLeft(i) <= 0:
			return forced
		case p.inDispute(i):
			return disputed
		case p.hostAwaitsTakeOver(i):
			return []step{{Name: "take over", Run: p.takeOver}}
		case !p.maintenanceReported(i):
			return []step{{Name: "report maintenance", Run: p.reportMaintenance}}
		case heldForMaintenance(i):
			return maintenance
		case resource.Deleting(i):
			return slices.Concat(beginDeletion, leave)
		case i.Status.Leaving != "":
			return slices.Concat([]step{report}, leave)
		case i.Status.Rescue != nil:
			return rescue(i)
		}
		return bringUp
	}
}
