package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
)

const (
	// mostLines bounds the memory of one report.
	mostLines    = 500_000
	millisAnHour = float64(time.Hour / time.Millisecond)
)

// ErrTooManyLines is the asker's to mend.
var ErrTooManyLines = events.FieldError{
	Field: "usage", Code: events.CodeTooLarge,
	Message: fmt.Sprintf("the period has over %d lines: ask for a shorter one, for one tenant, or for the totals only", mostLines),
}

// Usage reckons a period that has ended, for all tenants or the one with that
// uid. It counts whole milliseconds, so the parts of a period add up to it.
func (t *Trail) Usage(ctx context.Context, p events.UsagePeriod, tenantUID string) (events.Usage, error) {
	usage := events.Usage{From: p.From.UTC().Truncate(time.Millisecond), To: p.To.UTC().Truncate(time.Millisecond), Totals: []events.UsageTotal{}, Lines: []events.UsageLine{}}
	totals := map[events.UsageTotal]int64{}
	covered, err := t.spans(ctx, period{from: usage.From, to: usage.To, mentions: cmp.Or(tenantUID, p.Tenant, `"meter":`)}, func(e *events.AuditEntry, from, to time.Time) error {
		if e.Meter == nil || tenantUID != "" && e.TenantUID != tenantUID || p.Tenant != "" && e.Tenant != p.Tenant {
			return nil
		}
		line := events.UsageLine{
			UsageTotal: events.UsageTotal{Tenant: e.Tenant, TenantUID: e.TenantUID, Kind: e.Kind, HostType: e.Meter.HostType},
			Name:       e.Name, UID: e.UID, Host: e.Host, Address: e.Meter.Address, Count: e.Meter.Count, From: from.UTC(), To: to.UTC(), Labels: e.Meter.Labels,
		}
		millis := (to.UnixMilli() - from.UnixMilli()) * int64(line.Count)
		totals[line.UsageTotal] += millis
		switch line.Hours = float64(millis) / millisAnHour; {
		case len(usage.Lines) == mostLines:
			return ErrTooManyLines
		case !p.TotalsOnly:
			usage.Lines = append(usage.Lines, line)
		}
		return nil
	})
	if err != nil {
		return events.Usage{}, err
	}
	usage.CompleteFrom, usage.Damaged = covered.completeFrom, covered.damaged
	for total, millis := range totals {
		total.Hours = float64(millis) / millisAnHour
		usage.Totals = append(usage.Totals, total)
	}
	slices.SortFunc(usage.Totals, compareTotals)
	slices.SortFunc(usage.Lines, func(a, b events.UsageLine) int {
		return cmp.Or(compareTotals(a.UsageTotal, b.UsageTotal), cmp.Compare(a.Name, b.Name), a.From.Compare(b.From), cmp.Compare(a.UID, b.UID))
	})
	return usage, nil
}

func compareTotals(a, b events.UsageTotal) int {
	return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.TenantUID, b.TenantUID), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.HostType, b.HostType))
}
