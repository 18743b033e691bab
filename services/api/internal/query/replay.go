package query

import (
	"context"
	"strconv"
	"time"

	"github.com/metalbus/metalbus/events"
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
	after uint64
	// owed is the sequence after which no event may be missing. It lies ahead
	// while a replay of all that is kept pages through older history.
	owed uint64
	// asOf is the time from which nothing may have been purged.
	asOf time.Time
}

// cursor keeps owed in Kind, which a cursor without a Name does not use.
func (p place) cursor(log string) string {
	c := eventlog.Cursor{Log: log, Time: p.asOf, Seq: p.after}
	if p.owed > p.after {
		c.Kind = strconv.FormatUint(p.owed, 10)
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
	from := place{owed: reader.End, asOf: now}
	if q.Cursor != "" {
		if from, err = a.locate(ctx, reader, tenant, q.Cursor); err != nil {
			return events.Answer{}, err
		}
	}
	own, err := a.ownEvents(ctx, reader, tenant)
	if err != nil {
		return events.Answer{}, err
	}

	answer, at, began := events.Answer{Events: []events.Event{}}, from, time.Now()
	for read, bytes := 0, 0; ; read++ {
		event, err := reader.Next(ctx, filter, at.after)
		if err != nil {
			return events.Answer{}, err
		}
		if event == nil {
			at = place{after: a.skipOthers(filter, at.after), asOf: now}
			break
		}
		if bytes += event.Bytes; read == q.Limit || read > 0 && (bytes > a.PageBytes || time.Since(began) > pageTime) {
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
	owed := max(from.after, from.owed)
	if a.Log.TrimmedThrough(filter.Tenant) > owed {
		return events.Answer{}, expired("cursor", "events after it have made room for newer ones, within a tenant's storageBytes")
	}
	if evicted, err := reader.Evicted(ctx, filter, owed); err != nil {
		return events.Answer{}, err
	} else if evicted {
		return events.Answer{}, expired("cursor", "some of the events after it are no longer kept")
	}
	answer.Cursor = at.cursor(a.Log.ID())
	return answer, nil
}

// skipOthers moves a place over the events that a filter leaves out. It goes by
// the view, since a deposed leader also says that there is no later event.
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
		filter.Kind = validate.Kind(tenant, q.Kind, &problems).Token()
	}
	if q.Name != "" {
		validate.Name("name", q.Name, &problems)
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
		if err := a.Log.Sync(ctx); err != nil {
			return place{}, err
		}
	}
	if cursor.Seq > max(reader.End, a.Log.Position()) {
		return place{}, expired("cursor", "it lies beyond the end of the log, which may have been restored")
	}
	if cursor.Name == "" {
		owed, _ := strconv.ParseUint(cursor.Kind, 10, 64) // 0 in most cursors
		return place{after: cursor.Seq, owed: min(owed, reader.End), asOf: cursor.Time}, nil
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
