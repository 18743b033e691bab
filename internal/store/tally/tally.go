// Package tally notices the loss of a tenant's waiting requests or outcomes, of
// which an outside NATS server says nothing. It counts: a request leaves its
// stream only with a new outcome or as a repeat, and an outcome only by a trim.
package tally

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
)

// Tally is for the one goroutine that removes a tenant's requests and outcomes.
type Tally struct {
	Log    *eventlog.Log
	JS     jetstream.JetStream
	Tenant string
}

// gone counts messages that have left the streams. The record has how many may have.
type gone struct {
	// Requests are those that left, less the outcomes ever stored.
	Requests int64 `json:"requests"`
	Outcomes int64 `json:"outcomes"`
}

func (t Tally) records() eventlog.Records[gone] {
	return eventlog.NewRecords[gone](t.Log, records.TallyFamily)
}

// update stops a replica that was paused: its count is older than its
// successor's, which would then find more gone than is allowed.
func (t Tally) update(ctx context.Context, change func(allowed *gone) *gone) error {
	return t.records().Update(ctx, t.Tenant, func(allowed *gone) (*gone, error) { return change(allowed), lease.Check(ctx) })
}

// Check raises a doubt if more is gone than was accounted for, and then counts
// on from there. Call it before the first removal, and never during one.
func (t Tally) Check(ctx context.Context) error {
	allowed := t.records().Get(t.Tenant)
	now, replicated, err := t.count(ctx, allowed)
	// A leader that was just elected may still be applying writes.
	if err == nil && replicated && allowed != nil && now != *allowed {
		reconcile.Sleep(ctx, time.Second)
		now, _, err = t.count(ctx, allowed)
	}
	if err != nil || allowed != nil && now == *allowed {
		return err
	}
	if lost := now.beyond(allowed); lost != "" {
		if err := records.RaiseDoubt(ctx, t.Log, records.ReasonDamaged, "tenant "+t.Tenant+" has lost "+lost); err != nil {
			return err
		}
	}
	return t.update(ctx, func(*gone) *gone { return &now })
}

// beyond finds no loss in streams that were not counted before.
func (g gone) beyond(allowed *gone) string {
	var lost []string
	if allowed != nil && g.Requests > allowed.Requests {
		lost = append(lost, fmt.Sprintf("%d waiting requests, or their outcomes", g.Requests-allowed.Requests))
	}
	if allowed != nil && g.Outcomes > allowed.Outcomes {
		lost = append(lost, fmt.Sprintf("%d outcomes", g.Outcomes-allowed.Outcomes))
	}
	return strings.Join(lost, ", and ")
}

// count gives no less than allowed while a removal that timed out could yet take effect.
func (t Tally) count(ctx context.Context, allowed *gone) (now gone, replicated bool, _ error) {
	waiting := false
	for _, name := range slices.Compact([]string{tenantstreams.RequestStream(t.Tenant), tenantstreams.OperatorStream(t.Tenant)}) {
		requests, err := t.info(ctx, name)
		if err != nil {
			return now, false, err
		}
		now.Requests += removed(requests.State)
		waiting = waiting || requests.State.Msgs > 0
	}
	outcomes, err := t.info(ctx, tenantstreams.OutcomeStream(t.Tenant))
	if err != nil {
		return now, false, err
	}
	now.Requests, now.Outcomes = now.Requests-int64(outcomes.State.LastSeq), removed(outcomes.State)
	if allowed != nil {
		now.Outcomes = max(now.Outcomes, allowed.Outcomes)
		if waiting {
			now.Requests = max(now.Requests, allowed.Requests)
		}
	}
	return now, outcomes.Config.Replicas > 1, nil
}

func removed(s jetstream.StreamState) int64 { return int64(s.LastSeq - s.Msgs) }

func (t Tally) info(ctx context.Context, stream string) (*jetstream.StreamInfo, error) {
	info, err := quorum.Info(ctx, t.JS, stream)
	if err != nil {
		return nil, fmt.Errorf("count the messages of %s: %w", stream, err)
	}
	return info, nil
}

// Repeat must come before a request is removed for which no new outcome was stored.
func (t Tally) Repeat(ctx context.Context) error {
	return t.allow(ctx, func(allowed *gone) { allowed.Requests++ })
}

// Added must follow when that many messages that are no outcomes were stored among them.
func (t Tally) Added(ctx context.Context, messages int) error {
	return t.allow(ctx, func(allowed *gone) { allowed.Requests -= int64(messages) })
}

// Trim must come before the outcomes below that sequence are purged.
func (t Tally) Trim(ctx context.Context, below uint64) error {
	outcomes, err := t.info(ctx, tenantstreams.OutcomeStream(t.Tenant))
	if err != nil {
		return err
	}
	after := removed(outcomes.State) + int64(below) - int64(outcomes.State.FirstSeq)
	return t.allow(ctx, func(allowed *gone) { allowed.Outcomes = max(allowed.Outcomes, after) })
}

func (t Tally) allow(ctx context.Context, more func(*gone)) error {
	return t.update(ctx, func(allowed *gone) *gone {
		if allowed != nil {
			more(allowed)
		}
		return allowed
	})
}

// Forget must come before the tenant's streams are removed.
func (t Tally) Forget(ctx context.Context) error {
	return t.update(ctx, func(*gone) *gone { return nil })
}
