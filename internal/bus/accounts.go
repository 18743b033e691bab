package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/pkg/api"
)

// OpenAccounts makes the tenant's accounts take the credentials that the roster
// allows, and ends the connections of all others. It needs no restart of the
// server, and is safe to repeat. Without accounts it does nothing.
func (b *Bus) OpenAccounts(ctx context.Context, roster member.Roster) error {
	return b.setAccounts(ctx, roster, true)
}

// OpenLostAccounts leaves alone an account that the server has, so a caller
// with an old view of the tenant undoes no revocation.
func (b *Bus) OpenLostAccounts(ctx context.Context, roster member.Roster) error {
	return b.setAccounts(ctx, roster, false)
}

// setAccounts goes on past the roster's last account for as long as the server
// has more, which are those of former members.
func (b *Bus) setAccounts(ctx context.Context, roster member.Roster, replace bool) error {
	if b.Keys == nil {
		return nil
	}
	last := member.FirstViewer
	for _, m := range roster.Members {
		last = max(last, m.Status.Account)
	}
	for number, existed := 1, true; number <= last+1 || existed; number++ {
		a, err := b.Keys.Account(roster, number)
		if err != nil {
			return err
		}
		if existed, err = b.push(ctx, a, change{create: number <= last, replace: replace}); err != nil {
			return fmt.Errorf("set up the NATS accounts of tenant %s: %w", roster.Tenant.Metadata.Name, err)
		}
	}
	return nil
}

type change struct{ create, replace bool }

func (b *Bus) push(ctx context.Context, a account.Account, how change) (existed bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	subject := "$SYS.REQ.ACCOUNT." + a.ID() + ".CLAIMS."
	found, err := b.system.RequestWithContext(ctx, subject+"LOOKUP", nil)
	if err != nil {
		return false, err
	}
	stored, err := jwt.DecodeAccountClaims(string(found.Data))
	switch existed = err == nil; {
	// During an update the server drops the imports for a moment, and requests
	// with them, so an account that is right is left alone.
	case !existed && !how.create, existed && (!how.replace || stored.Tags.Contains(a.Fingerprint())):
		return existed, nil
	// A server that misses the update takes it from the others only if it was
	// issued in a later second.
	case existed:
		select {
		case <-time.After(min(time.Until(time.Unix(stored.IssuedAt+1, 0)), callTimeout/2)):
		case <-ctx.Done():
			return existed, ctx.Err()
		}
	}
	return existed, b.update(ctx, subject+"UPDATE", a)
}

func (b *Bus) update(ctx context.Context, subject string, a account.Account) error {
	token, err := b.Keys.AccountJWT(a)
	if err != nil {
		return err
	}
	reply, err := b.system.RequestWithContext(ctx, subject, []byte(token))
	if err != nil {
		return err
	}
	var verdict server.ServerAPIClaimUpdateResponse
	if err := json.Unmarshal(reply.Data, &verdict); err != nil {
		return err
	}
	if verdict.Error != nil {
		return errors.New(verdict.Error.Description)
	}
	return nil
}

// Sign is Keys.Sign, on a server that has accounts.
func (b *Bus) Sign(tenant *api.Tenant, m *api.Member, grant signing.Grant) (string, error) {
	if b.Keys == nil {
		return "", events.FieldError{Code: events.CodeForbidden, Message: "tenants have no accounts here: the configuration has no nats.keyFile"}
	}
	token, err := b.Keys.Sign(tenant, m, grant)
	if err != nil && !errors.As(err, new(events.FieldError)) {
		err = events.FieldError{Code: events.CodeInvalid, Message: err.Error()}
	}
	return token, err
}
