package records

import (
	"context"

	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// Comparison counts the requests that provisioning compare the Hosts with the
// stamps in the back end, and its answers.
type Comparison struct {
	Asked    int64 `json:"asked"`
	Answered int64 `json:"answered"`
}

// ComparisonKey is the key of the one Comparison.
const ComparisonKey = "hosts"

// Comparisons has no record until provisioning has first run.
func Comparisons(log *eventlog.Log) eventlog.Records[Comparison] {
	return eventlog.NewRecords[Comparison](log, "comparison")
}

// AwaitComparison returns once provisioning has read the back end afresh, and
// has marked each Host whose stamp disagrees with its record. A service calls
// it when it starts, since the store may have gone back with all that tells so.
func AwaitComparison(ctx context.Context, log *eventlog.Log) error {
	var asked int64
	err := Comparisons(log).Update(ctx, ComparisonKey, func(c *Comparison) (*Comparison, error) {
		if c != nil {
			c.Asked++
			asked = c.Asked
		}
		return c, nil
	})
	if err != nil || asked == 0 {
		return err
	}
	waiting, answered := context.WithCancel(ctx)
	defer answered()
	Comparisons(log).Watch(waiting, func(_ string, _, now *Comparison) {
		if now == nil || now.Answered >= asked {
			answered()
		}
	})
	<-waiting.Done()
	return ctx.Err()
}
