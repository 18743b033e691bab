package accounting

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/records"
)

// damageNews is how long damage is a finding. Nothing can mend it, and the trail keeps its record.
const damageNews = 7 * 24 * time.Hour

// reportDamage puts each new fault of the chain on record, and makes a finding of the recent ones.
func (a *accountant) reportDamage(ctx context.Context) error {
	var news []events.AuditEntry
	for _, problem := range a.books.problems {
		if a.books.damages[problem].IsZero() {
			news = append(news, events.AuditEntry{Type: events.AuditDamaged, Message: problem})
		}
	}
	if len(news) > 0 {
		if err := a.books.amend(ctx, func(*audit.Head) ([]events.AuditEntry, error) { return news, nil }); err != nil {
			return err
		}
	}
	maps.DeleteFunc(a.books.damages, func(_ string, at time.Time) bool { return time.Since(at) > a.books.retention })
	recent := slices.DeleteFunc(slices.Sorted(maps.Keys(a.books.damages)), func(problem string) bool { return time.Since(a.books.damages[problem]) > damageNews })
	var found []events.Finding
	if len(recent) > 0 {
		found = []events.Finding{{
			Subject: "the audit trail", Reason: "AuditTrailDamaged", Severity: events.SeverityWarning, Problem: strings.Join(recent[:min(len(recent), 5)], "; "),
			Advice: "find out who or what changed the store; a backup from before has the entries. `metalbus audit --verify` lists the faults, and this finding ends after a week",
		}}
	}
	told := cmp.Or(records.Reports(a.Log).Get(service.Accounting), &records.Report{}).Findings
	if len(found)+len(told) == 0 || reflect.DeepEqual(records.Dated(found, told), told) {
		return nil
	}
	return records.Publish(ctx, a.Log, service.Accounting, found)
}
