package ironic

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

const (
	busyFields = "uuid,provision_state,provision_updated_at,target_power_state,reservation"
	// rowsPerCall is how many rows of a list cost Ironic as much as one more call.
	rowsPerCall = 35
	readsAtOnce = 8
)

func (n *node) busy() bool { return n.moving() || n.Reservation != "" || n.TargetPower != "" }

// Busy implements backend.Inventory. It gives the node's provision state.
func (d *Driver) Busy(ctx context.Context, last map[string]string) (_ map[string]string, err error) {
	defer backend.Measure(ctx, "busy")(&err)
	var (
		mu    sync.Mutex
		busy  = map[string]string{}
		reads errgroup.Group
	)
	note := func(nodes ...*node) {
		mu.Lock()
		defer mu.Unlock()
		for _, n := range nodes {
			if word, asked := last[n.UUID]; asked && !d.overdue(n) && n.busy() {
				// No action gets further on a locked node, whatever its state.
				if n.Reservation == "" {
					word = n.State
				}
				busy[n.UUID] = word
			}
		}
	}
	reads.SetLimit(readsAtOnce)
	lists, ids := planReads(last, int(d.fleet.Load()))
	for _, query := range lists {
		reads.Go(func() error {
			nodes, err := d.listNodes(ctx, query, busyFields)
			note(nodes...)
			return err
		})
	}
	for _, id := range ids {
		reads.Go(func() error {
			n, err := d.readFields(ctx, id, busyFields)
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

// planReads finds the cheapest way to see the nodes: a list for each passing
// state that several were in and a read of each other one, or else one list of all.
func planReads(last map[string]string, fleet int) (lists []url.Values, ids []string) {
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

// silence times a wait for the agent, from its last heartbeat.
type silence struct {
	// stateSince is Ironic's time, which each heartbeat moves on.
	stateSince string
	noticed    time.Time
}

// overdue is true once the node has waited for its agent for longer than the
// settings allow. It counts on our clock, from when this process first saw the wait.
func (d *Driver) overdue(n *node) bool {
	if n.State != stateDeployWait && n.State != stateRescueWait && n.State != stateCleanWait && n.State != stateInspectWait {
		d.silences.Delete(n.UUID)
		return false
	}
	if last, ok := d.silences.Load(n.UUID); ok && last.(silence).stateSince == n.StateSince {
		return time.Since(last.(silence).noticed) > d.callbackTimeout
	}
	d.silences.Store(n.UUID, silence{n.StateSince, time.Now()})
	return false
}
