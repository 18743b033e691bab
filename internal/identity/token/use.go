package token

import (
	"context"
	"time"

	"github.com/nats-io/jwt/v2"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// useStep is how far a last use may be behind, so that few uses cost a write.
const useStep = 30 * time.Minute

// UseToken notes that a token is in use, and reports whether it had not been for a while.
func (s Store) UseToken(ctx context.Context, token string) (anew bool, err error) {
	return s.use(ctx, ID(token), nil)
}

// UseCredentials notes that a member's credentials are in use. Those that were
// issued without a record, by an earlier release or with no server, get one now.
func (s Store) UseCredentials(ctx context.Context, user *jwt.UserClaims, tenant *api.Tenant, m *api.Member) error {
	first := newRecord(user.Subject, Grant{Tenant: tenant.Metadata.Name}, tenant, m)
	if first.CreatedAt = time.Unix(user.IssuedAt, 0).UTC(); user.Expires > 0 {
		first.Expires = time.Unix(user.Expires, 0).UTC()
	}
	_, err := s.use(ctx, user.Subject, first)
	return err
}

func (s Store) use(ctx context.Context, id string, first *record) (anew bool, err error) {
	if r := s.records().Get(id); r != nil && time.Since(r.LastUsed) < useStep {
		return false, nil
	}
	err = s.records().Update(ctx, id, func(r *record) (*record, error) {
		if r == nil && first != nil {
			r = new(*first)
		}
		if anew = r != nil && time.Since(r.LastUsed) >= useStep; anew {
			r.LastUsed = resource.Now()
		}
		return r, nil
	})
	return anew, err
}
