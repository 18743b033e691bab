package validate

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/action"
	"github.com/metalbus/metalbus/internal/control/document"
)

// patch judges the resource that a JSON merge patch (RFC 7386) makes of the stored one.
// It is merged here, with the write, so that no other change can come between.
func (r *review) patch() Decision {
	if patch := r.parse(`the fields to change, as {"spec": {...}}`); patch != nil && r.exists() {
		return r.judge(r.patched(patch))
	}
	return Decision{}
}

// act judges the patch that an action stands for.
func (r *review) act() Decision {
	given := r.parse(`the action, as {"action": "restart"}`)
	if given == nil {
		return Decision{}
	}
	var asked events.ActionRequest
	given.Bind(&asked, &r.List)
	actions := action.Of(r.Kind)
	at := slices.IndexFunc(actions, func(a action.Action) bool { return a.Verb == asked.Action })
	switch {
	case at < 0:
		r.Add("action", events.CodeInvalid, "is no action on %s (there are: %s)", r.Kind.Plural(), verbs(actions))
	case asked.Force && actions[at].Forced == nil:
		r.Add("force", events.CodeInvalid, "does not go with %s", asked.Action)
	}
	if len(r.List) > 0 || !r.exists() {
		return Decision{}
	}
	fields, err := actions[at].Fields(r.Stored)
	if why, refused := errors.AsType[events.FieldError](err); refused {
		r.Add("", events.CodeConflict, "%s: %s", r.Target, why.Message)
		return Decision{}
	}
	if asked.Force {
		maps.Copy(fields, actions[at].Forced(r.Stored))
	}
	return r.judge(r.patched(r.asDocument(map[string]any{"metadata": asked.Metadata, "spec": fields})))
}

func verbs(actions []action.Action) string {
	if len(actions) == 0 {
		return "none"
	}
	all := make([]string, len(actions))
	for i, a := range actions {
		all[i] = a.Verb
	}
	return strings.Join(all, ", ")
}

// patched gives the request that the patch stands for.
func (r *review) patched(patch document.Object) document.Object {
	labels := map[string]string{}
	maps.Copy(labels, r.Stored.Head().Metadata.Labels)
	stored := map[string]any{"metadata": map[string]any{"labels": labels}}
	if patch["spec"] != nil {
		stored["spec"] = part(r.Stored, "Spec").Interface()
	}
	request := r.asDocument(stored)
	for _, field := range r.kind.SecretFields {
		dropDigest(request, patch, field)
	}
	request = merge(request, patch)
	// An update keeps these where they are left out, so their nulls have to stay.
	for name, value := range patch.Object("spec") {
		if value == nil {
			request.Object("spec")[name] = nil
		}
	}
	if meta, given := request.Object("metadata"), patch.Object("metadata"); meta != nil && given != nil {
		if meta["annotations"] = given["annotations"]; given.IsNull("labels") {
			meta["labels"] = document.Object{}
		}
	}
	return request
}

func (r *review) asDocument(value any) document.Object {
	text, _ := json.Marshal(value) // it is made of a resource that was JSON
	return document.Parse("data", text, &r.List)
}

// dropDigest takes out of base what stands for the secret text that the patch changes at a path.
func dropDigest(base, patch document.Object, path string) {
	name, rest, nested := strings.Cut(path, ".")
	if nested {
		dropDigest(base.Object(name), patch.Object(name), rest)
	} else if _, given := patch[name]; given {
		delete(base, name+"Digest")
		for key := range patch.Object(name) {
			delete(base.Object(name+"Digests"), key)
		}
	}
}

// merge changes base, and returns it.
func merge(base, patch document.Object) document.Object {
	if base == nil {
		base = document.Object{}
	}
	for name, value := range patch {
		inner, nested := value.(document.Object)
		switch {
		case value == nil:
			delete(base, name)
		case nested && slices.Contains(wholes, name):
			base[name] = merge(nil, inner)
		case nested:
			base[name] = merge(base.Object(name), inner)
		default:
			base[name] = value
		}
	}
	return base
}

// wholes are replaced, not merged: the old image's checksum, or the old disk's
// serial number, would contradict what the patch gives.
var wholes = []string{"image", "rootDevice"}
