// Package signing is how an admin has the api service sign credentials. The
// user's private key never leaves the machine that asks.
package signing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/client"
)

// Subject takes a Grant and gives its signed token. It is for admins.
const Subject = "metalbus.access.sign"

const (
	attemptTimeout = 10 * time.Second
	retryPause     = 200 * time.Millisecond
)

// Grant is what one user may do.
type Grant struct {
	Tenant string `json:"tenant"`
	// Member is by default one of the tenant's first two: with ReadOnly, its viewer.
	Member string `json:"member,omitempty"`
	Note   string `json:"note,omitempty"`
	// User is the user's public key.
	User     string `json:"user"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Expires is zero for credentials that last until they are revoked.
	Expires time.Time `json:"expires,omitzero"`
}

// Sooner gives the earlier of two ends, of which a zero one is never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Reply has one of its fields set.
type Reply[T any] struct {
	Result T                  `json:"result,omitzero"`
	Error  *events.FieldError `json:"error,omitempty"`
}

// Issue makes a key for a new user, has the grant signed for it, and returns
// the text of a .creds file.
func Issue(grant Grant, sign func(Grant) (token string, err error)) ([]byte, error) {
	user, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	if grant.User, err = user.PublicKey(); err != nil {
		return nil, err
	}
	token, err := sign(grant)
	if err != nil {
		return nil, err
	}
	seed, err := user.Seed()
	if err != nil {
		return nil, err
	}
	return jwt.FormatUserConfig(token, seed)
}

// Claims reads the text of a .creds file.
func Claims(creds []byte) (*jwt.UserClaims, error) {
	token, err := jwt.ParseDecoratedJWT(creds)
	if err != nil {
		return nil, err
	}
	return jwt.DecodeUserClaims(token)
}

// Ask has the api service sign a grant, and tries until ctx ends.
func Ask(ctx context.Context, operator *nats.Conn, grant Grant) (token string, err error) {
	return Call[string](ctx, operator, Subject, grant)
}

// Call sends the operator's request to the api service, and tries until ctx ends.
func Call[T any](ctx context.Context, operator *nats.Conn, subject string, request any) (result T, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	reply, err := backoff.Retry(ctx, func() (reply Reply[T], _ error) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		msg, err := operator.RequestWithContext(attempt, subject, body)
		if err != nil {
			return reply, err
		}
		switch err := json.Unmarshal(msg.Data, &reply); {
		case err != nil:
			return reply, backoff.Permanent(err)
		case reply.Error == nil:
			return reply, nil
		case reply.Error.Code == events.CodeUnavailable:
			return reply, reply.Error
		}
		return reply, backoff.Permanent(&client.RejectedError{Errors: []events.FieldError{*reply.Error}})
	}, backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)))
	if errors.Is(err, context.DeadlineExceeded) {
		return result, fmt.Errorf("%w: the api service, which keeps credentials and tokens, does not answer", client.ErrUnreachable)
	}
	return reply.Result, err
}
