package cli

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const updateAttempts = 10

// update reads a resource, and has change make of it what it is to be. It sends the
// difference as a patch, on condition that the spec is still the one that was read.
// After a conflict it reads and decides again.
func update(ctx context.Context, t target, change func(client.Resource) (jsonObject, error)) (accepted, error) {
	var (
		tried    int64
		conflict error
	)
	for range updateAttempts {
		item, err := t.client.Get(ctx, t.kind, t.name)
		if err != nil {
			return accepted{}, err
		}
		meta := item.Object.Head().Metadata
		switch {
		case meta.Tenant != t.client.Tenant():
			return accepted{}, refusal(t.kind, t.name, events.CodeForbidden, "it is the operator's, and a tenant can only read it")
		case t.uid != "" && t.uid != meta.UID:
			return accepted{}, refusal(t.kind, t.name, events.CodeConflict, "it was deleted and made again meanwhile")
		case tried == meta.Generation:
			return accepted{}, conflict // nobody came between, so it would come again
		}
		t.uid, tried = meta.UID, meta.Generation
		changed, err := change(item)
		if err != nil {
			return accepted{}, err
		}
		outcome, err := t.client.Patch(ctx, t.kind, t.name, patchBetween(decodeObject(item.JSON), changed))
		if conflict = err; !client.HasCode(err, events.CodeConflict) {
			return accepted{target: t, outcome: outcome}, err
		}
	}
	return accepted{}, conflict
}

// edit sets the fields of the spec that change gives, and keeps the others,
// known to this release or not.
func edit[T api.Object](ctx context.Context, t target, change func(T) (map[string]any, error)) (accepted, error) {
	return update(ctx, t, func(item client.Resource) (jsonObject, error) {
		fields, err := change(item.Object.(T))
		if why, refused := errors.AsType[events.FieldError](err); refused {
			err = refusal(t.kind, t.name, why.Code, "%s", why.Message)
		}
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(fields)
		changed := decodeObject(item.JSON)
		maps.Copy(child(changed, "spec"), decodeObject(encoded))
		return changed, err
	})
}
