package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/audit"
)

const (
	// reportPatience is well within a client's wait. After it, the answer is an empty page.
	reportPatience = 5 * time.Second
	// reportLife is how long a report is kept, or worked on, after it was last asked for.
	reportLife = 20 * time.Second
	// mostReports bounds the memory that one tenant's reports take.
	mostReports = 4
)

// reports are kept between their pages. A period that has ended does not change,
// so one that is gone is only reckoned again.
type reports struct {
	mu       sync.Mutex
	byTenant map[string]map[reportKey]*report
}

type reportKey struct {
	events.UsagePeriod
	tenantUID string
}

type report struct {
	ready chan struct{}
	usage events.Usage
	err   error
	// drop runs when unused fires.
	drop   func()
	unused *time.Timer
}

func (a *Answerer) usage(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	switch {
	case q.Usage == nil || q.Usage.From.IsZero():
		return refuse("usage.from", events.CodeRequired, "is required")
	case !q.Usage.To.IsZero() && !q.Usage.From.Before(q.Usage.To):
		return refuse("usage.to", events.CodeInvalid, "must be after from")
	}
	// A page says when the first was asked for, and how many totals and lines were given.
	now, given := resource.Now().UnixMilli(), 0
	if q.Page != "" {
		var asked int64
		if _, err := fmt.Sscanf(q.Page, "%d-%d", &asked, &given); err != nil || given < 0 {
			return events.Answer{}, errBadPage
		}
		now = min(now, asked)
	}
	key := reportKey{UsagePeriod: *q.Usage}
	if key.From, key.To = key.From.UTC(), key.To.UTC(); key.To.IsZero() || key.To.UnixMilli() > now {
		key.To = time.UnixMilli(now).UTC()
	}
	var err error
	if key.tenantUID, err = a.part(tenant, "usage.tenant", key.Tenant); err != nil {
		return events.Answer{}, err
	}
	r := a.report(ctx, tenant, key)
	if r == nil {
		return events.Answer{}, ErrTooMany
	}
	select {
	case <-r.ready:
	case <-time.After(reportPatience):
		return events.Answer{Next: fmt.Sprintf("%d-%d", now, given)}, nil
	case <-ctx.Done():
		return events.Answer{}, ctx.Err()
	}
	page, given := a.usagePage(r.usage, given)
	if given < len(r.usage.Totals)+len(r.usage.Lines) {
		return events.Answer{Usage: &page, Next: fmt.Sprintf("%d-%d", now, given)}, nil
	}
	if r.drop(); errors.Is(r.err, audit.ErrNotBegun) {
		return refuse("", events.CodeUnavailable, "%v: start it with `metalbus serve accounting`", r.err)
	}
	return events.Answer{Usage: &page}, r.err
}

// report begins to reckon one, if need be. It gives nil if the tenant has too many.
func (a *Answerer) report(ctx context.Context, tenant string, key reportKey) *report {
	all := &a.reports
	all.mu.Lock()
	defer all.mu.Unlock()
	if r := all.byTenant[tenant][key]; r != nil {
		r.unused.Reset(reportLife)
		return r
	}
	if len(all.byTenant[tenant]) >= mostReports {
		return nil
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r := &report{ready: make(chan struct{})}
	r.drop = func() {
		cancel()
		all.mu.Lock()
		defer all.mu.Unlock()
		if r.unused.Stop(); all.byTenant[tenant][key] == r {
			delete(all.byTenant[tenant], key)
		}
	}
	r.unused = time.AfterFunc(reportLife, r.drop)
	if all.byTenant == nil {
		all.byTenant = map[string]map[reportKey]*report{}
	}
	if all.byTenant[tenant] == nil {
		all.byTenant[tenant] = map[reportKey]*report{}
	}
	all.byTenant[tenant][key] = r
	go func() {
		defer close(r.ready)
		r.usage, r.err = a.reckon(ctx, tenant, key)
	}()
	return r
}

func (a *Answerer) reckon(ctx context.Context, tenant string, key reportKey) (events.Usage, error) {
	done, err := a.readers.take(ctx, tenant)
	if err != nil {
		return events.Usage{}, err
	}
	defer done()
	if err := a.Audit.Append(ctx, nil); err != nil {
		return events.Usage{}, err
	}
	return a.Audit.Usage(ctx, key.UsagePeriod, key.tenantUID)
}

// usagePage gives the totals and lines after the first few, and how many are then given.
func (a *Answerer) usagePage(whole events.Usage, given int) (page events.Usage, _ int) {
	page = whole
	page.Totals, page.Lines = []events.UsageTotal{}, []events.UsageLine{}
	for size := 0; size < a.PageBytes && given < len(whole.Totals)+len(whole.Lines); given++ {
		var item any
		if line := given - len(whole.Totals); line < 0 {
			item, page.Totals = whole.Totals[given], append(page.Totals, whole.Totals[given])
		} else {
			item, page.Lines = whole.Lines[line], append(page.Lines, whole.Lines[line])
		}
		text, _ := json.Marshal(item) // it holds only text, times and finite numbers
		size += len(text)
	}
	return page, given
}
