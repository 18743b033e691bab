package query

import (
	"encoding/json"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// list gives the first page's cursor with every page, so that a replay from it
// also has what changed among earlier pages meanwhile. A page token is that
// cursor and the last name given.
func (a *Answerer) list(tenant string, q events.Question) (events.Answer, error) {
	var problems problem.List
	kind := validate.Kind(tenant, q.Kind, &problems)
	if len(problems) > 0 {
		return events.Answer{}, problems[0]
	}
	page := a.here()
	if q.Page != "" {
		var err error
		if page, err = a.parseCursor("page", q.Page); err != nil {
			return events.Answer{}, err
		}
	}
	last := resource.Key{Tenant: tenant, Kind: kind.Token(), Name: page.Name}
	if q.AllTenants {
		last.Tenant = page.Tenant
	}

	answer := events.Answer{Items: []json.RawMessage{}, Cursor: eventlog.Cursor{Log: page.Log, Time: page.Time, Seq: page.Seq}.String()}
	bytes := 0
	keys := a.Catalog.After(last)
	if !q.AllTenants {
		keys = a.namesAfter(last)
	}
	for key := range keys {
		entry, err := a.read(key)
		if err != nil {
			return events.Answer{}, err
		}
		if !entry.Exists() || q.Name != "" && key.Name != q.Name || !resource.Matches(q.Labels, entry.Object.Head().Metadata.Labels) {
			continue
		}
		if bytes += len(entry.JSON); len(answer.Items) == q.Limit || len(answer.Items) > 0 && bytes > a.PageBytes {
			answer.Next = page.String()
			break
		}
		answer.Items = append(answer.Items, entry.JSON)
		page.Tenant, page.Name = key.Tenant, key.Name
	}
	return answer, nil
}
