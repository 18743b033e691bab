// Package findings is the one source of what needs the operator. The command
// doctor, the console, HTTP and the metrics only show its list.
package findings

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// ReasonBackendUnreachable is reported by provisioning.
const ReasonBackendUnreachable = "BackendUnreachable"

// ReasonHealthStale is reported by health-watcher.
const ReasonHealthStale = "HealthStale"

// followFromOutage are the reasons that say nothing new while the back end is away.
var followFromOutage = []string{ReasonHealthStale, "BackendError", "PowerFailed"}

// Source lists findings. It reads the view, so it works on a log that takes no writes.
type Source struct {
	Log *eventlog.Log
	// Store, if set, looks at NATS, the disk and the services' leases.
	Store func(context.Context) []events.Finding
	// UnisolatedTenants is the operator's consent that tenants share a network.
	UnisolatedTenants bool
}

// List gives the critical findings first, then the warnings about the installation and its
// hosts, and last those about tenants' resources, which tenants can make many of. In each
// part the oldest come first.
func (s Source) List(ctx context.Context) []events.Finding {
	fleets, tenants := ofResources(s.Log)
	all := slices.Concat(doubts(s.Log), fleets, quarantineBrake(eventlog.List[*api.Host](s.Log)))
	for _, report := range records.Reports(s.Log).List() {
		all = append(all, report.Findings...)
	}
	if !s.UnisolatedTenants {
		all = append(all, sharedNetwork(eventlog.List[*api.VirtualNetwork](s.Log))...)
	}
	if s.Store != nil {
		all = append(all, s.Store(ctx)...)
	}
	for i := range all {
		all[i].Severity = cmp.Or(all[i].Severity, events.SeverityWarning)
	}
	all = slices.Concat(byAge(all), byAge(tenants))
	slices.SortStableFunc(all, func(a, b events.Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	if slices.ContainsFunc(all, func(f events.Finding) bool { return f.Reason == ReasonBackendUnreachable }) {
		all = slices.DeleteFunc(all, func(f events.Finding) bool { return slices.Contains(followFromOutage, f.Reason) })
	}
	return all
}

func byAge(all []events.Finding) []events.Finding {
	slices.SortFunc(all, func(a, b events.Finding) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Reason, b.Reason))
	})
	return all
}

func doubts(log *eventlog.Log) (all []events.Finding) {
	for reason, doubt := range records.Doubts(log).List() {
		all = append(all, events.Finding{
			Subject: "the store", Reason: reason, Severity: events.SeverityCritical, Since: doubt.Since,
			Problem: doubt.Problem,
			Advice:  records.DoubtAdvice,
			Action:  "metalbus store accept " + reason,
		})
	}
	if revival := records.Revival(log); revival != nil {
		all = append(all, events.Finding{
			Subject: "the store", Reason: records.ReasonRestored, Severity: events.SeverityCritical, Since: revival.Since,
			Problem: revival.Problem,
			Advice:  "repeat those revocations with `metalbus member remove`, `member revoke` or `tenant revoke`, and then accept the store",
			Action:  "metalbus store accept " + records.ReasonRestored,
		})
	}
	return all
}

// sharedNetwork is for tenants that were made before the manager was configured,
// or by an earlier release. A new one is refused.
func sharedNetwork(networks []*api.VirtualNetwork) []events.Finding {
	tenants := map[string]bool{}
	for _, n := range networks {
		if n.Status.Condition(api.ConditionIsolated).Status == api.False {
			tenants[n.Metadata.Tenant] = true
		}
	}
	if len(tenants) < 2 {
		return nil
	}
	return []events.Finding{{
		Subject: "the networks", Reason: "TenantsUnisolated", Severity: events.SeverityCritical,
		Problem: fmt.Sprintf("%d tenants have networks on a manager that isolates nothing, so their hosts can reach one another", len(tenants)),
		Advice:  "use another manager, or set api.unisolatedTenants if these tenants trust one another",
	}}
}

func ofResources(log *eventlog.Log) (fleets, tenants []events.Finding) {
	for _, kind := range api.Kinds() {
		for _, entry := range log.Entries(kind) {
			switch {
			case !entry.Exists():
			case entry.Key.Tenant == api.Fleet:
				fleets = append(fleets, Of(entry.Object)...)
			default:
				tenants = append(tenants, Of(entry.Object)...)
			}
		}
	}
	return fleets, tenants
}

// Of gives the findings that one resource shows.
func Of(o api.Object) (all []events.Finding) {
	progress := stuck(o)
	var other *events.Finding
	switch o := o.(type) {
	case *api.Host:
		if o.Status.Stage == api.StageRetired {
			return nil // whatever was wrong with it has left with it
		}
		progress = cmp.Or(unavailable(o), unwired(o), powerless(o), blockedRecovery(o), quarantined(o), blockedEnrolment(o), progress, uninspected(o))
		other, all = unhealthy(o), ofHardware(o)
	case *api.Instance:
		other = cmp.Or(failedReinstall(o), poolless(o))
	case *api.HealthPolicy:
		other = braked(o)
	}
	for _, f := range []*events.Finding{progress, other} {
		if f != nil {
			f.Subject = subject(o)
			all = append(all, *f)
		}
	}
	return all
}

func subject(o api.Object) string {
	kind, meta := api.KindOf(o), o.Head().Metadata
	if kind.Fleet {
		return kind.Token() + " " + meta.Name
	}
	return kind.Token() + " " + meta.Tenant + "/" + meta.Name
}

func ofCondition(c api.Condition, problem, advice string) *events.Finding {
	return &events.Finding{Reason: c.Reason, Severity: events.SeverityWarning, Since: c.LastUpdateTime, Problem: problem, Advice: advice}
}
