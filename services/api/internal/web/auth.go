package web

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const syncTimeout = 10 * time.Second

var errBadToken = refuse("", events.CodeUnauthorized, "the token is unknown, revoked or expired: the operator makes one with `metalbus tenant token`")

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
	grant, valid := s.tokens.Verify(c.token)
	if !valid {
		return errBadToken
	}
	c.who = events.Identity{Tenant: grant.Tenant, Operator: grant.Tenant == api.Fleet, ReadOnly: grant.ReadOnly}
	c.tenant = cmp.Or(c.PathValue("tenant"), c.who.Tenant)
	if !c.who.Operator && (c.route.Audience == routes.Operator || c.tenant != c.who.Tenant) {
		return refuse("", events.CodeForbidden, "this token reaches only %s", routes.TenantPath(c.who.Tenant))
	}
	return s.stillAllowed(c)
}

// stillAllowed is asked again after any wait, in which the token may have ended, and
// the tenant's name passed to someone else.
func (s *server) stillAllowed(c *call) error {
	if _, valid := s.tokens.Verify(c.token); !valid {
		return errBadToken
	}
	if c.tenant == api.Fleet {
		return nil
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
