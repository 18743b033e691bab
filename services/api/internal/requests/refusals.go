package requests

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/audit"
)

// receiptHeader, on an outcome, tells a request that is taken up again from a repeat of it.
const receiptHeader = "Metalbus-Receipt"

// recordRefusal enters a rejected request in the audit trail, before the request
// leaves its stream. Accepted ones are noted on the events that they cause. The
// errors' messages stay out, since they may quote the request.
func (h *Handler) recordRefusal(ctx context.Context, p *pending) error {
	if h.Audit == nil || p.repeat || !bytes.Contains(p.Event, []byte(events.TypeRejected)) {
		return nil
	}
	var event struct {
		events.Event
		Data events.Outcome `json:"data"`
	}
	if err := json.Unmarshal(p.Event, &event); err != nil || event.Type != events.TypeRejected {
		return err
	}
	var faults []string
	for _, fault := range event.Data.Errors {
		faults = append(faults, strings.TrimPrefix(fault.Field+": "+string(fault.Code), ": "))
	}
	entry := events.AuditEntry{
		Type: events.AuditRequestRefused, Tenant: p.Tenant, Kind: event.Data.Kind, Name: event.Data.Name, Request: event.Data.ID,
		AuthID: event.AuthID, AuthType: event.AuthType, Cause: event.Cause, Message: strings.Join(faults, ", "),
	}
	if strings.HasSuffix(p.opened.Type, "."+string(events.DeletionRequested)) {
		entry.Message = "a deletion; " + entry.Message
	}
	if p.resumed {
		if known, err := h.recorded(ctx, entry, event.Time); known || err != nil {
			return err
		}
	}
	return h.Audit.Record(ctx, entry)
}

// recorded looks for the entry of an attempt that crashed, from a little before its outcome.
func (h *Handler) recorded(ctx context.Context, entry events.AuditEntry, answered time.Time) (bool, error) {
	search := audit.Search{Most: 100, MostBytes: 1 << 20, AuditFilter: events.AuditFilter{Since: answered.Add(-time.Minute), Tenant: entry.Tenant, Type: entry.Type}}
	for {
		page, err := h.Audit.Find(ctx, search)
		found := slices.ContainsFunc(page.Entries, func(e events.AuditEntry) bool { return e.Request == entry.Request && e.Name == entry.Name })
		if found || err != nil || !page.More {
			return found, err
		}
		search.After = page.After
	}
}
