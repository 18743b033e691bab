package findings

import (
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	seeTheHost = "see the finding on its host"
	seeTheDocs = "docs/troubleshooting.md explains the reason"
	noPool     = "NoPool"
)

// remedies has the waits that only the operator can end, with what ends each. A finding
// is output, as the reason is: this table chooses what is shown, and nothing acts on it.
var remedies = map[string]string{
	resource.ReasonBMCLost:     "check the BMC's power, network and credentials",
	resource.ReasonMaintenance: "end the maintenance, with `metalbus host restore` or where it was set in the back end",
	resource.ReasonMissing:     seeTheHost,
	resource.ReasonTaken:       seeTheHost,
	resource.ReasonDisputed:    seeTheHost,
	resource.ReasonAltered:     seeTheHost,

	"PowerFailed":        "read the host's lastError, and check its BMC",
	"RescueFailed":       "read the host's lastError, and check the rescue ramdisk and that the host can boot from the network",
	"BackendError":       "provisioning's log has the back end's answer",
	"ConsentMissing":     "read what the setting gives up; to accept that, set it and restart provisioning",
	"NoHostAvailable":    "add, uncordon or recover a host of that type",
	"ReservationShort":   "add, uncordon or recover a host that fits it, or lower its count",
	"WipeBudgetSpent":    "if the tenant's turnover is as it should be, raise its quota of instances or provisioning.maxWipesPerTenant",
	"DetachFailed":       "mend the switch or the network manager",
	"ManagerError":       "mend the switch or the network manager; networking's log has its answer",
	"NoSegmentFree":      "widen the manager's VLAN range, or delete subnets",
	"PoolFull":           "add a range of external addresses",
	noPool:               "create an ExternalIPPool",
	"NoDefaultClass":     "make one network class the default",
	"JobRunnerError":     "check that the job runner answers, and jobs.settings",
	"StreamsUnavailable": "check JetStream's storage limits",
	"AccountUnavailable": "the api service's log has the cause",
}

// inTheWay has the reasons of a deletion whose message names who holds it up.
var inTheWay = map[string]string{
	"InUse":            "delete or detach those that it names",
	"NotEmpty":         "delete those that it names",
	"MembersProtected": "ask the tenant whether they may go",
}

// stuck is for a resource that time alone does not take further.
func stuck(o api.Object) *events.Finding {
	status, deleting := o.Common(), resource.Deleting(o)
	step, overdue := status.Condition(api.ConditionReady), status.Condition(api.ConditionOverdue)
	if owned := status.Condition(api.ConditionOwnedResourcesDeleted); owned.Status == api.False {
		step = owned
	}
	_, class := o.(*api.NetworkClass)
	rescued := status.Condition(api.ConditionRescued)
	var f *events.Finding
	switch remedy := remedies[step.Reason]; {
	case deleting && inTheWay[step.Reason] != "":
		f = ofCondition(step, "its deletion is blocked: "+step.Message, inTheWay[step.Reason])
	case deleting && remedy != "":
		f = ofCondition(step, "its deletion is blocked: "+step.Message, remedy)
	case remedy == seeTheHost || step.Reason == resource.ReasonBMCLost:
		return nil
	case step.Status == api.False && remedy != "":
		f = ofCondition(step, "it waits: "+step.Message, remedy)
	case step.Status == api.False && class:
		f = ofCondition(step, "it is not ready: "+step.Message, "make the class and the configuration's networkManagers agree")
	case !deleting && rescued.Status == api.False:
		f = ofCondition(rescued, "its tenant cannot rescue it: "+rescued.Message, "read the host's lastError; docs/rescue.md says what a rescue needs")
	case overdue.Status != api.True:
		return nil
	case overdue.Reason == step.Reason && step.Message != "":
		f = ofCondition(overdue, fmt.Sprintf("overdue: %s: %s", overdue.Message, step.Message), seeTheDocs)
	default:
		f = ofCondition(overdue, "overdue: "+overdue.Message, "check that every service runs; "+seeTheDocs)
	}
	if i, ok := o.(*api.Instance); ok && deleting {
		f.Advice += "; or force the deletion, which quarantines what is not confirmed"
		f.Action = fmt.Sprintf("metalbus delete instance %s --tenant %s --force", i.Metadata.Name, i.Metadata.Tenant)
	}
	return f
}

// failedReinstall is for an instance that is down on its host, and not through its image.
func failedReinstall(i *api.Instance) *events.Finding {
	failures := i.Status.Attempts.Failures
	if i.Status.Phase != api.PhaseFailed || i.Status.Host == nil || len(failures) == 0 {
		return nil
	}
	last := failures[len(failures)-1]
	if last.Blame == string(backend.BlameImage) {
		return nil
	}
	return ofCondition(i.Status.Condition(api.ConditionFailed), fmt.Sprintf("it is down since its reinstall failed on %s: %s", last.Host, last.Cause),
		"mend what the host's lastError says, and have the tenant reinstall it")
}

// poolless is for an instance that waits for a pool of addresses. No ExternalIP
// is made without one, so no other resource tells of the wait.
func poolless(i *api.Instance) *events.Finding {
	c := i.Status.Condition(api.ConditionExternalAddressReady)
	if c.Reason != noPool || resource.Deleting(i) {
		return nil
	}
	return ofCondition(c, "its external address waits: "+c.Message, remedies[noPool])
}

func braked(p *api.HealthPolicy) *events.Finding {
	c := p.Common().Condition(api.ConditionRemediationAllowed)
	if c.Status != api.False {
		return nil
	}
	f := ofCondition(c, "its brake is on: "+c.Message, "raise maxUnhealthy, or give it as a number")
	if p.Status.Unhealthy > 0 {
		f.Severity = events.SeverityCritical
		f.Advice = "look for a cause that they share, such as power or cooling; then mend some by hand, or raise maxUnhealthy"
	}
	return f
}
