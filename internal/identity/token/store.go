package token

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// mostPerTenant keeps a list within one message.
	mostPerTenant = 1000
	maxNote       = 100
)

// Store keeps tokens as records of the log, so backups hold them. An error of
// type events.FieldError is the asker's.
type Store struct{ Log *eventlog.Log }

func (s Store) records() eventlog.Records[record] {
	return eventlog.NewRecords[record](s.Log, "token")
}

// tenant gives nil for one that does not exist. The fleet always does.
func (s Store) tenant(name string) *api.Tenant {
	if name == api.Fleet {
		return &api.Tenant{}
	}
	if tenant, exists := eventlog.Get[*api.Tenant](s.Log, api.Fleet, name); exists {
		return tenant
	}
	return nil
}

// Verify says what a token may do, as far as the view knows.
func (s Store) Verify(token string) (Grant, bool) {
	r := s.records().Get(ID(token))
	if r == nil || subtle.ConstantTimeCompare([]byte(r.Hash), []byte(Hash(token))) != 1 || !r.opens(s.tenant(r.Tenant), time.Now()) {
		return Grant{}, false
	}
	return r.Grant, true
}

// List gives the tenant's tokens that still work, oldest first, and removes
// the records of all that never will again.
func (s Store) List(ctx context.Context, tenant string) ([]Info, error) {
	// A record that is read before the view is synced is older than its tenant's state.
	stored := s.records().List()
	if err := s.Log.Sync(ctx); err != nil {
		return nil, err
	}
	if s.tenant(tenant) == nil {
		return nil, refusal("", events.CodeNotFound, "tenant %s does not exist: make it with `metalbus tenant create`", tenant)
	}
	live := []Info{}
	for id, r := range s.records().List() {
		switch opens := r.opens(s.tenant(r.Tenant), time.Now()); {
		case opens && r.Tenant == tenant:
			live = append(live, r.Info)
		case !opens && stored[id] != nil:
			if err := s.remove(ctx, id); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(live, func(a, b Info) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return live, nil
}

// Add lets the token with that hash in. It is safe to repeat.
func (s Store) Add(ctx context.Context, hash string, grant Grant) (id string, err error) {
	if !hashForm.MatchString(hash) {
		return "", refusal("hash", events.CodeInvalid, "must be a token's SHA-256, in hex")
	}
	if len(grant.Note) > maxNote || strings.ContainsFunc(grant.Note, unicode.IsControl) {
		return "", refusal("note", events.CodeInvalid, "must be one line of at most %d bytes", maxNote)
	}
	live, err := s.List(ctx, grant.Tenant)
	if err != nil {
		return "", err
	}
	id, tenant := hash[:idLength], s.tenant(grant.Tenant)
	return id, s.records().Update(ctx, id, func(stored *record) (*record, error) {
		switch {
		case stored != nil && stored.Hash == hash && stored.Tenant == grant.Tenant:
			return stored, nil
		case stored != nil || tenant == nil:
			return nil, refusal("", events.CodeConflict, "another change came first: make the token again")
		case len(live) >= mostPerTenant:
			return nil, refusal("", events.CodeQuotaExceeded, "tenant %s has %d tokens, which is the limit: revoke some", grant.Tenant, len(live))
		}
		return &record{
			Info: Info{ID: id, Grant: grant, CreatedAt: resource.Now()},
			Hash: hash, TenantUID: tenant.Metadata.UID, RevokeTrigger: tenant.Spec.RevokeTrigger,
		}, nil
	})
}

// Revoke ends one of the tenant's tokens.
func (s Store) Revoke(ctx context.Context, tenant, id string) error {
	live, err := s.List(ctx, tenant)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(live, func(info Info) bool { return info.ID == id }) {
		return refusal("", events.CodeNotFound, "tenant %s has no such token, or it is already revoked: see `metalbus tenant tokens %[1]s`", tenant)
	}
	return s.remove(ctx, id)
}

// WatchRemovals calls removed when a token is revoked or cleared away, until ctx
// ends. removed must not block.
func (s Store) WatchRemovals(ctx context.Context, removed func()) {
	s.records().Watch(ctx, func(_ string, old, now *record) {
		if old != nil && now == nil {
			removed()
		}
	})
}

func (s Store) remove(ctx context.Context, id string) error {
	return s.records().Update(ctx, id, func(*record) (*record, error) { return nil, nil })
}

func refusal(field string, code events.Code, format string, args ...any) error {
	return events.FieldError{Field: field, Code: code, Message: fmt.Sprintf(format, args...)}
}
