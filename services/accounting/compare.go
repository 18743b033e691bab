package accounting

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/records"
)

// entryBytes is about the size of an entry without labels.
const entryBytes = 500

// compare enters what the resources hold and the trail lacks, and ends what they
// no longer hold. That is what an earlier release did, or a loss has hidden.
func (a *accountant) compare(ctx context.Context) error {
	if time.Since(a.comparedAt) < compareInterval || records.InDoubt(a.Log) && a.books.head.Checkpoint != 0 {
		return nil
	}
	todo := slices.Collect(maps.Keys(a.books.holdings))
	for _, kind := range audit.HoldingKinds() {
		for _, stored := range a.Log.Entries(kind) {
			if a.books.holdings[stored.Key] == nil {
				todo = append(todo, stored.Key)
			}
		}
	}
	for len(todo) > 0 {
		var left []resource.Key
		err := a.books.amend(ctx, func(head *audit.Head) (entries []events.AuditEntry, err error) {
			if err = a.Log.Sync(ctx); err == nil {
				entries, left = a.differences(todo, head.Checkpoint == 0)
			}
			return entries, err
		})
		if err != nil {
			return err
		}
		todo = left
	}
	a.comparedAt = time.Now()
	return a.dropParts(ctx)
}

// differences leaves for later what does not fit in one write, and a resource
// whose last event the trail has yet to collect. Only before the first checkpoint
// does a holding count from its own start: later, that would change past bills.
func (a *accountant) differences(keys []resource.Key, first bool) (entries []events.AuditEntry, left []resource.Key) {
	size := 0
	for _, key := range keys {
		stored := a.Log.Peek(key)
		if size > partBytes || stored.Seq > a.Audit.Collected() {
			left = append(left, key)
			continue
		}
		was, is := a.books.holdings[key], a.Audit.Holding(stored)
		for _, e := range audit.Transition(was, is) {
			if e.Found = true; first && was == nil {
				e.Since = is.Since
			}
			if size += entryBytes; e.Meter != nil {
				size += kinds.Size(e.Meter.Labels) + len(`"":"",`)*len(e.Meter.Labels)
			}
			entries = append(entries, e)
		}
	}
	return entries, left
}
