package client

import (
	"context"
	"iter"

	"github.com/metalbus/metalbus/events"
)

// Audit gives the entries of the audit trail that match, oldest first. A tenant's
// admin gets the tenant's part, and the operator's admin all of it.
func (c *Client) Audit(ctx context.Context, filter events.AuditFilter) iter.Seq2[events.AuditEntry, error] {
	return func(yield func(events.AuditEntry, error) bool) {
		for answer, err := range c.pages(ctx, events.QueryAudit, events.Question{Audit: &filter}) {
			if err != nil {
				yield(events.AuditEntry{}, err)
			}
			for _, entry := range answer.Entries {
				if !yield(entry, nil) {
					return
				}
			}
		}
	}
}

// VerifyAudit checks the chain of the whole trail, for the operator. expect may be
// the Hash that an earlier check gave, which the chain must then still have.
func (c *Client) VerifyAudit(ctx context.Context, expect string) (found events.Verification, _ error) {
	for answer, err := range c.pages(ctx, events.QueryVerify, events.Question{Expect: expect}) {
		if err != nil {
			return found, err
		}
		if answer.Verification != nil {
			found = *answer.Verification
		}
	}
	return found, nil
}

// Usage gives the tenant's hours in a period, and the operator every tenant's.
func (c *Client) Usage(ctx context.Context, period events.UsagePeriod) (usage events.Usage, _ error) {
	for answer, err := range c.pages(ctx, events.QueryUsage, events.Question{Usage: &period}) {
		if err != nil {
			return events.Usage{}, err
		}
		usage.Add(answer.Usage)
	}
	return usage, nil
}

// pages ends after an error.
func (c *Client) pages(ctx context.Context, query events.Query, question events.Question) iter.Seq2[events.Answer, error] {
	return func(yield func(events.Answer, error) bool) {
		for {
			answer, err := c.ask(ctx, query, question)
			if !yield(answer, err) || err != nil || answer.Next == "" {
				return
			}
			question.Page = answer.Next
		}
	}
}
