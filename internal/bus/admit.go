package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/metalbus/metalbus/pkg/api"
)

// Admit makes the tenant's accounts take the credentials that the resource
// allows, and ends the connections of all others. It needs no restart of the
// server, and is safe to repeat. Without accounts it does nothing.
func (b *Bus) Admit(ctx context.Context, tenant *api.Tenant) error {
	return b.eachAccount(tenant, func(a account) error { return b.push(ctx, a, true) })
}

// Expel is Admit for no credentials at all.
func (b *Bus) Expel(ctx context.Context, tenant *api.Tenant) error {
	return b.eachAccount(tenant, func(a account) error {
		a.closed = true
		return b.push(ctx, a, true)
	})
}

// Readmit is Admit for an account that the server has lost. It leaves any other
// alone, so a caller with an old view of the tenant undoes no revocation.
func (b *Bus) Readmit(ctx context.Context, tenant *api.Tenant) error {
	return b.eachAccount(tenant, func(a account) error { return b.push(ctx, a, false) })
}

func (b *Bus) eachAccount(tenant *api.Tenant, do func(account) error) error {
	if err := checkTenant(tenant.Metadata.Name); err != nil || b.Keys == nil {
		return err
	}
	for _, readOnly := range []bool{false, true} {
		if err := do(b.Keys.account(tenant, readOnly)); err != nil {
			return fmt.Errorf("set up the NATS accounts of tenant %s: %w", tenant.Metadata.Name, err)
		}
	}
	return nil
}

func (b *Bus) push(ctx context.Context, a account, replace bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	subject := "$SYS.REQ.ACCOUNT." + a.id + ".CLAIMS."
	found, err := b.system.RequestWithContext(ctx, subject+"LOOKUP", nil)
	if err != nil {
		return err
	}
	if stored, err := jwt.DecodeAccountClaims(string(found.Data)); err == nil {
		// During an update the server drops the imports for a moment, and
		// requests with them, so an account that is right is left alone.
		if !replace || stored.Tags.Contains(a.fingerprint()) {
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
	token, err := b.Keys.accountJWT(a)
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
