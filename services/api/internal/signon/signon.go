// Package signon signs people in through an OpenID Connect provider, as members.
// It believes only tokens that it has itself fetched from the provider: no caller
// can present an ID token, and the client's secret stays on the server.
package signon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nkeys"
	"go.uber.org/zap"
	"k8s.io/utils/lru"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const stepTimeout = 30 * time.Second

// Service takes the steps of a sign-in. It keeps nothing between them.
type Service struct {
	env      service.Env
	provider *provider
	members  *eventlog.Index[*api.Member]
	// paces has a *rate.Limiter for each person of a member.
	paces *lru.Cache
	// failing is true from a fault of the provider to its next answer.
	failing atomic.Bool
}

// New gives nil if no provider is configured. The service works until ctx ends.
func New(ctx context.Context, env service.Env) (*Service, error) {
	if env.Config.API.SignOn.Issuer == "" {
		return nil, nil
	}
	p, err := newProvider(env.Config.API.SignOn)
	if err != nil {
		return nil, err
	}
	return &Service{env: env, provider: p, members: eventlog.NewIndex(ctx, env.Log, termsOf), paces: lru.New(pacedPeople)}, nil
}

// Call is one step, from anybody.
type Call struct {
	routes.SignOnCall
	Step string
	// From is the caller's address, and Host the name by which it reached this server.
	From, Host string
}

var steps = map[string]func(*Service, context.Context, Call) (routes.SignOnAnswer, error){
	routes.SignOnBrowser: func(s *Service, _ context.Context, c Call) (routes.SignOnAnswer, error) {
		return s.provider.startBrowser(c.Redirect), nil
	},
	routes.SignOnDevice: func(s *Service, ctx context.Context, _ Call) (routes.SignOnAnswer, error) {
		return s.provider.startDevice(ctx)
	},
	routes.SignOnCode:  (*Service).openSession,
	routes.SignOnPoll:  (*Service).openLogin,
	routes.SignOnRenew: (*Service).renewLogin,
}

// Take takes a step. An error of type events.FieldError may be shown to the caller.
func (s *Service) Take(ctx context.Context, c Call) (answer routes.SignOnAnswer, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if c.Step == routes.SignOnEnd && c.User != "" {
		return answer, s.endLogin(ctx, c)
	}
	if c.Step == routes.SignOnEnd {
		return answer, s.endSession(ctx, c.Token)
	}
	// A code or a refresh token may work only once, so what can fail without it comes first.
	if err := c.check(); err != nil {
		return answer, err
	}
	if err := s.env.Log.Sync(ctx); err != nil {
		return answer, err
	}
	if ctx, err = s.provider.discover(ctx); err == nil {
		answer, err = steps[c.Step](s, ctx, c)
	}
	if errors.As(err, &providerError{}) {
		if !errors.Is(ctx.Err(), context.Canceled) && !s.failing.Swap(true) {
			s.env.Logger.Warn("nobody can sign in through the identity provider", zap.String("issuer", s.provider.Issuer), zap.Error(err))
		}
		return answer, refusal(events.CodeUnavailable, "the identity provider cannot be used just now: the log of the api service says why")
	}
	if err == nil && c.Step != routes.SignOnBrowser && s.failing.Swap(false) {
		s.env.Logger.Info("the identity provider answers again")
	}
	if refused, ok := errors.AsType[events.FieldError](err); ok {
		// This is in fleet's part: a tenant that has only named somebody learns nothing of them.
		_ = s.env.Audit.Record(ctx, events.AuditEntry{ // it is refused either way
			Type: events.AuditAccessRefused, Message: fmt.Sprintf("single sign-on from %s: %s", c.From, refused.Message),
		})
	}
	return answer, err
}

func (c Call) check() error {
	switch {
	case steps[c.Step] == nil:
		return refusal(events.CodeNotFound, "single sign-on has no such step")
	case (c.Step == routes.SignOnPoll || c.Step == routes.SignOnRenew) && !nkeys.IsValidPublicUserKey(c.User):
		return events.FieldError{Field: "user", Code: events.CodeInvalid, Message: "must be a NATS user's public key"}
	case c.Step == routes.SignOnRenew && c.Token == "":
		return events.FieldError{Field: "token", Code: events.CodeInvalid, Message: "must be a refresh token"}
	}
	return nil
}

// choose gives the person's member in the tenant, or with none named, their only
// one. It never picks among tenants, since any tenant's admin can name anybody:
// then it gives their names.
func (s *Service) choose(who person, tenant string) (_ *api.Member, tenants []string, _ error) {
	all := membersOf(who, s.members.Get)
	maps.DeleteFunc(all, func(tenant string, _ *api.Member) bool { return member.Directory{Log: s.env.Log}.Tenant(tenant) == nil })
	tenants = slices.Sorted(maps.Keys(all))
	switch {
	case all[tenant] != nil:
		return all[tenant], nil, nil
	case tenant == "" && len(all) == 1:
		return all[tenants[0]], nil, nil
	case tenant == "" && len(all) > 1:
		return nil, tenants, nil
	case !who.verified:
		return nil, nil, refusal(events.CodeForbidden, "the identity provider has verified no email address of %s, and no group makes them a member", who)
	case tenant != "":
		return nil, nil, refusal(events.CodeForbidden, "%s is no member of tenant %s", who, problem.Shown(tenant))
	}
	return nil, nil, refusal(events.CodeForbidden, "%s is no member of any tenant: an admin adds one with `metalbus member add`", who)
}
