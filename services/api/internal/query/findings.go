package query

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// syncPatience is short, since a store in trouble is when findings are needed most.
const syncPatience = 2 * time.Second

func (a *Answerer) findings(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	if tenant != api.Fleet {
		return refuse("", events.CodeForbidden, "only the operator can ask for findings")
	}
	all := []events.Finding{}
	syncing, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	if err := a.Log.Sync(syncing); err != nil {
		all = append(all, events.Finding{
			Subject: "the store", Reason: "ViewBehind", Severity: events.SeverityCritical,
			Problem: "the event log does not answer in time, so the other findings may be out of date", Advice: "check NATS, and its disks",
		})
	}
	all = append(all, a.Findings.List(ctx)...)
	return events.Answer{Findings: all[:min(len(all), q.Limit)], More: len(all) > q.Limit}, nil
}
