package ironic

import (
	"context"
	"errors"
	"net/url"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/backend"
)

const (
	busyFields = "uuid,provision_state,target_power_state,reservation"
	// rowsPerCall is how many rows of a list cost Ironic as much as one more call.
	rowsPerCall = 35
	readsAtOnce = 8
)

func (n *node) busy() bool { return n.moving() || n.Reservation != "" || n.TargetPower != "" }

// Busy implements backend.Inventory. The word is the node's state.
func (d *Driver) Busy(ctx context.Context, last map[string]string) (map[string]string, error) {
	var (
		mu    sync.Mutex
		busy  = map[string]string{}
		reads errgroup.Group
	)
	note := func(nodes ...*node) {
		mu.Lock()
		defer mu.Unlock()
		for _, n := range nodes {
			if word, asked := last[n.UUID]; asked && n.busy() {
				// No action gets further on a locked node, whatever its state.
				if n.Reservation == "" {
					word = n.State
				}
				busy[n.UUID] = word
			}
		}
	}
	reads.SetLimit(readsAtOnce)
	lists, ids := planLook(last, int(d.fleet.Load()))
	for _, query := range lists {
		query.Set("fields", busyFields)
		reads.Go(func() error {
			nodes, err := listWhere[*node](ctx, d, versionNodes, "nodes", query)
			note(nodes...)
			return err
		})
	}
	for _, id := range ids {
		reads.Go(func() error {
			n, err := d.readFields(ctx, id, versionNodes, busyFields)
			if err == nil {
				note(n)
			} else if errors.Is(err, backend.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return busy, nil
}

// planLook finds the cheapest way to see the nodes: a list for each passing
// state that several were in and a read of each other one, or else one list of all.
func planLook(last map[string]string, fleet int) (lists []url.Values, ids []string) {
	byState := map[string][]string{}
	for id, state := range last {
		byState[state] = append(byState[state], id)
	}
	for state, group := range byState {
		if len(group) > 1 && (&node{State: state}).moving() {
			lists = append(lists, url.Values{"provision_state": {state}})
		} else {
			ids = append(ids, group...)
		}
	}
	if len(lists)+len(ids) > 1+fleet/rowsPerCall {
		return []url.Values{{}}, nil
	}
	return lists, ids
}
