package records

import (
	"cmp"
	"context"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// Finding is something that needs a person.
type Finding = events.Finding

// Report is what one service found when it last looked outside the log.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Reports are keyed by the name of the service that looked, which may be
// followed by a dot and what it looked at.
func Reports(log *eventlog.Log) eventlog.Records[Report] {
	return eventlog.NewRecords[Report](log, "report")
}

// Publish replaces a report, and writes nothing if it is the same. A finding
// keeps the time at which its subject and reason were first published.
func Publish(ctx context.Context, log *eventlog.Log, key string, findings []Finding) error {
	return Reports(log).Update(ctx, key, func(last *Report) (*Report, error) {
		return &Report{Findings: Dated(findings, cmp.Or(last, &Report{}).Findings)}, nil
	})
}

// Dated gives each finding the Since of the earlier one with its subject and reason, or else its own, or now.
func Dated(findings, earlier []Finding) []Finding {
	began := map[[2]string]time.Time{}
	for _, f := range earlier {
		began[[2]string{f.Subject, f.Reason}] = f.Since
	}
	dated := []Finding{}
	for _, f := range findings {
		f.Since = cmp.Or(began[[2]string{f.Subject, f.Reason}], f.Since, resource.Now())
		dated = append(dated, f)
	}
	return dated
}
