package web

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// source is that of the requests made for REST calls. Their id is the Idempotency-Key.
const source = "/metalbus/http"

func (s *server) apply(c *call) error {
	var problems problem.List
	dryRun := c.flag("dryRun", &problems)
	data, err := c.body()
	switch {
	case err != nil:
		return err
	case len(problems) > 0:
		return badCall(problems)
	case len(data) > 0 && data[0] != '{' && utf8.Valid(data):
		return refuse("data", events.CodeMalformed, "must be a JSON object: convert a YAML manifest first, or send it with `metalbus apply`")
	case dryRun:
		return s.check(c, data)
	}
	return s.change(c, events.Requested, data)
}

func (s *server) check(c *call, data []byte) error {
	createOnly, err := c.createOnly()
	if err != nil {
		return err
	}
	if len(data) > 0 && !json.Valid(data) { // a query could not carry it
		var problems problem.List
		document.Parse("data", data, &problems)
		problems.Add("data", events.CodeMalformed, "is not valid JSON")
		return badCall(problems)
	}
	answer, err := s.ask(c, events.QueryCheck, events.Question{Kind: c.route.Kind.Token(), Name: c.PathValue("name"), Request: data})
	if err != nil {
		return err
	}
	if len(answer.Outcome.Errors) > 0 {
		return rejected(answer.Outcome.Errors)
	}
	if createOnly && answer.Outcome.Result != events.ResultCreated {
		return refusal{http.StatusPreconditionFailed, problem.List{validate.Taken(c.target())}}
	}
	writeJSON(c.w, http.StatusOK, answer.Outcome)
	return nil
}

// delete takes an events.DeletionRequest as parameters, or as the body.
func (s *server) delete(c *call) error {
	data, err := c.body()
	if err != nil {
		return err
	}
	if len(c.query) == 0 {
		return s.change(c, events.DeletionRequested, data)
	}
	var problems problem.List
	how := events.DeletionRequest{Metadata: c.preconditions(&problems), Force: c.flag("force", &problems)}
	if len(data) > 0 {
		problems.Add("", events.CodeInvalid, "give preconditions and force as parameters or in the body, not both")
	}
	return s.changeBy(c, events.DeletionRequested, how, problems)
}

func (s *server) patch(c *call) error {
	data, err := c.body()
	if err != nil {
		return err
	}
	if len(data) > 0 && data[0] == '[' {
		return refuse("data", events.CodeMalformed, `must be a JSON merge patch such as {"spec": {"runStrategy": "Halted"}}, not a list of operations`)
	}
	return s.change(c, events.PatchRequested, data)
}

func (s *server) act(c *call) error {
	var problems problem.List
	asked := events.ActionRequest{Metadata: c.preconditions(&problems), Action: c.route.Action.Verb, Force: c.flag("force", &problems)}
	// Whoever sends a precondition there must not think that it was checked.
	if data, err := c.body(); err != nil || len(data) > 0 && string(data) != "{}" {
		problems.Add("data", events.CodeInvalid, "an action takes no body, only the parameters %s", strings.Join(c.route.Query, ", "))
	}
	return s.changeBy(c, events.ActionRequested, asked, problems)
}

func (c *call) preconditions(problems *problem.List) events.Preconditions {
	// A script's unset variable must not drop a precondition, or force anything.
	for _, name := range c.route.Query {
		if c.query.Has(name) && c.query.Get(name) == "" {
			problems.Add(name, events.CodeRequired, "has no value")
		}
	}
	return events.Preconditions{UID: c.query.Get("uid"), Generation: int64(c.count("generation", problems))}
}

// changeBy makes the request that the parameters describe, unless they have problems.
func (s *server) changeBy(c *call, what events.What, parameters any, problems problem.List) error {
	if len(problems) > 0 {
		return badCall(problems)
	}
	data, _ := json.Marshal(parameters) // they are only text and numbers
	return s.change(c, what, data)
}

// change makes a request of a REST call, and answers with the resource.
func (s *server) change(c *call, what events.What, data []byte) error {
	createOnly, err := c.createOnly()
	if err != nil {
		return err
	}
	target := c.target()
	header := nats.Header{
		"ce-specversion": {"1.0"}, "ce-type": {events.Type(target.Kind, what)},
		"ce-source": {source}, "ce-id": {envelope.EncodeHeader(cmp.Or(c.Header.Get("Idempotency-Key"), uuid.NewString()))},
	}
	if trace := c.Header.Get("Traceparent"); trace != "" {
		header.Set("traceparent", trace)
	}
	if createOnly {
		header.Set(events.CreateOnlyHeader, "true")
	}
	v, err := s.submit(c, target.Kind.Token(), target.Name, header, data)
	if slices.Contains(v.outcome.Errors, validate.Taken(target)) {
		return refusal{http.StatusPreconditionFailed, v.outcome.Errors}
	}
	if err != nil {
		return err
	}
	if v.event != nil && s.sync(c) == nil {
		entry := s.Log.Peek(target.Key())
		var stored any = entry.JSON
		if entry.Object == nil || entry.Object.Head().Metadata.UID != v.outcome.UID {
			stored = departed(target, v.outcome)
		}
		writeJSON(c.w, accepted(c, target, v.outcome), stored)
		return nil
	}
	writePending(c, v)
	return nil
}

// departed stands for a resource whose name has passed to another since the
// request, as when an Idempotency-Key is repeated late.
func departed(target validate.Target, outcome events.Outcome) map[string]any {
	return map[string]any{
		"apiVersion": api.Version, "kind": target.Kind.Name,
		"metadata": api.Metadata{Name: target.Name, Tenant: target.Tenant, UID: outcome.UID, Generation: outcome.Generation},
		"status":   api.Status{Phase: api.PhaseDeleted},
	}
}
