package query

import (
	"context"
	"maps"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/ledger"
	"github.com/metalbus/metalbus/pkg/api"
)

func (a *Answerer) findings(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	if tenant != api.Fleet {
		return refuse("", events.CodeForbidden, "only the operator can ask for findings")
	}
	if err := a.Log.Sync(ctx); err != nil {
		return events.Answer{}, err
	}
	reports, all := ledger.Reports(a.Log).List(), []events.Finding{}
	for _, service := range slices.Sorted(maps.Keys(reports)) {
		all = append(all, reports[service].Findings...)
	}
	return events.Answer{Findings: all[:min(len(all), q.Limit)], More: len(all) > q.Limit}, nil
}
