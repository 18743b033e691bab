package cli

import (
	"context"
	"encoding/json"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const editAttempts = 10

// edit sets the fields of the spec that change gives, and keeps the others,
// known to this release or not. After a conflict it reads and decides again.
func edit[T api.Object](ctx context.Context, t target, change func(T) (map[string]any, error)) (accepted, error) {
	for attempt := 1; ; attempt++ {
		item, err := t.client.Get(ctx, t.kind, t.name)
		if err != nil {
			return accepted{}, err
		}
		meta := item.Object.Head().Metadata
		if t.uid != "" && t.uid != meta.UID {
			return accepted{}, refusal(t.kind, t.name, events.CodeConflict, "it was deleted and made again meanwhile")
		}
		t.uid = meta.UID
		fields, err := change(item.Object.(T))
		if err != nil {
			return accepted{}, err
		}
		data, err := withSpecFields(item, fields)
		if err != nil {
			return accepted{}, err
		}
		outcome, err := t.client.ApplyJSON(ctx, t.kind, t.name, data)
		if attempt == editAttempts || !client.HasCode(err, events.CodeConflict) {
			return accepted{target: t, outcome: outcome}, err
		}
	}
}

func withSpecFields(item client.Resource, fields map[string]any) (json.RawMessage, error) {
	var request struct {
		Metadata api.Metadata               `json:"metadata"`
		Spec     map[string]json.RawMessage `json:"spec"`
	}
	request.Spec = map[string]json.RawMessage{}
	err := json.Unmarshal(item.JSON, &request)
	if err != nil {
		return nil, err
	}
	meta := request.Metadata
	request.Metadata = api.Metadata{UID: meta.UID, Generation: meta.Generation}
	// An update that omits labels drops them, except a host's.
	if api.KindOf(item.Object) != hostKind {
		request.Metadata.Labels = meta.Labels
	}
	for name, value := range fields {
		if request.Spec[name], err = json.Marshal(value); err != nil {
			return nil, err
		}
	}
	return json.Marshal(request)
}
