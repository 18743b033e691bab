package networking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// sweep mends drift in what has a record, and reports what has none. A large
// fabric is swept less often, so that sweeps take about a tenth of the time.
func (s *networking) sweep(ctx context.Context) (time.Duration, error) {
	every := time.Duration(s.Config.Networking.ResyncInterval)
	if err := s.Log.AwaitLive(ctx); err != nil {
		return every, err
	}
	start := time.Now()
	s.calls.Sweep(ctx, s.stillWanted)
	s.Log.Fire(sweptTopic{})
	err := errors.Join(s.endRests(ctx), s.audit(ctx))
	return min(max(every, 9*time.Since(start)), 20*every), err
}

// audit leaves the last report as it is when a manager cannot be asked.
func (s *networking) audit(ctx context.Context) error {
	strays := map[*fabric.Manager][]records.Finding{}
	all := s.quarantined()
	for i := range s.Managers {
		m := &s.Managers[i]
		found, err := s.findStrays(ctx, m)
		if s.unaudited.Store(m, err); err != nil {
			return fmt.Errorf("ask the network manager %q what it holds: %w", m.Name, err)
		}
		strays[m] = findingsOf(m, found)
		all = append(all, strays[m]...)
	}
	slices.SortFunc(all, bySubject)
	err := records.Publish(ctx, s.Log, service.Networking, all)
	for _, class := range eventlog.List[*api.NetworkClass](s.Log) {
		if r, unknown := dispatch(s.Managers, class); unknown == nil {
			err = errors.Join(err, s.reportDrift(ctx, class, slices.Concat(strays[r.fabric], strays[r.k8s])))
		}
	}
	return err
}

func bySubject(a, b records.Finding) int { return cmp.Compare(a.Subject, b.Subject) }

// straysAt lists twice, since something may be removed, and its record with
// it, just after the first list. All that is built holds a claim.
func (s *networking) straysAt(ctx context.Context, m *fabric.Manager) ([]fabric.Stamped, error) {
	auditor, ok := m.Driver.(fabric.Auditor)
	if !ok {
		return nil, nil
	}
	list := func() (found []fabric.Stamped, err error) {
		err = s.calls.Once(ctx, func(ctx context.Context) error {
			found, err = auditor.Audit(ctx)
			return err
		})
		return found, err
	}
	first, err := list()
	recorded := func(x fabric.Stamped) bool { return len(s.book.HeldBy(x.ID)) > 0 }
	if first = slices.DeleteFunc(first, recorded); err != nil || len(first) == 0 {
		return nil, err
	}
	if err := s.Log.Sync(ctx); err != nil {
		return nil, err
	}
	suspects := map[fabric.Stamped]bool{}
	for _, x := range first {
		suspects[x] = !recorded(x)
	}
	second, err := list()
	return slices.DeleteFunc(second, func(x fabric.Stamped) bool { return !suspects[x] }), err
}

func findingsOf(m *fabric.Manager, strays []fabric.Stamped) (findings []records.Finding) {
	for _, x := range strays {
		findings = append(findings, records.Finding{
			Subject: fmt.Sprintf("%s %s (%s, manager %s)", x.Kind, x.ID, x.Where, m.Name),
			Reason:  "NoRecord", Severity: events.SeverityWarning,
			Problem: "it has Metalbus's stamp, and the log has no record of it",
			Advice:  "it is left as it is; restore the log, or adopt its hosts with --subnet before their leases run out, and then remove it by hand",
		})
	}
	slices.SortFunc(findings, bySubject)
	return findings
}

// quarantined lists the deleted instances that a host may still be wired for.
func (s *networking) quarantined() []records.Finding {
	findings := []records.Finding{}
	for _, c := range s.book.All() {
		if c.Holder.Kind == kindHost && s.gone(c.Of) {
			findings = append(findings, records.Finding{
				Subject: fmt.Sprintf("addresses of the deleted instance %s", path(c.Of.Tenant, c.Of.Name)),
				Reason:  "AddressesQuarantined", Severity: events.SeverityWarning,
				Problem: fmt.Sprintf("they are quarantined, because host %s may still be on its subnets", c.Holder.Name),
				Advice:  "they are freed once the host's ports can be set; see its condition Wired",
			})
		}
	}
	return findings
}

func (s *networking) reportDrift(ctx context.Context, class *api.NetworkClass, strays []records.Finding) error {
	const named = 3
	var subjects []string
	for _, f := range strays[:min(named, len(strays))] {
		subjects = append(subjects, f.Subject)
	}
	_, err := eventlog.Update(ctx, s.Log.Declare(driftWrites), api.Fleet, nameOf(class), func(c *api.NetworkClass) (events.What, error) {
		if len(strays) == 0 {
			resource.RemoveCondition(c, api.ConditionDriftFound)
			return events.Progressed, nil
		}
		if uid(c) == uid(class) {
			setCondition(c, api.ConditionDriftFound, true, "NoRecord",
				fmt.Sprintf("%d with Metalbus's stamp and no record, such as %s; `metalbus doctor` lists them", len(strays), strings.Join(subjects, ", ")))
		}
		return events.DriftFound, nil
	})
	if errors.Is(err, eventlog.ErrNotFound) {
		return nil
	}
	return err
}
