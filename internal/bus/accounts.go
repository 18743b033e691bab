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
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/pkg/api"
)

// OpenAccounts makes the tenant's accounts take the credentials that the resource
// allows, and ends the connections of all others. It needs no restart of the
// server, and is safe to repeat. Without accounts it does nothing.
func (b *Bus) OpenAccounts(ctx context.Context, tenant *api.Tenant) error {
	return b.setAccounts(ctx, tenant, change{replace: true})
}

// CloseAccounts is OpenAccounts for no credentials at all.
func (b *Bus) CloseAccounts(ctx context.Context, tenant *api.Tenant) error {
	return b.setAccounts(ctx, tenant, change{replace: true, closed: true})
}

// OpenLostAccounts leaves alone an account that the server has, so a caller
// with an old view of the tenant undoes no revocation.
func (b *Bus) OpenLostAccounts(ctx context.Context, tenant *api.Tenant) error {
	return b.setAccounts(ctx, tenant, change{})
}

type change struct{ replace, closed bool }

func (b *Bus) setAccounts(ctx context.Context, tenant *api.Tenant, how change) error {
	if b.Keys == nil {
		return nil
	}
	accounts, err := b.Keys.Accounts(tenant, how.closed)
	if err != nil {
		return err
	}
	for _, a := range accounts {
		if err := b.push(ctx, a, how.replace); err != nil {
			return fmt.Errorf("set up the NATS accounts of tenant %s: %w", tenant.Metadata.Name, err)
		}
	}
	return nil
}

func (b *Bus) push(ctx context.Context, a account.Account, replace bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	subject := "$SYS.REQ.ACCOUNT." + a.ID() + ".CLAIMS."
	found, err := b.system.RequestWithContext(ctx, subject+"LOOKUP", nil)
	if err != nil {
		return err
	}
	if stored, err := jwt.DecodeAccountClaims(string(found.Data)); err == nil {
		// During an update the server drops the imports for a moment, and
		// requests with them, so an account that is right is left alone.
		if !replace || stored.Tags.Contains(a.Fingerprint()) {
			return nil
		}
		// A server that misses the update takes it from the others only if it
		// was issued in a later second.
		select {
		case <-time.After(min(time.Until(time.Unix(stored.IssuedAt+1, 0)), callTimeout/2)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	token, err := b.Keys.AccountJWT(a)
	if err != nil {
		return err
	}
	reply, err := b.system.RequestWithContext(ctx, subject+"UPDATE", []byte(token))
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
func (b *Bus) Sign(tenant *api.Tenant, grant signing.Grant) (string, error) {
	if b.Keys == nil {
		return "", events.FieldError{Code: events.CodeForbidden, Message: "tenants have no accounts here: the configuration has no nats.keyFile"}
	}
	token, err := b.Keys.Sign(tenant, grant)
	if err != nil && !errors.As(err, new(events.FieldError)) {
		err = events.FieldError{Code: events.CodeInvalid, Message: err.Error()}
	}
	return token, err
}
