package token

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/internal/identity/signing"
)

// Subject takes an Order, and gives the tenant's tokens after it. It is for admins.
const Subject = "metalbus.access.tokens"

// Order has the api service add a token, revoke one, or with neither only list.
type Order struct {
	Grant
	// Add is a token's Hash, and Revoke a token's ID.
	Add    string `json:"add,omitempty"`
	Revoke string `json:"revoke,omitempty"`
}

// Send has the api service carry out the order, and tries until ctx ends.
func (o Order) Send(ctx context.Context, operator *nats.Conn) ([]Info, error) {
	return signing.Call[[]Info](ctx, operator, Subject, o)
}
