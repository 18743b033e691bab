package ledger

import (
	"cmp"
	"context"
	"time"

	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/resource"
)

// Doubt is a reason to think that the log is not the whole truth. While there
// is one, nothing is erased, expired, powered or rewired. Only the operator ends it.
type Doubt struct {
	Problem string    `json:"problem"`
	Since   time.Time `json:"since"`
}

// Doubts are keyed by the reason of their finding.
func Doubts(log *eventlog.Log) eventlog.Records[Doubt] {
	return eventlog.NewRecords[Doubt](log, "doubt")
}

// RaiseDoubt keeps an earlier doubt of the same reason as it is.
func RaiseDoubt(ctx context.Context, log *eventlog.Log, reason, problem string) error {
	return Doubts(log).Update(ctx, reason, func(open *Doubt) (*Doubt, error) {
		return cmp.Or(open, &Doubt{Problem: problem, Since: resource.Now()}), nil
	})
}
