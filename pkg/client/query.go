package client

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// Resource is a resource as the api service gave it.
type Resource struct {
	Object api.Object
	// JSON also holds the fields that this release of pkg/api lacks.
	JSON json.RawMessage
}

// Get reads one resource: the tenant's own, or else the one of that name that the
// operator shares with it. One that does not exist gives CodeNotFound.
func (c *Client) Get(ctx context.Context, kind api.Kind, name string) (Resource, error) {
	if err := c.checkTarget(kind, name); err != nil {
		return Resource{}, err
	}
	answer, err := c.ask(ctx, events.QueryGet, events.Question{Kind: kind.Token(), Name: name})
	if err != nil {
		return Resource{}, err
	}
	return decode(kind, answer.Object)
}

// ListOptions narrow or widen a list.
type ListOptions struct {
	// Labels are those that a resource must all have.
	Labels map[string]string
	// AllTenants is the operator's.
	AllTenants bool
}

// List reads every resource of a kind, with those that the operator shares. A Watch
// from cursor misses no later change to the tenant's own.
func (c *Client) List(ctx context.Context, kind api.Kind, options ListOptions) (items []Resource, cursor string, err error) {
	question := events.Question{Kind: kind.Token(), Labels: options.Labels, AllTenants: options.AllTenants}
	for {
		answer, err := c.ask(ctx, events.QueryList, question)
		if err != nil {
			return nil, "", err
		}
		// Only the first page's cursor is before every change to that page.
		if question.Page == "" {
			cursor = answer.Cursor
		}
		for _, data := range answer.Items {
			item, err := decode(kind, data)
			if err != nil {
				return nil, "", err
			}
			items = append(items, item)
		}
		if question.Page = answer.Next; question.Page == "" {
			return items, cursor, nil
		}
	}
}

// Findings gives the operator what needs a person, the critical first.
// If more is true, there are others than these.
func (c *Client) Findings(ctx context.Context) (findings []events.Finding, more bool, err error) {
	answer, err := c.ask(ctx, events.QueryFindings, events.Question{})
	return answer.Findings, answer.More, err
}

// Capacity counts the hosts of each type that the tenant could get now. The tenant
// fleet also learns of those that are not free.
func (c *Client) Capacity(ctx context.Context) ([]events.Capacity, error) {
	answer, err := c.ask(ctx, events.QueryCapacity, events.Question{})
	return answer.Capacity, err
}

func decode(kind api.Kind, data json.RawMessage) (Resource, error) {
	o := kind.New()
	if err := json.Unmarshal(data, o); err != nil {
		return Resource{}, fmt.Errorf("decode a %s: %w", kind.Token(), err)
	}
	return Resource{Object: o, JSON: data}, nil
}

func (c *Client) ask(ctx context.Context, query events.Query, question events.Question) (events.Answer, error) {
	if err := checkLabel("metadata.tenant", c.tenant); err != nil {
		return events.Answer{}, err
	}
	body, err := json.Marshal(question)
	if err != nil {
		return events.Answer{}, err
	}
	var answer events.Answer
	err = c.call(ctx, &nats.Msg{Subject: events.QuerySubject(c.tenant, query), Data: body}, func(reply []byte) error {
		answer = events.Answer{}
		switch err := json.Unmarshal(reply, &answer); {
		case err != nil:
			return fmt.Errorf("decode the answer to %s: %w", query, err)
		case answer.Error == nil:
			return nil
		case answer.Error.Code == events.CodeUnavailable:
			return passingError{answer.Error}
		}
		return &RejectedError{Errors: []events.FieldError{*answer.Error}}
	})
	return answer, err
}
