package query

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/admit"
	"github.com/metalbus/metalbus/services/api/internal/problem"
)

// list gives the first page's cursor with every page, so that a replay from it
// also has what changed among earlier pages meanwhile. A page token is that
// cursor and the last name given.
func (a *Answerer) list(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	var problems problem.List
	kind := admit.Kind(tenant, q.Kind, &problems)
	if len(problems) > 0 {
		return events.Answer{}, problems[0]
	}
	page, err := a.pageStart(ctx, q.Page)
	if err != nil {
		return events.Answer{}, err
	}
	last := resource.Key{Tenant: page.Tenant, Name: page.Name}
	entries := slices.DeleteFunc(a.entries(tenant, kind, q.AllTenants), func(e *eventlog.Entry) bool {
		return !e.Exists() || byName(e.Key, last) <= 0 ||
			q.Name != "" && e.Key.Name != q.Name || !resource.Matches(q.Labels, e.Object.Head().Metadata.Labels)
	})
	slices.SortFunc(entries, func(a, b *eventlog.Entry) int { return byName(a.Key, b.Key) })

	answer := events.Answer{Items: []json.RawMessage{}, Cursor: eventlog.Cursor{Log: page.Log, Time: page.Time, Seq: page.Seq}.String()}
	bytes := 0
	for i, entry := range entries {
		if bytes += len(entry.JSON); i == q.Limit || i > 0 && bytes > a.PageBytes {
			answer.Next = page.String()
			break
		}
		answer.Items = append(answer.Items, entry.JSON)
		page.Tenant, page.Name = entry.Key.Tenant, entry.Key.Name
	}
	return answer, nil
}

// entries costs a tenant nothing for what others have.
func (a *Answerer) entries(tenant string, kind api.Kind, allTenants bool) (entries []*eventlog.Entry) {
	if allTenants {
		return a.Log.Entries(kind)
	}
	for _, name := range a.Catalog.Names(tenant, kind) {
		entries = append(entries, a.Log.Peek(resource.Key{Tenant: tenant, Kind: kind.Token(), Name: name}))
	}
	return entries
}

// pageStart waits for a view that has every acknowledged write. So does a later
// page, if it is asked of a replica that lags behind the first.
func (a *Answerer) pageStart(ctx context.Context, token string) (eventlog.Cursor, error) {
	if token == "" {
		err := a.Log.Sync(ctx)
		return a.here(), err
	}
	page, err := a.parseCursor("page", token)
	if err == nil && page.Seq > a.Log.Position() {
		err = a.Log.Sync(ctx)
	}
	return page, err
}

func byName(a, b resource.Key) int {
	return cmp.Or(strings.Compare(a.Tenant, b.Tenant), strings.Compare(a.Name, b.Name))
}
