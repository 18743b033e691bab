package main

import (
	"github.com/invopop/jsonschema"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/action"
	"github.com/metalbus/metalbus/pkg/api"
)

type schema = jsonschema.Schema

const (
	deletionPath = "events/deletion-requested.json"
	patchPath    = "events/patch-requested.json"
	actionPath   = "events/action-requested.json"
	outcomePath  = "events/outcome.json"
	questionPath = "queries/question.json"
	answerPath   = "queries/answer.json"
)

const patchText = "A JSON merge patch of metadata and spec: null removes a field, and a list, an image and a rootDevice are replaced whole."

func kindPath(kind api.Kind) string    { return "kinds/" + kind.Token() + ".json" }
func requestPath(kind api.Kind) string { return "events/" + kind.Token() + ".requested.json" }
func statusPath(kind api.Kind) string  { return "events/" + kind.Token() + ".status.json" }

func (r *reflector) schemas() map[string]*schema {
	all := map[string]*schema{
		questionPath: r.Reflect(&events.Question{}),
		answerPath:   r.Reflect(&events.Answer{}),
		outcomePath:  r.event("The outcome of a request.", []any{events.TypeAccepted, events.TypeRejected}, r.Reflect(&events.Outcome{}), "data"),
	}
	// CloudEvents may carry extensions that are not listed.
	all[answerPath].Definitions["Event"].AdditionalProperties = nil
	var deletions, patches, actions []any
	for _, kind := range api.Kinds() {
		deletions = append(deletions, events.Type(kind, events.DeletionRequested))
		patches = append(patches, events.Type(kind, events.PatchRequested))
		if len(action.Of(kind)) > 0 {
			actions = append(actions, events.Type(kind, events.ActionRequested))
		}
		all[kindPath(kind)] = r.kind(kind)
		all[requestPath(kind)] = r.event("A request to create or update a resource of the kind "+kind.Name+".",
			[]any{events.Type(kind, events.Requested)}, &schema{Ref: "../" + kindPath(kind)}, "data")
		all[statusPath(kind)] = r.event("A change to a resource of the kind "+kind.Name+". Its data is the whole resource after the change.",
			statusTypes(kind), stored(kind), "subject", "time", "cursor", "data")
	}
	all[deletionPath] = r.event("A request to delete a resource.", deletions, r.Reflect(&events.DeletionRequest{}))
	all[patchPath] = r.event("A request to change some fields of a resource.", patches, &schema{Type: "object", Description: patchText}, "data")
	all[actionPath] = r.event("A request to act on an instance or a host.", actions, r.Reflect(&events.ActionRequest{}), "data")
	return all
}

func statusTypes(kind api.Kind) (types []any) {
	for _, what := range events.StatusEvents(kind) {
		types = append(types, events.Type(kind, what))
	}
	return types
}

// kind serves manifests, requests and events alike, so it requires only what
// all of them have.
func (r *reflector) kind(kind api.Kind) *schema {
	s := r.Reflect(kind.New())
	s.Title, s.Required = kind.Name, nil
	s.Properties.Value("apiVersion").Const = api.Version
	s.Properties.Value("kind").Const = kind.Name
	s.Definitions["Metadata"].Properties.Value("annotations").AdditionalProperties = &schema{OneOf: []*schema{
		{Type: "string"}, {Type: "null", Description: "In a request, null removes the annotation."},
	}}
	return s
}

// stored is a resource as the log holds it.
func stored(kind api.Kind) *schema {
	s := &schema{Ref: "../" + kindPath(kind), Required: []string{"apiVersion", "kind", "metadata", "spec"}, Properties: jsonschema.NewProperties()}
	s.Properties.Set("metadata", &schema{Required: []string{"name", "tenant", "uid", "revision"}})
	return s
}

// event is a structured CloudEvent of one of the types.
func (r *reflector) event(description string, types []any, data *schema, required ...string) *schema {
	s := r.Reflect(&events.Event{})
	s.Description, s.AdditionalProperties = description, nil
	s.Required = append(s.Required, required...)
	s.Properties.Value("specversion").Const = "1.0"
	s.Properties.Value("type").Enum = types
	s.Definitions, data.Definitions, data.Version = data.Definitions, nil, ""
	s.Properties.Set("data", data)
	return s
}
