package query

import (
	"context"
	"strconv"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/history"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// pageTime ends a page early. An asker that gave up on a slow one would ask for
// it again, and never get on.
const pageTime = 2 * time.Second

// place is how far a replay has come.
type place struct {
	// after is the sequence of the last event that was read.
	after uint64
	// began is set in a replay of all that is kept, to the log's end at its first
	// page. Older events may be gone, but one missing after this expires the cursor.
	began uint64
	// asOf ages the cursor: after the retention period, later events may be purged.
	asOf time.Time
}

// cursor encodes the place. Only an event's own cursor names a resource, so the
// field for its kind is free to carry began.
func (p place) cursor(log string) string {
	c := eventlog.Cursor{Log: log, Time: p.asOf, Seq: p.after}
	if p.began > p.after {
		c.Kind = strconv.FormatUint(p.began, 10)
	}
	return c.String()
}

func (a *Answerer) replay(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	filter, err := replayFilter(tenant, q)
	if err != nil {
		return events.Answer{}, err
	}
	now := resource.Now()
	reader, err := history.Open(ctx, a.JetStream)
	if err != nil {
		return events.Answer{}, err
	}
	from := place{began: reader.End, asOf: now}
	if q.Cursor != "" {
		if from, err = a.locate(ctx, reader, tenant, q.Cursor); err != nil {
			return events.Answer{}, err
		}
	}
	own, err := a.ownEvents(ctx, reader, tenant)
	if err != nil {
		return events.Answer{}, err
	}

	answer, at, deadline := events.Answer{Events: []events.Event{}}, from, time.Now().Add(pageTime)
	for read, bytes := 0, 0; ; read++ {
		event, err := reader.Next(ctx, filter, at.after)
		if err != nil {
			return events.Answer{}, err
		}
		if event == nil {
			at = place{after: a.skipOthers(filter, at.after), asOf: now}
			break
		}
		if bytes += event.Bytes; read == q.Limit || read > 0 && (bytes > a.PageBytes || time.Now().After(deadline)) {
			answer.More = true
			break
		}
		if at.after = event.Seq; event.Time.After(at.asOf) {
			at.asOf = event.Time
		}
		if own(event) {
			answer.Events = append(answer.Events, event.Event)
		}
	}
	// Checked last, so that it covers what went while the page was read.
	wholeAfter := max(from.after, from.began)
	if a.Log.TrimmedThrough(filter.Tenant) > wholeAfter {
		return events.Answer{}, expired("cursor", "events after it have made room for newer ones, within a tenant's storageBytes")
	}
	if evicted, err := reader.Evicted(ctx, filter, wholeAfter); err != nil {
		return events.Answer{}, err
	} else if evicted {
		return events.Answer{}, expired("cursor", "some of the events after it are no longer kept")
	}
	answer.Cursor = at.cursor(a.Log.ID())
	return answer, nil
}

// skipOthers moves a finished replay on to the end of the log, so that the next
// need not search the events that its filter leaves out. The view must agree that
// none is left: a leader that has been replaced also says so.
func (a *Answerer) skipOthers(filter resource.Key, after uint64) uint64 {
	complete := a.Log.Position()
	if !a.Log.Live() || a.Catalog.Newest(filter.Tenant, filter.Kind) > after {
		return after
	}
	return max(after, complete)
}

// replayFilter takes the tenant from the asker alone, never from the cursor.
func replayFilter(tenant string, q events.Question) (resource.Key, error) {
	var problems problem.List
	filter := resource.Key{Tenant: tenant, Kind: "*", Name: "*"}
	if q.AllTenants {
		filter.Tenant = "*"
	}
	if q.Kind != "" {
		filter.Kind = validate.KindOfEvents(tenant, q.Kind, &problems).Token()
	}
	if q.Name != "" {
		kinds.Name("name", q.Name, &problems)
		filter.Name = q.Name
	}
	if len(problems) > 0 {
		return filter, problems[0]
	}
	return filter, nil
}

// locate finds the place that a cursor stands for.
func (a *Answerer) locate(ctx context.Context, reader *history.Reader, tenant, text string) (place, error) {
	cursor, err := a.parseCursor("cursor", text)
	if err != nil {
		return place{}, err
	}
	// A view, which gives out cursors too, can be ahead of the leader's store.
	if cursor.Seq > max(reader.End, a.Log.Position()) {
		return place{}, expired("cursor", "it lies beyond the end of the log, which may have been restored")
	}
	if cursor.Name == "" {
		began, _ := strconv.ParseUint(cursor.Kind, 10, 64) // 0 in most cursors
		return place{after: cursor.Seq, began: min(began, reader.End), asOf: cursor.Time}, nil
	}
	if cursor.Tenant != tenant && tenant != api.Fleet || !resource.IsName(cursor.Tenant) || !resource.IsName(cursor.Kind) || !resource.IsName(cursor.Name) {
		return place{}, events.FieldError{Field: "cursor", Code: events.CodeInvalid, Message: "is not a cursor of tenant " + tenant}
	}
	key := resource.Key{Tenant: cursor.Tenant, Kind: cursor.Kind, Name: cursor.Name}
	event, err := reader.Next(ctx, key, cursor.Seq)
	if err == nil && event == nil {
		err = reader.ConfirmNone(ctx, key, cursor.Seq)
	}
	if err != nil {
		return place{}, err
	}
	if event == nil || event.Cursor != text {
		return place{}, expired("cursor", "its event is no longer kept")
	}
	return place{after: event.Seq, asOf: cursor.Time}, nil
}

func (a *Answerer) parseCursor(field, text string) (eventlog.Cursor, error) {
	cursor, err := eventlog.ParseCursor(text)
	switch {
	case err != nil:
		return cursor, events.FieldError{Field: field, Code: events.CodeInvalid, Message: "is not one that Metalbus gave out"}
	case cursor.Log != a.Log.ID():
		return cursor, expired(field, "it is from another log, or from before a restore")
	case time.Since(cursor.Time) > a.Retention:
		return cursor, expired(field, "it is older than the retention period")
	}
	return cursor, nil
}

func expired(field, why string) error {
	return events.FieldError{Field: field, Code: events.CodeCursorExpired, Message: "has expired: " + why + "; list again"}
}
