package query

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strconv"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

var errBadPage = events.FieldError{Field: "page", Code: events.CodeInvalid, Message: "must be the next of an earlier answer to the same query"}

// part gives the uid of the tenant whose part of the trail may be read, or "" for
// the operator. An earlier tenant of the same name was someone else.
func (a *Answerer) part(tenant, field, asked string) (uid string, err error) {
	if tenant == api.Fleet {
		var problems problem.List
		if kinds.Name(field, cmp.Or(asked, api.Fleet), &problems); len(problems) > 0 {
			return "", problems[0]
		}
		return "", nil
	}
	if asked != "" && asked != tenant {
		return "", problem.Of(field, events.CodeForbidden, "only the operator can ask about another tenant")[0]
	}
	stored, exists := eventlog.Get[*api.Tenant](a.Log, api.Fleet, tenant)
	if !exists {
		return "", problem.Of("", events.CodeNotFound, "tenant %s does not exist", tenant)[0]
	}
	return stored.Metadata.UID, nil
}

func (a *Answerer) audit(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	search := audit.Search{AuditFilter: *cmp.Or(q.Audit, &events.AuditFilter{}), Most: q.Limit, MostBytes: a.PageBytes}
	search.Kind, search.Name = cmp.Or(search.Kind, q.Kind), cmp.Or(search.Name, q.Name)
	var err error
	if search.After, err = strconv.ParseUint(cmp.Or(q.Page, "0"), 10, 64); err != nil {
		return events.Answer{}, errBadPage
	}
	if !search.Until.IsZero() && search.Until.Before(search.Since) {
		return refuse("audit.until", events.CodeInvalid, "must not be before since")
	}
	if kind, known := api.LookupKind(search.Kind); known {
		search.Kind = kind.Token()
	}
	if search.TenantUID, err = a.part(tenant, "audit.tenant", search.Tenant); err != nil {
		return events.Answer{}, err
	}
	if err := a.Audit.Collect(ctx, a.Log.Position()); err != nil {
		return events.Answer{}, err
	}
	done, err := a.readers.take(ctx, tenant)
	if err != nil {
		return events.Answer{}, err
	}
	defer done()
	page, err := a.Audit.Find(ctx, search)
	answer := events.Answer{Entries: append([]events.AuditEntry{}, page.Entries...)}
	if page.More {
		answer.Next = strconv.FormatUint(page.After, 10)
	}
	return answer, err
}

var sha256Hex = regexp.MustCompile(`^([0-9a-f]{64})?$`)

// verify keeps its state in the page, since a year's trail takes more than one query.
func (a *Answerer) verify(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	switch {
	case tenant != api.Fleet:
		return refuse("", events.CodeForbidden, "only the operator can verify the trail, since its chain runs through every tenant's part")
	case !sha256Hex.MatchString(q.Expect):
		return refuse("expect", events.CodeInvalid, "must be an entry's hash: 64 hex digits")
	}
	chain := audit.Chain{Expect: q.Expect}
	if q.Page != "" {
		if state, err := base64.RawURLEncoding.DecodeString(q.Page); err != nil || json.Unmarshal(state, &chain) != nil {
			return events.Answer{}, errBadPage
		}
	}
	if err := a.Audit.Collect(ctx, a.Log.Position()); err != nil {
		return events.Answer{}, err
	}
	found, err := a.Audit.Verify(ctx, &chain)
	if err != nil || found != nil {
		return events.Answer{Verification: found}, err
	}
	state, err := json.Marshal(chain)
	return events.Answer{Next: base64.RawURLEncoding.EncodeToString(state)}, err
}
