package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// Filter selects events. Its zero value selects all that are kept of the tenant's.
type Filter struct {
	Kind api.Kind
	// Name needs Kind.
	Name string
	// AllTenants is the operator's.
	AllTenants bool
	// Cursor, from a list or an event, is the place to start after. One that is
	// too old gives CodeCursorExpired: list again.
	Cursor string
}

// Replay yields the stored events, oldest first. An error ends it.
func (c *Client) Replay(ctx context.Context, filter Filter) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		position := filter
		if _, err := c.catchUp(ctx, &position, yield); err != nil {
			yield(events.Event{}, err)
		}
	}
}

// Watch is a Replay that goes on with new events, each once and in order,
// through outages. It ends with an error: ctx's, or one that will not pass.
func (c *Client) Watch(ctx context.Context, filter Filter) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		if err := c.watch(ctx, filter, yield); err != nil {
			yield(events.Event{}, err)
		}
	}
}

// watch takes every event from a replay. Live ones, which can be lost, only
// say when to ask.
func (c *Client) watch(ctx context.Context, filter Filter, yield func(events.Event, error) bool) error {
	tenant := c.tenant
	if err := checkLabel("metadata.tenant", tenant); err != nil {
		return err
	}
	if filter.Name != "" {
		if err := c.checkTarget(filter.Kind, filter.Name); err != nil {
			return err
		}
	}
	if filter.AllTenants {
		tenant = "*"
	}
	live, stop, err := c.listen(events.StatusSubject(tenant, cmp.Or(filter.Kind.Token(), "*"), cmp.Or(filter.Name, "*")), 1)
	if err != nil {
		return err
	}
	defer stop()
	for {
		stopped, err := c.catchUp(ctx, &filter, yield)
		if stopped || err != nil && !errors.Is(err, ErrUnreachable) {
			return err
		}
		select {
		case <-live:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// catchUp yields what there is after filter's cursor, and moves the cursor on.
func (c *Client) catchUp(ctx context.Context, filter *Filter, yield func(events.Event, error) bool) (stopped bool, err error) {
	for {
		answer, err := c.ask(ctx, events.QueryReplay, events.Question{
			Kind: filter.Kind.Token(), Name: filter.Name, AllTenants: filter.AllTenants, Cursor: filter.Cursor,
		})
		if err != nil {
			return false, err
		}
		for _, event := range answer.Events {
			if !yield(event, nil) {
				return true, nil
			}
			filter.Cursor = event.Cursor
		}
		filter.Cursor = cmp.Or(answer.Cursor, filter.Cursor)
		if !answer.More {
			return false, nil
		}
	}
}
