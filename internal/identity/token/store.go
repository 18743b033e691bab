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
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// mostPerTenant keeps a list within one message.
	mostPerTenant = 1000
	maxNote       = 100
)

// Store keeps tokens, and what is known of credentials, as records of the log,
// so backups hold them. An error of type events.FieldError is the asker's.
type Store struct {
	Log   *eventlog.Log
	Audit *audit.Trail
	// By is who issues and revokes. What an events.AuthAppUser issues is a session of its own.
	By member.Caller
}

func (s Store) records() eventlog.Records[record] {
	return eventlog.NewRecords[record](s.Log, "token")
}

func (s Store) members() member.Directory { return member.Directory{Log: s.Log} }

// Verify says whose a token is, as far as the view knows.
func (s Store) Verify(token string) (member.Caller, bool) {
	r := s.records().Get(ID(token))
	if r == nil || subtle.ConstantTimeCompare([]byte(r.Hash), []byte(Hash(token))) != 1 {
		return member.Caller{}, false
	}
	switch m := r.opens(s.members(), time.Now()); {
	case m == nil:
		return member.Caller{}, false
	case r.Session:
		return member.As(m, events.AuthAppUser), true
	default:
		return member.As(m, events.AuthAPIKey), true
	}
}

// live gives the tenant's records that still work, oldest first, and removes all
// of the tenant's and of former tenants' that never will again.
func (s Store) live(ctx context.Context, tenant string) (live []*record, _ error) {
	// A record that is read before the view is synced is older than its tenant's state.
	stored := s.records().List()
	if err := s.Log.Sync(ctx); err != nil {
		return nil, err
	}
	if s.members().Tenant(tenant) == nil {
		return nil, refusal("", events.CodeNotFound, "tenant %s does not exist: make it with `metalbus tenant create`", tenant)
	}
	for id, r := range s.records().List() {
		if r.Tenant != tenant && s.members().Tenant(r.Tenant) != nil {
			continue
		}
		if m := r.opens(s.members(), time.Now()); m != nil {
			r.Member, r.ReadOnly = m.Metadata.Name, m.Spec.Role == api.RoleViewer
			live = append(live, r)
		} else if stored[id] != nil {
			if err := s.remove(ctx, id); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(live, func(a, b *record) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return live, nil
}

// List gives the tenant's tokens that still work, oldest first.
func (s Store) List(ctx context.Context, tenant string) ([]Info, error) {
	live, err := s.live(ctx, tenant)
	tokens := []Info{}
	for _, r := range live {
		if r.loginType() == events.LoginToken {
			tokens = append(tokens, r.Info)
		}
	}
	return tokens, err
}

// Logins is List with credentials too. A name narrows it to one member's.
func (s Store) Logins(ctx context.Context, tenant, name string) ([]events.Login, error) {
	live, err := s.live(ctx, tenant)
	logins := []events.Login{}
	for _, r := range live {
		if name == "" || r.Member == name {
			logins = append(logins, events.Login{
				ID: r.ID, Type: r.loginType(), Member: r.Member, ReadOnly: r.ReadOnly, Note: r.Note,
				IssuedBy: r.IssuedBy, CreatedAt: r.CreatedAt, Expires: r.Expires, LastUsed: r.LastUsed,
			})
		}
	}
	return logins, err
}

// Add lets the token with that hash in. It is safe to repeat.
func (s Store) Add(ctx context.Context, hash string, grant Grant) (id string, err error) {
	if !hashForm.MatchString(hash) {
		return "", refusal("hash", events.CodeInvalid, "must be a token's SHA-256, in hex")
	}
	id = hash[:idLength]
	return id, s.add(ctx, id, hash, grant, func(*api.Tenant, *api.Member) error { return nil })
}

// AddCredentials lists those of the user with that public key, if sign succeeds.
// They may be handed out once it has returned. It is safe to repeat.
func (s Store) AddCredentials(ctx context.Context, user string, grant Grant, sign func(*api.Tenant, *api.Member) error) error {
	return s.add(ctx, user, "", grant, sign)
}

func (s Store) add(ctx context.Context, id, hash string, grant Grant, sign func(*api.Tenant, *api.Member) error) error {
	if len(grant.Note) > maxNote || strings.ContainsFunc(grant.Note, unicode.IsControl) {
		return refusal("note", events.CodeInvalid, "must be one line of at most %d bytes", maxNote)
	}
	live, err := s.live(ctx, grant.Tenant)
	if err != nil {
		return err
	}
	tenant, m := s.members().Tenant(grant.Tenant), s.members().Named(grant.Tenant, grant.Member, grant.ReadOnly)
	switch {
	case tenant == nil || m == nil && grant.Member != "":
		return refusal("member", events.CodeNotFound, "tenant %s has no such member: add it with `metalbus member add`", grant.Tenant)
	case m == nil:
		return refusal("member", events.CodeNotFound, "that one of tenant %s's first members has been removed: use `metalbus member credentials` or `metalbus member token`", grant.Tenant)
	case grant.ReadOnly && m.Spec.Role != api.RoleViewer:
		return refusal("readOnly", events.CodeInvalid, "member %s is no viewer, and a login has its member's role", m.Metadata.Name)
	case len(live) >= mostPerTenant && !slices.ContainsFunc(live, func(r *record) bool { return r.ID == id }):
		return refusal("", events.CodeQuotaExceeded, "tenant %s has %d tokens and credentials, which is the limit: revoke some", grant.Tenant, len(live))
	}
	if err := sign(tenant, m); err != nil {
		return err
	}
	next := newRecord(id, grant, tenant, m)
	next.Hash, next.IssuedBy, next.Session = hash, s.By.Auth().AuthID, s.By.Type == events.AuthAppUser
	if err := s.record(ctx, events.AuditAccessIssued, next); err != nil {
		return err
	}
	return s.records().Update(ctx, id, func(stored *record) (*record, error) {
		switch {
		case stored == nil:
			return next, nil
		case stored.Hash == hash && stored.Tenant == next.Tenant && stored.MemberUID == next.MemberUID:
			return stored, nil
		}
		return nil, refusal("", events.CodeConflict, "another change came first: make the %s again", next.loginType())
	})
}

func newRecord(id string, grant Grant, tenant *api.Tenant, m *api.Member) *record {
	grant.Member, grant.ReadOnly = m.Metadata.Name, m.Spec.Role == api.RoleViewer
	return &record{
		Info:      Info{ID: id, Grant: grant, CreatedAt: resource.Now()},
		TenantUID: tenant.Metadata.UID, RevokeTrigger: tenant.Spec.RevokeTrigger, MemberUID: m.Metadata.UID, MemberTrigger: m.Spec.RevokeTrigger,
	}
}

func (s Store) record(ctx context.Context, entryType string, r *record) error {
	entry := s.By.Entry(entryType, r.Tenant, r.loginType()+" "+r.ID)
	entry.Kind, entry.Name = member.Kind.Token(), r.Member
	if !r.Expires.IsZero() {
		entry.Message += ", until " + r.Expires.UTC().Format(time.RFC3339)
	}
	// This names the person. The entry of the sign-in may only be counted, as one of a flood.
	if r.Session {
		entry.Message += ", for the " + r.Note
	}
	return s.Audit.Record(ctx, entry)
}

// Revoke ends one of the tenant's tokens.
func (s Store) Revoke(ctx context.Context, tenant, id string) error {
	live, err := s.live(ctx, tenant)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(live, func(r *record) bool { return r.ID == id && r.loginType() == events.LoginToken })
	if at < 0 {
		return refusal("", events.CodeNotFound, "tenant %s has no such token, or it is already revoked: see `metalbus tenant tokens %[1]s`", tenant)
	}
	if err := s.record(ctx, events.AuditAccessRevoked, live[at]); err != nil {
		return err
	}
	return s.remove(ctx, id)
}

// WatchRemovals calls removed when a token is revoked or cleared away, until ctx
// ends. removed must not block.
func (s Store) WatchRemovals(ctx context.Context, removed func()) {
	s.records().Watch(ctx, func(_ string, old, now *record) {
		if old != nil && now == nil && old.loginType() == events.LoginToken {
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
