package query

import (
	"encoding/json"
	"iter"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// read gives what the key's name means to its tenant: its own resource, or else
// the one that fleet shares with it.
func (a *Answerer) read(key resource.Key) (*eventlog.Entry, error) {
	own := a.Log.Peek(key)
	if own.Exists() {
		return own, nil
	}
	fleets := a.Log.Peek(resource.Key{Tenant: api.Fleet, Kind: key.Kind, Name: key.Name})
	if !fleets.Exists() {
		return own, nil
	}
	if kind := kinds.For(fleets.Object); !kind.SharedWith(fleets.Object, key.Tenant) && !kind.SharedThrough(a.Catalog, fleets.Object, key.Tenant) {
		return own, nil
	}
	// Decoding makes a copy, and drops any field of a later release, which Redact could not judge.
	shown := &eventlog.Entry{Key: fleets.Key, Seq: fleets.Seq, Object: api.KindOf(fleets.Object).New()}
	err := json.Unmarshal(fleets.JSON, shown.Object)
	if err == nil {
		shown.Object.Head().Metadata.Annotations = nil
		kinds.For(shown.Object).Redact(shown.Object)
		shown.JSON, err = json.Marshal(shown.Object)
	}
	return shown, err
}

// namesAfter yields, in order and as keys of last's tenant, the later names that
// read may find: the tenant's own, and fleet's if the kind is shared.
func (a *Answerer) namesAfter(last resource.Key) iter.Seq[resource.Key] {
	homes := []string{last.Tenant}
	if kind, _ := api.LookupKind(last.Kind); kinds.Of(kind).Shared {
		homes = append(homes, api.Fleet)
	}
	return func(yield func(resource.Key) bool) {
		for at := last; ; {
			next := ""
			for _, home := range homes {
				for key := range a.Catalog.After(resource.Key{Tenant: home, Kind: at.Kind, Name: at.Name}) {
					if key.Tenant == home && (next == "" || key.Name < next) {
						next = key.Name
					}
					break
				}
			}
			if at.Name = next; next == "" || !yield(at) {
				return
			}
		}
	}
}
