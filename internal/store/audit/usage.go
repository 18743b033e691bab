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

type millis struct{ all, idle int64 }

func (m millis) fill(t events.UsageTotal) events.UsageTotal {
	t.Hours, t.IdleHours = float64(m.all)/millisAnHour, float64(m.idle)/millisAnHour
	return t
}

// Usage reckons a period that has ended, for all tenants or the one with that
// uid. It counts whole milliseconds, so the parts of a period add up to it.
func (t *Trail) Usage(ctx context.Context, p events.UsagePeriod, tenantUID string) (events.Usage, error) {
	usage := events.Usage{From: p.From.UTC().Truncate(time.Millisecond), To: p.To.UTC().Truncate(time.Millisecond), Totals: []events.UsageTotal{}, Lines: []events.UsageLine{}}
	totals := map[events.UsageTotal]millis{}
	covered, err := t.spans(ctx, period{from: usage.From, to: usage.To, mentions: cmp.Or(tenantUID, p.Tenant, `"meter":`)}, func(e *events.AuditEntry, from, to time.Time) error {
		if e.Meter == nil || tenantUID != "" && e.TenantUID != tenantUID || p.Tenant != "" && e.Tenant != p.Tenant {
			return nil
		}
		line := events.UsageLine{
			UsageTotal: events.UsageTotal{Tenant: e.Tenant, TenantUID: e.TenantUID, Kind: e.Kind, HostType: e.Meter.HostType},
			Name:       e.Name, UID: e.UID, Host: e.Host, Address: e.Meter.Address, Count: e.Meter.Count, From: from.UTC(), To: to.UTC(), Labels: e.Meter.Labels,
		}
		length, sum := to.UnixMilli()-from.UnixMilli(), totals[line.UsageTotal]
		own := millis{all: length * int64(line.Count), idle: length * int64(e.Meter.Idle)}
		totals[line.UsageTotal] = millis{all: sum.all + own.all, idle: sum.idle + own.idle}
		switch line.UsageTotal = own.fill(line.UsageTotal); {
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
	for total, sum := range totals {
		usage.Totals = append(usage.Totals, sum.fill(total))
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
