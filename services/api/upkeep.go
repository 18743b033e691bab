package api

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// upkeepInterval bounds how long an outcome outlasts the retention period.
	upkeepInterval = time.Hour
	// mostUntrimmed keeps each trim short, since requests wait for it.
	mostUntrimmed = 2 << 20
)

// upkeep runs between requests, when it is due. It looks whether the tenant's
// streams have lost anything, trims its outcomes, and sets its pace by what is left.
func (q *queue) upkeep(ctx context.Context) error {
	if !q.upkeepWanted.Swap(false) && q.untrimmed > 0 && time.Now().Before(q.nextUpkeep) {
		return nil
	}
	q.untrimmed = 0 // so it stays due until it succeeds
	if err := q.tally.Check(ctx); err != nil {
		return err
	}
	if err := q.outcomes.Trim(ctx); err != nil {
		return err
	}
	if q.tenant != api.Fleet {
		allowed := float64(q.env.Config.API.Requests.PerSecond)
		if most, limited := q.outcomes.Rate(); limited {
			allowed = min(allowed, most)
		}
		q.pace.SetLimit(rate.Limit(allowed))
	}
	// The trim has freed an eighth, of which subjects and headers can take half.
	q.untrimmed = max(min(q.outcomes.MostBytes/16, mostUntrimmed), 1)
	q.nextUpkeep = time.Now().Add(min(upkeepInterval, q.outcomes.Retention))
	return nil
}
