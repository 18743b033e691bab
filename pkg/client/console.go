package client

import (
	"context"
	"fmt"

	"github.com/metalbus/metalbus/events"
)

// Console asks events.QueryConsole, QueryConsoleInput or QueryConsoleLog about an
// instance. A session that has ended gives CodeConflict.
func (c *Client) Console(ctx context.Context, query events.Query, name string, call events.ConsoleCall) (events.Console, error) {
	answer, err := c.ask(ctx, query, events.Question{Name: name, Console: &call})
	if err != nil {
		return events.Console{}, err
	}
	if answer.Console == nil {
		return events.Console{}, fmt.Errorf("%s is no query about a console", query)
	}
	return *answer.Console, nil
}
