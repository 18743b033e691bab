package cli

import (
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const relistInterval = time.Second

// changes yields resources as they change after a list, which gave listed and the
// filter's cursor. It may repeat what the list had. An error ends it.
func changes(ctx context.Context, c *client.Client, filter client.Filter, listed []client.Resource) iter.Seq2[client.Resource, error] {
	// A tenant may list what the operator shares, but not follow its events.
	if kinds.Of(filter.Kind).Shared && c.Tenant() != api.Fleet {
		return relist(ctx, c, filter.Kind, listed)
	}
	return func(yield func(client.Resource, error) bool) {
		for event, err := range c.Watch(ctx, filter) {
			item := client.Resource{JSON: event.Data}
			if err == nil {
				item.Object, err = event.Object()
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}
}

// relist yields all of a kind at each interval, and what has left the list as deleted.
func relist(ctx context.Context, c *client.Client, kind api.Kind, listed []client.Resource) iter.Seq2[client.Resource, error] {
	return func(yield func(client.Resource, error) bool) {
		for {
			select {
			case <-ctx.Done():
				yield(client.Resource{}, ctx.Err())
				return
			case <-time.After(relistInterval):
			}
			now, _, err := c.List(ctx, kind, client.ListOptions{})
			if err != nil {
				yield(client.Resource{}, err)
				return
			}
			for _, item := range slices.Concat(departed(listed, now), now) {
				if !yield(item, nil) {
					return
				}
			}
			listed = now
		}
	}
}

func departed(before, now []client.Resource) (gone []client.Resource) {
	byUID := map[string]api.Object{}
	for _, item := range before {
		byUID[item.Object.Head().Metadata.UID] = item.Object
	}
	for _, item := range now {
		delete(byUID, item.Object.Head().Metadata.UID)
	}
	for _, uid := range slices.Sorted(maps.Keys(byUID)) {
		o := byUID[uid]
		o.Head().Metadata.Revision++
		o.Common().Phase = api.PhaseDeleted
		data, _ := json.Marshal(o) // it came as JSON
		gone = append(gone, client.Resource{Object: o, JSON: data})
	}
	return gone
}
