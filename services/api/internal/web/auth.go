package web

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const syncTimeout = 10 * time.Second

var errBadToken = refuse("", events.CodeUnauthorized, "the token is unknown, revoked or expired: an admin makes one with `metalbus member token`")

// authorise finds out who calls, from the token alone, and whether the route is theirs.
func (s *server) authorise(c *call) error {
	scheme, text, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refuse("", events.CodeUnauthorized, `send a token, in the header "Authorization: Bearer TOKEN"`)
	}
	if c.token = strings.TrimSpace(text); !token.WellFormed(c.token) {
		return errBadToken
	}
	if !s.NATS.IsConnected() {
		return nats.ErrDisconnected
	}
	// A token that was made or revoked a moment ago, on any replica, counts.
	if err := s.sync(c); err != nil {
		return err
	}
	var valid bool
	if c.caller, valid = s.tokens.Verify(c.token); !valid {
		s.record(c, events.AuditAccessRefused, "the token is unknown, revoked or expired")
		return errBadToken
	}
	// A store that takes no write keeps nobody out.
	if anew, _ := s.tokens.UseToken(c.Context(), c.token); anew {
		s.record(c, events.AuditSignedIn, "signed in")
	}
	role, _ := member.Directory{Log: s.Log}.Role(c.caller)
	c.who = events.Identity{Tenant: c.caller.Tenant, Operator: c.caller.Tenant == api.Fleet, ReadOnly: !role.Includes(api.RoleEditor), Member: c.caller.Name, Role: role}
	c.tenant = cmp.Or(c.PathValue("tenant"), c.who.Tenant)
	if !c.who.Operator && (c.route.Audience == routes.Operator || c.tenant != c.who.Tenant) {
		s.record(c, events.AuditAccessRefused, "outside its tenant")
		return refuse("", events.CodeForbidden, "this token reaches only %s", routes.TenantPath(c.who.Tenant))
	}
	return s.stillAllowed(c)
}

// record puts a call in the audit trail. Whether that succeeds changes no answer.
func (s *server) record(c *call, entryType, what string) {
	message := fmt.Sprintf("token %s from %s, on %s: %s", token.ID(c.token), c.RemoteAddr, c.route.ID, what)
	_ = s.Audit.Record(c.Context(), c.caller.Entry(entryType, c.caller.Tenant, message))
}

// allow refuses a caller who does not have at least that role now.
func (s *server) allow(c *call, least api.Role) error {
	if err := (member.Directory{Log: s.Log}).Allow(c.caller, c.tenant, least); err != nil {
		s.record(c, events.AuditAccessRefused, err.Error())
		return refuse("", events.CodeForbidden, "%s", err)
	}
	return nil
}

// stillAllowed is asked again after any wait, in which the token may have ended, its
// role changed, or the tenant's name passed to someone else.
func (s *server) stillAllowed(c *call) error {
	if _, valid := s.tokens.Verify(c.token); !valid {
		return errBadToken
	}
	if err := s.allow(c, c.route.LeastRole()); err != nil || c.tenant == api.Fleet {
		return err
	}
	if _, exists := eventlog.Get[*api.Tenant](s.Log, api.Fleet, c.tenant); !exists || !resource.IsName(c.tenant) {
		return refuse("", events.CodeNotFound, "tenant %s does not exist", problem.Shown(c.tenant))
	}
	return nil
}

// sync waits for a view that has every acknowledged write.
func (s *server) sync(c *call) error {
	ctx, cancel := context.WithTimeout(c.Context(), syncTimeout)
	defer cancel()
	return s.Log.Sync(ctx)
}

// allowance bounds how many of something each tenant has at once.
type allowance struct {
	most int
	of   string

	mu    sync.Mutex
	taken map[string]int
}

func newAllowance(most int, of string) *allowance {
	return &allowance{most: most, of: of, taken: map[string]int{}}
}

func (a *allowance) take(tenant string) (done func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.taken[tenant] >= a.most {
		return nil, refuse("", events.CodeTooManyRequests, "tenant %s has %d %s, which is the limit: try again when one has ended", tenant, a.most, a.of)
	}
	a.taken[tenant]++
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.taken[tenant]--; a.taken[tenant] == 0 {
			delete(a.taken, tenant)
		}
	}, nil
}
