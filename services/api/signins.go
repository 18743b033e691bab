package api

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/token"
)

// watchSignIns keeps the last use of credentials, and puts logins to NATS in the
// audit trail, until ctx ends.
func watchSignIns(ctx context.Context, env service.Env) {
	reconcile.Periodic{Name: "watching logins to NATS", Logger: env.Logger, Work: func(ctx context.Context) (time.Duration, error) {
		keys, err := account.KeysOf(env.Config.NATS)
		if err == nil {
			err = env.Accounts.WatchLogins(ctx, func(s member.Sighting) { noteSighting(ctx, env, keys, s) })
		}
		return time.Minute, err
	}}.Run(ctx)
}

// noteSighting drops its errors: NATS has already decided, and a store that takes
// no writes is reported elsewhere.
func noteSighting(ctx context.Context, env service.Env, keys *account.Keys, s member.Sighting) {
	from := ""
	if s.Address != "" {
		from = " from " + s.Address
	}
	if s.Refused {
		// Nothing that a refused login says of itself is known to be true, so this is in fleet's part.
		if s.User != nil {
			from = " as " + s.User.Subject + from
		}
		_ = env.Audit.Record(ctx, events.AuditEntry{Type: events.AuditAccessRefused, Message: "a login to NATS" + from})
		return
	}
	members := member.Directory{Log: env.Log}
	tenant, m := members.Tenant(s.User.Name), keys.MemberOf(members, s.User)
	caller := member.Key
	if tenant != nil && m != nil {
		caller = member.As(m, events.AuthUser)
		_ = token.Store{Log: env.Log}.UseCredentials(ctx, s.User, tenant, m)
	} else if s.User.IssuerAccount != keys.KeyAccount().ID() {
		return
	}
	if s.New {
		_ = env.Audit.Record(ctx, caller.Entry(events.AuditSignedIn, caller.Tenant, "credentials "+s.User.Subject+from))
	}
}
