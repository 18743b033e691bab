package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/schemas"
	"github.com/metalbus/metalbus/services/api/internal/query"
)

// askTimeout outlasts a query's wait for its turn.
const askTimeout = query.Timeout + 5*time.Second

// ask puts a query to the replica that holds the lease, which counts it
// against the tenant's rate.
func (s *server) ask(c *call, verb events.Query, question events.Question) (answer events.Answer, err error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // a dry run must be no larger than its request
	if err := encoder.Encode(question); err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(c.Context(), askTimeout)
	defer cancel()
	reply, err := s.NATS.RequestWithContext(ctx, c.caller.Stamp(events.QuerySubject(c.tenant, verb)), body.Bytes())
	if errors.Is(err, nats.ErrNoResponders) {
		return answer, refuse("", events.CodeUnavailable, "no replica of the api service is at work just now: try again")
	}
	if err == nil {
		err = json.Unmarshal(reply.Data, &answer)
	}
	switch {
	case err != nil:
		return answer, err
	case answer.Error == nil:
		return answer, s.stillAllowed(c)
	case answer.Error.Code == events.CodeForbidden:
		// The replica that answers may be the first to know that the member is removed.
		if err := cmp.Or(s.sync(c), s.stillAllowed(c)); err != nil {
			return answer, err
		}
	case *answer.Error == query.ErrTooMany:
		answer.Error.Code = events.CodeTooManyRequests
	case answer.Error.Field == "page":
		answer.Error.Field = "continue"
	}
	return answer, badCall(problem.List{*answer.Error})
}

func (s *server) describe(c *call) error {
	document, err := schemas.FS.ReadFile("openapi.json")
	if err == nil {
		begin(c.w, http.StatusOK, "application/json")
		_, _ = c.w.Write(document) // fails only for a reader who has left
	}
	return err
}

func (s *server) whoami(c *call) error {
	writeJSON(c.w, http.StatusOK, c.who)
	return nil
}

func (s *server) get(c *call) error {
	answer, err := s.ask(c, events.QueryGet, events.Question{Kind: c.route.Kind.Token(), Name: c.PathValue("name")})
	if err == nil {
		writeJSON(c.w, http.StatusOK, answer.Object)
	}
	return err
}

func (s *server) list(c *call) error {
	var problems problem.List
	question := events.Question{
		Kind: c.route.Kind.Token(), AllTenants: c.route.Audience == routes.Operator,
		Labels: c.labels("labelSelector", &problems), Limit: c.count("limit", &problems), Page: c.query.Get("continue"),
	}
	if len(problems) > 0 {
		return badCall(problems)
	}
	answer, err := s.ask(c, events.QueryList, question)
	if err == nil {
		writeJSON(c.w, http.StatusOK, events.Page{Items: answer.Items, Continue: answer.Next, Cursor: answer.Cursor})
	}
	return err
}

func (s *server) outcome(c *call) error {
	answer, err := s.ask(c, events.QueryOutcome, events.Question{Key: c.PathValue("key")})
	if err == nil {
		writeBody(c.w, http.StatusOK, events.ContentType, answer.Event)
	}
	return err
}

func (s *server) findings(c *call) error {
	answer, err := s.ask(c, events.QueryFindings, events.Question{})
	if err == nil {
		writeJSON(c.w, http.StatusOK, events.Findings{Findings: answer.Findings, More: answer.More})
	}
	return err
}

func (s *server) logins(c *call) error {
	answer, err := s.ask(c, events.QueryLogins, events.Question{Name: c.query.Get("member")})
	if err == nil {
		writeJSON(c.w, http.StatusOK, events.Logins{Logins: answer.Logins})
	}
	return err
}

func (s *server) capacity(c *call) error {
	answer, err := s.ask(c, events.QueryCapacity, events.Question{})
	if err == nil {
		writeJSON(c.w, http.StatusOK, events.Capacities{Capacity: answer.Capacity})
	}
	return err
}
