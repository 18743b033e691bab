package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// fleetChecks are those that ask the api service, as the operator.
func fleetChecks(c *client.Client) []check {
	return []check{
		{"hosts", judgeEach(c, judgeHost, hostKind)},
		{"fabric", func(ctx context.Context) ([]events.Finding, error) {
			findings, more, err := c.Findings(ctx)
			if more {
				findings = append(findings, events.Finding{Subject: "the fabric", Problem: "there are more findings than these", Advice: "mend these, and ask again"})
			}
			return findings, err
		}},
		{"network classes", judgeEach(c, judgeClass, api.KindOf(&api.NetworkClass{}))},
		{"deletions and steps", judgeEach(c, judgeProgress, api.Kinds()...)},
		{"health policies", judgeEach(c, judgePolicy, api.KindOf(&api.HealthPolicy{}))},
	}
}

// judgeEach asks judge about every resource of the kinds. No problem is "".
func judgeEach(c *client.Client, judge func(api.Object) (problem, advice string), kinds ...api.Kind) func(context.Context) ([]events.Finding, error) {
	return func(ctx context.Context) (findings []events.Finding, err error) {
		for _, kind := range kinds {
			items, _, err := c.List(ctx, kind, client.ListOptions{AllTenants: !kind.Fleet})
			if err != nil {
				return nil, err
			}
			for _, item := range items {
				meta := item.Object.Head().Metadata
				if !kind.Fleet {
					meta.Name = meta.Tenant + "/" + meta.Name
				}
				if problem, advice := judge(item.Object); problem != "" {
					findings = append(findings, events.Finding{Subject: kind.Token() + " " + meta.Name, Problem: problem, Advice: advice})
				}
			}
		}
		return findings, nil
	}
}

// judgeHost is silent on what the operator has arranged: a cordon, maintenance,
// or a free node that someone else uses.
func judgeHost(o api.Object) (problem, advice string) {
	status, name := &o.(*api.Host).Status, o.Head().Metadata.Name
	recovery := "`metalbus host recover " + name + "`"
	unavailable := cmp.Or(status.Unavailable, &api.Notice{})
	holder := ""
	if status.Owner != nil {
		holder = fmt.Sprintf("; instance %s/%s holds it", status.Owner.Tenant, status.Owner.Name)
	}
	switch wired := status.Condition(api.ConditionWired); {
	case resource.Disputed(o.(*api.Host)):
		return "disputed since a restore, and left as it is: " + unavailable.Message + holder,
			"bring its instance's spec up to date, or delete an instance that is gone with --force; then `metalbus host resume " + name + "`"
	case unavailable.Reason == "Missing":
		return "it has vanished from the back end, and is left as it is" + holder,
			"restore the back end's database, or enrol the node under its old id " + status.ExternalID +
				"; to give the host up, delete its instance with --force, and then " + recovery + " drops the record"
	case unavailable.Reason == "Duplicate":
		return "duplicate: " + unavailable.Message, "remove this node from the back end, or give up the other host first"
	case unavailable.Reason == "TakenByAnother" && (holder != "" || status.Quarantine != nil):
		return unavailable.Message + holder, "find out who took it; once it is free in the back end and its instance is deleted, " + recovery + " wipes it"
	case unavailable.Reason == "BMCUnreachable":
		return unavailable.Message + holder, "check the BMC's power, network and credentials"
	case wired.Status == api.False:
		return "its ports cannot be set: " + wired.Message, "mend the switch or the network manager; this is retried"
	case status.Quarantine == nil || status.Owner != nil:
		return "", ""
	case status.Quarantine.Reason == "Orphaned":
		return "orphaned, and quarantined: " + status.Quarantine.Message,
			"a tenant's system may still run on it: restore the event log, or save its data and wipe it with " + recovery
	}
	return fmt.Sprintf("quarantined (%s): %s", status.Quarantine.Reason, status.Quarantine.Message), "mend the cause; then " + recovery + " wipes and frees it"
}

// blocking are the reasons of a deletion that time alone does not end.
var blocking = map[string]bool{
	"BMCUnreachable": true, "Maintenance": true, "Missing": true, "TakenByAnother": true, "PowerFailed": true,
	"Disputed": true, "DetachFailed": true, "BackendError": true, "ManagerError": true, "MembersProtected": true,
}

func judgeProgress(o api.Object) (problem, advice string) {
	status, meta, kind := o.Common(), o.Head().Metadata, api.KindOf(o).Token()
	step, overdue := status.Condition(api.ConditionReady), status.Condition(api.ConditionOverdue)
	if owned := status.Condition(api.ConditionOwnedResourcesDeleted); owned.Status == api.False {
		step = owned
	}
	advice = "docs/troubleshooting.md explains the reason"
	if _, instance := o.(*api.Instance); instance && resource.Deleting(o) {
		advice = fmt.Sprintf("mend that, or end it with `metalbus delete %s %s --tenant %s --force`, which quarantines what is not confirmed", kind, meta.Name, meta.Tenant)
	}
	switch {
	case overdue.Status == api.True && (overdue.Reason != step.Reason || step.Message == ""):
		return "overdue: " + overdue.Message, "check that every service runs; " + advice
	case overdue.Status == api.True:
		return fmt.Sprintf("overdue: %s: %s", overdue.Message, step.Message), advice
	case resource.Deleting(o) && blocking[step.Reason]:
		return fmt.Sprintf("its deletion is blocked (%s): %s", step.Reason, step.Message), advice
	}
	return "", ""
}

func judgePolicy(o api.Object) (problem, advice string) {
	c := o.Common().Condition(api.ConditionRemediationAllowed)
	if c.Status != api.False {
		return "", ""
	}
	if c.Reason == "TooManyUnhealthy" {
		advice = "look for a cause that they share, such as power or cooling; then mend some by hand, or raise maxUnhealthy"
	}
	return "its brake is on: " + c.Message, cmp.Or(advice, "raise maxUnhealthy, or give it as a number")
}
