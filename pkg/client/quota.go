package client

import (
	"cmp"
	"context"

	"github.com/metalbus/metalbus/events"
)

// Quota gives the tenant's limits, and how much of each it uses.
func (c *Client) Quota(ctx context.Context) (events.Quota, error) {
	answer, err := c.ask(ctx, events.QueryQuota, events.Question{})
	return *cmp.Or(answer.Quota, &events.Quota{}), err
}
