package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
)

// Admit gives a tenant its account, with no restart of the server. It is safe
// to repeat, from any process. Without accounts it does nothing.
func (b *Bus) Admit(ctx context.Context, tenant string) error {
	if err := checkTenant(tenant); err != nil || b.Keys == nil {
		return err
	}
	if err := b.admit(ctx, tenant); err != nil {
		return fmt.Errorf("give tenant %s its NATS account: %w", tenant, err)
	}
	return nil
}

func (b *Bus) admit(ctx context.Context, tenant string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	subject := "$SYS.REQ.ACCOUNT." + b.Keys.tenant(tenant).id + ".CLAIMS."
	// An account that is there is left alone: during an update the server
	// drops its imports for a moment, and requests with them.
	stored, err := b.system.RequestWithContext(ctx, subject+"LOOKUP", nil)
	if err != nil {
		return err
	}
	if _, err := jwt.DecodeAccountClaims(string(stored.Data)); err == nil {
		return nil
	}
	token, err := b.Keys.tenantJWT(tenant)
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
