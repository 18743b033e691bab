package records

import (
	"cmp"
	"context"

	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// Comparison counts the requests that provisioning hold the log against the back end, and its answers.
type Comparison struct {
	Asked    int64 `json:"asked"`
	Answered int64 `json:"answered"`
}

// The keys of the Comparisons.
const (
	// ComparisonKey asks that each Host be compared with its stamp.
	ComparisonKey = "hosts"
	// SignatureKey asks that the back end be given the log's signature anew.
	SignatureKey = "signature"
)

// Comparisons has no record until provisioning has first run.
func Comparisons(log *eventlog.Log) eventlog.Records[Comparison] {
	return eventlog.NewRecords[Comparison](log, "comparison")
}

// AwaitComparison returns once provisioning has read the back end afresh, and
// has marked each Host whose stamp disagrees with its record. A service calls
// it when it starts, since the store may have gone back with all that tells so.
func AwaitComparison(ctx context.Context, log *eventlog.Log) error {
	_, err := ask(ctx, log, ComparisonKey)
	return err
}

// AwaitSignature gives true once a store that went back to before this call would be noticed.
func AwaitSignature(ctx context.Context, log *eventlog.Log) bool {
	signed, _ := ask(ctx, log, SignatureKey) // any failure means not yet
	return signed
}

// ask gives false at once if provisioning has never run.
func ask(ctx context.Context, log *eventlog.Log, key string) (answered bool, _ error) {
	var asked int64
	err := Comparisons(log).Update(ctx, key, func(c *Comparison) (*Comparison, error) {
		if c != nil {
			c.Asked++
			asked = c.Asked
		}
		return c, nil
	})
	if err != nil || asked == 0 {
		return false, err
	}
	return await(ctx, Comparisons(log), func() bool {
		now := Comparisons(log).Get(key)
		return now == nil || now.Answered >= asked
	}), ctx.Err()
}

// WatchQuestions calls asked, which must not block, for each new request under key.
func WatchQuestions(ctx context.Context, log *eventlog.Log, key string, asked func()) {
	Comparisons(log).Watch(ctx, func(changed string, old, now *Comparison) {
		if changed == key && old != nil && now != nil && now.Asked > old.Asked {
			asked()
		}
	})
}

// Answer lets go on those who had asked when the work began, which is when question was read.
func Answer(ctx context.Context, log *eventlog.Log, key string, question *Comparison) error {
	if question != nil && question.Answered >= question.Asked {
		return nil
	}
	return Comparisons(log).Update(ctx, key, func(now *Comparison) (*Comparison, error) {
		if now = cmp.Or(now, &Comparison{}); question != nil {
			now.Answered = max(now.Answered, question.Asked)
		}
		return now, nil
	})
}
