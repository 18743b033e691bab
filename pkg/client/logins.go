package client

import (
	"context"

	"github.com/metalbus/metalbus/events"
)

// Logins lists the tenant's credentials and tokens that still work, oldest first,
// or only those of one member. It is for admins.
func (c *Client) Logins(ctx context.Context, member string) ([]events.Login, error) {
	answer, err := c.ask(ctx, events.QueryLogins, events.Question{Name: member})
	return answer.Logins, err
}
