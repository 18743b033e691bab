package metrics

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/events"
)

var findingsGauge = gauge("findings", "What `metalbus doctor` lists, by severity and reason.", "severity", "reason")

// Findings counts what list gives, until ctx ends.
func (m *Metrics) Findings(ctx context.Context, list func(context.Context) []events.Finding) {
	const withinAScrape = 5 * time.Second
	m.scraped.add(ctx, func(s samples) {
		ctx, cancel := context.WithTimeout(ctx, withinAScrape)
		defer cancel()
		for _, f := range list(ctx) {
			s.add(findingsGauge, 1, string(f.Severity), f.Reason)
		}
	})
}
