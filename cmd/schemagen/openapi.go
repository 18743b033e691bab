package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	jsonType       = "application/json"
	componentsPath = "#/components/schemas/"
)

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// openAPI stands alone, since it is served without the other schemas.
func (r *reflector) openAPI() (json.RawMessage, error) {
	paths := map[string]object{}
	for _, route := range routes.All() {
		if paths[route.Path] == nil {
			paths[route.Path] = object{}
		}
		paths[route.Path][strings.ToLower(route.Method)] = httpOperation(route)
	}
	document, err := json.Marshal(object{
		"openapi": "3.1.0",
		"info": object{
			"title": "Metalbus", "version": "v1", "license": object{"name": "Apache-2.0", "identifier": "Apache-2.0"},
			"description": "The operator's kinds are in the tenant fleet, and the operator's token reaches every tenant.",
		},
		"servers":  []object{{"url": "/", "description": "The installation that serves this document."}},
		"tags":     tags(),
		"security": []object{{"bearer": []string{}}},
		"paths":    paths,
		"components": object{
			"securitySchemes": object{"bearer": object{"type": "http", "scheme": "bearer"}},
			"schemas":         r.components(),
			"parameters":      httpParameters(),
			"responses": object{
				"Problem": reply("The call failed: 400, 401, 403, 404, 405, 409, 410, 412, 413, 422, 429 or 503.", events.ProblemContentType, component("Problem")),
				"Pending": reply("The request is stored and will be handled. Its outcome will be at Location.", jsonType, component("Pending")),
			},
		},
	})
	return bytes.ReplaceAll(document, []byte("#/$defs/"), []byte(componentsPath)), err
}

func (r *reflector) components() map[string]*schema {
	all := map[string]*schema{}
	add := func(name string, s *schema) {
		maps.Copy(all, s.Definitions)
		s.Definitions, s.Version = nil, ""
		all[name] = s
	}
	for _, value := range []any{
		events.Problem{}, events.Identity{}, events.Pending{}, events.Findings{}, events.Capacities{}, events.Quota{},
		events.AuditPage{}, events.Verification{}, events.Usage{}, events.Logins{},
		events.Event{}, events.Outcome{}, events.ConsoleCall{}, events.Console{},
	} {
		add(reflect.TypeOf(value).Name(), r.Reflect(value))
	}
	all["Event"].AdditionalProperties = nil // CloudEvents may carry extensions
	for _, kind := range api.Kinds() {
		name := componentName(kind)
		add(name, r.kind(kind))
		add(name+"List", r.Reflect(events.Page{}))
		all[name+"List"].Properties.Value("items").Items = reference(name)
		add(name+"Patch", patchOf(all[name], all))
	}
	add("OutcomeEvent", r.event("The outcome of a request.", []any{events.TypeAccepted, events.TypeRejected}, reference("Outcome"), "data"))
	return all
}

func reference(name string) *schema { return &schema{Ref: componentsPath + name} }

// patchOf describes a merge patch: each field of the metadata and the spec may be left out, or be null.
func patchOf(kind *schema, components map[string]*schema) *schema {
	patch := &schema{Type: "object", Description: patchText, Properties: jsonschema.NewProperties()}
	for _, name := range []string{"metadata", "spec"} {
		part := &schema{Type: "object", Properties: jsonschema.NewProperties()}
		for field, whole := range components[path.Base(kind.Properties.Value(name).Ref)].Properties.FromOldest() {
			if name == "spec" || slices.Contains([]string{"labels", "annotations", "uid", "generation"}, field) {
				part.Properties.Set(field, orNull(whole))
			}
		}
		patch.Properties.Set(name, part)
	}
	return patch
}

func orNull(s *schema) *schema {
	copied := *s
	if s.AdditionalProperties != nil && s.AdditionalProperties.Type == "string" {
		copied.AdditionalProperties = orNull(s.AdditionalProperties)
	}
	copied.Description = ""
	return &schema{Description: s.Description, AnyOf: []*schema{&copied, {Type: "null"}}}
}

const generalTag = "General"

func tags() []object {
	all := []object{{"name": generalTag, "description": "What is about no one kind."}}
	for _, kind := range api.Kinds() {
		all = append(all, object{"name": kind.Name, "description": "Resources of the kind " + kind.Name + "."})
	}
	return all
}

// componentName is the kind's Go type, as with all components, so that it is like no other's.
func componentName(kind api.Kind) string {
	if kind.Name == "" {
		return ""
	}
	return reflect.TypeOf(kind.New()).Elem().Name()
}

func component(name string) object { return object{"$ref": componentsPath + name} }

func reply(description, contentType string, s object) object {
	return object{"description": description, "content": object{contentType: object{"schema": s}}}
}

// export is a reply in JSON, or in the text that the parameter format asks for.
func export(description, name string, textTypes ...string) object {
	r := reply(description, jsonType, component(name))
	for _, contentType := range textTypes {
		r["content"].(object)[contentType] = object{"schema": object{"type": "string"}}
	}
	return r
}

func httpOperation(route routes.Route) object {
	var parameters []object
	takes := func(place, name string) {
		parameters = append(parameters, object{"$ref": "#/components/parameters/" + place + "." + name})
	}
	for _, match := range pathParameter.FindAllStringSubmatch(route.Path, -1) {
		takes("path", match[1])
	}
	for _, name := range route.Query {
		takes("query", name)
	}
	responses, body, headers := exchange(route)
	for _, name := range headers {
		takes("header", name)
	}
	problem := object{"$ref": "#/components/responses/Problem"}
	responses["4XX"], responses["default"] = problem, problem
	operation := object{"operationId": route.ID, "summary": route.Summary, "tags": []string{cmp.Or(route.Kind.Name, generalTag)}, "responses": responses}
	if parameters != nil {
		operation["parameters"] = parameters
	}
	if body != nil {
		operation["requestBody"] = body
	}
	switch route.Audience {
	case routes.Anyone:
		operation["security"] = []object{}
	case routes.Operator:
		operation["description"] = "For the operator only."
	}
	return operation
}

// exchange gives what an operation answers, and the body and headers that it takes.
func exchange(route routes.Route) (responses, body object, headers []string) {
	var (
		kind    = component(componentName(route.Kind))
		outcome = component("OutcomeEvent")
		pending = object{"$ref": "#/components/responses/Pending"}
		writing = []string{"Idempotency-Key", "traceparent"}
	)
	switch route.Operation {
	case routes.Describe:
		responses = object{"200": reply("This document.", jsonType, object{"type": "object"})}
	case routes.Whoami:
		responses = object{"200": reply("The token's holder.", jsonType, component("Identity"))}
	case routes.Findings:
		responses = object{"200": reply("The findings.", jsonType, component("Findings"))}
	case routes.Capacity:
		responses = object{"200": reply("The counts, by host type.", jsonType, component("Capacities"))}
	case routes.Audit:
		responses = object{"200": export("One page of entries, oldest first; or in another format, all of them.", "AuditPage", "text/csv", "application/jsonl")}
	case routes.Verify:
		responses = object{"200": reply("What the check has found.", jsonType, component("Verification"))}
	case routes.Usage:
		responses = object{"200": export("The hours.", "Usage", "text/csv")}
	case routes.Logins:
		responses = object{"200": reply("The logins, oldest first.", jsonType, component("Logins"))}
	case routes.Console, routes.ConsoleInput:
		body = object{"content": object{jsonType: object{"schema": component("ConsoleCall")}}}
		responses = object{"200": reply("The session, and any output.", jsonType, component("Console"))}
	case routes.ConsoleLog:
		responses = object{"200": reply("What the host printed, control characters included.", "text/plain", object{"type": "string"})}
	case routes.Quota:
		responses = object{"200": reply("The limits and their use.", jsonType, component("Quota"))}
	case routes.Get:
		responses = object{"200": reply("The resource.", jsonType, kind)}
	case routes.List:
		responses = object{"200": reply("One page, by tenant and name.", jsonType, component(componentName(route.Kind)+"List"))}
	case routes.Outcome:
		responses = object{"200": reply("The outcome, accepted or rejected.", events.ContentType, outcome)}
	case routes.Stream:
		headers = []string{"Last-Event-ID"}
		responses = object{"200": reply("Server-sent events: id is the cursor, and data a structured CloudEvent. "+
			"A stream that has to end says why in an event of the type problem.", "text/event-stream", object{"type": "string"})}
	case routes.Apply:
		headers, body = append(writing, "If-None-Match"), object{"required": true, "content": object{jsonType: object{"schema": kind}}}
		responses = object{
			"200": reply("The resource, updated or unchanged; or what would come of a dry run.", jsonType, object{"oneOf": []object{kind, component("Outcome")}}),
			"201": reply("The new resource.", jsonType, kind), "202": pending,
		}
	case routes.Delete:
		headers, responses = writing, object{"200": reply("The resource, whose deletion has begun.", jsonType, kind), "202": pending}
	case routes.Act:
		headers, responses = writing, object{"200": reply("The resource, with its new spec.", jsonType, kind), "202": pending}
	case routes.Patch:
		patch := object{"schema": component(componentName(route.Kind) + "Patch")}
		headers, body = writing, object{"required": true, "content": object{"application/merge-patch+json": patch}}
		responses = object{"200": reply("The resource, updated or unchanged.", jsonType, kind), "202": pending}
	case routes.Request:
		headers = []string{"ce-specversion", "ce-id", "ce-source", "ce-type", "ce-subject", "traceparent"}
		body = object{"content": object{
			events.ContentType: object{"schema": component("Event")},
			jsonType:           object{"schema": object{"type": "object", "description": "In binary mode, the event's data."}},
		}}
		responses = object{
			"200": reply("The request was accepted.", events.ContentType, outcome),
			"201": reply("The request was accepted, and created its resource.", events.ContentType, outcome), "202": pending,
		}
	}
	return responses, body, headers
}

func httpParameters() object {
	all := object{}
	for _, p := range []struct{ in, name, jsonType, description string }{
		{"path", "tenant", "string", "The tenant, or fleet for the operator's kinds."},
		{"path", "kind", "string", "The kind in lower case, such as instance."},
		{"path", "name", "string", "The resource's name, a DNS label."},
		{"path", "key", "string", "The key of a request that was answered with 202."},
		{"query", "labelSelector", "string", "Labels that must all be equal, as in app=web,tier=front."},
		{"query", "limit", "integer", "The most items, up to 500. A page may hold fewer."},
		{"query", "continue", "string", "The continue of the page before."},
		{"query", "kind", "string", "Only events of this kind, such as instance."},
		{"query", "name", "string", "Only events of resources with this name."},
		{"query", "cursor", "string", "Start after this cursor of a list or an event. Without one, all that is kept comes first."},
		{"query", "follow", "boolean", "With false, end the stream once it has caught up."},
		{"query", "since", "string", "Begin at this month, day or RFC 3339 time. Months and days begin in UTC."},
		{"query", "until", "string", "End before this month, day or time."},
		{"query", "from", "string", "Required. Begin at this month, day or RFC 3339 time. Months and days begin in UTC."},
		{"query", "to", "string", "End before this month, day or time. The default is now."},
		{"query", "tenant", "string", "Only tenants of this name, also deleted ones."},
		{"query", "host", "string", "Only entries about this host, with the claim that was in force at since."},
		{"query", "member", "string", "Only this member's."},
		{"query", "type", "string", "Only entries of this type, such as host.wiped, or of a group, such as access."},
		{"query", "format", "string", "json by default, or csv. The audit trail also has jsonl."},
		{"query", "totalsOnly", "boolean", "Leave out the line for each resource."},
		{"query", "expect", "string", "The hash from an earlier check, which the chain must still have."},
		{"query", "dryRun", "boolean", "Say what would come of the request, and change nothing."},
		{"query", "uid", "string", "Act only on the resource with this uid."},
		{"query", "generation", "integer", "Act only at this generation."},
		{"query", "force", "boolean", "Stop or restart without waiting for a shutdown. In a deletion, which only the operator can force, end without confirmation from the hardware."},
		{"header", "Last-Event-ID", "string", "Takes the place of cursor."},
		{"header", "Idempotency-Key", "string", "A repeat with the same key and body has no further effect."},
		{"header", "If-None-Match", "string", "With *, only create: a resource that exists gives 412."},
		{"header", "traceparent", "string", "The W3C trace context that the resulting events carry."},
		{"header", "ce-specversion", "string", "In binary mode, 1.0."},
		{"header", "ce-id", "string", "In binary mode, the event's id."},
		{"header", "ce-source", "string", "In binary mode, the event's source."},
		{"header", "ce-type", "string", "In binary mode, the event's type."},
		{"header", "ce-subject", "string", "In binary mode, the resource's name."},
	} {
		all[p.in+"."+p.name] = object{"in": p.in, "name": p.name, "required": p.in == "path", "description": p.description, "schema": object{"type": p.jsonType}}
	}
	return all
}
