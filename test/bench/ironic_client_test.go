//go:build bench

package bench

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/test/site"
)

const (
	// ironicConnections is the driver's default.
	ironicConnections = 32
	ironicPause       = 50 * time.Millisecond
	ironicFields      = "?fields=uuid,provision_state,power_state,target_power_state,reservation"
)

type ironicObject = map[string]any

type ironicNode struct {
	UUID        string `json:"uuid"`
	State       string `json:"provision_state"`
	Power       string `json:"power_state"`
	TargetPower string `json:"target_power_state"`
	Reservation string `json:"reservation"`
}

// ironicClient is the baseline. It makes the five changes that Metalbus makes to
// a node, reads the node before each of the four steps that they belong to, and
// does nothing else. One poll, 50 ms after the last, serves all nodes that wait:
// polling harder would slow Ironic, and so flatter Metalbus.
type ironicClient struct {
	b        *testing.B
	meter    *ironicMeter
	api      *gophercloud.ServiceClient
	nodes    []string
	deployed int

	mu      sync.Mutex
	waiting map[string]chan ironicNode
}

func newIronicClient(b *testing.B, meter *ironicMeter, rack *sim.Rack) *ironicClient {
	transport := &http.Transport{MaxConnsPerHost: ironicConnections, MaxIdleConnsPerHost: ironicConnections}
	c := &ironicClient{b: b, meter: meter, api: &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: transport}}, Type: "baremetal", Microversion: "1.69",
	}}
	for _, host := range rack.Hosts() {
		c.nodes = append(c.nodes, rack.NodeID(host))
	}
	return c
}

func (c *ironicClient) deploy(n int) time.Duration {
	c.deployed = n
	return c.onEach(func(id string) []ironicStep {
		uid, read := uuid.NewString(), c.call(http.MethodGet, id+ironicFields, nil)
		return []ironicStep{
			read,
			c.patch(id, ironicObject{"/instance_uuid": uid, "/extra/owner": uid, "/automated_clean": true}),
			read,
			c.patch(id, ironicObject{"/instance_info/image_source": site.Image.URL, "/instance_info/image_checksum": site.Image.Checksum}),
			c.call(http.MethodPut, id+"/states/provision", ironicObject{
				"target": "active", "configdrive": ironicObject{"meta_data": ironicObject{"uuid": uid, "name": "web", "hostname": "web"}},
				"deploy_steps": []ironicObject{{"interface": "deploy", "step": "boot_instance", "args": ironicObject{}, "priority": 0}},
			}),
			c.await(id, "active", "power off"),
			read,
			c.patch(id, ironicObject{"/protected": true}),
			read,
			c.call(http.MethodPut, id+"/states/power", ironicObject{"target": "power on"}),
			c.await(id, "active", "power on"),
		}
	})
}

func (c *ironicClient) undeploy() {
	c.onEach(func(id string) []ironicStep {
		return []ironicStep{
			c.call(http.MethodPut, id+"/states/power", ironicObject{"target": "power off"}),
			c.await(id, "active", "power off"),
			c.call(http.MethodPatch, id, []ironicObject{{"op": "add", "path": "/protected", "value": false}, {"op": "remove", "path": "/extra/owner"}}),
			c.call(http.MethodPut, id+"/states/provision", ironicObject{"target": "deleted"}),
			c.await(id, "available", "power off"),
		}
	})
	c.deployed = 0
}

type ironicStep func(context.Context) error

// onEach times the steps for all deployed nodes at once.
func (c *ironicClient) onEach(steps func(id string) []ironicStep) time.Duration {
	ctx, cancel := context.WithTimeout(c.b.Context(), site.Patience)
	defer cancel()
	c.waiting = map[string]chan ironicNode{}
	var poller sync.WaitGroup
	poller.Go(func() { c.poll(ctx) })
	var group errgroup.Group
	start := time.Now()
	for _, id := range c.nodes[:c.deployed] {
		group.Go(func() error {
			for i, step := range steps(id) {
				if err := step(ctx); err != nil {
					return fmt.Errorf("node %s, step %d: %w", id, i, err)
				}
			}
			return nil
		})
	}
	err := group.Wait()
	took := time.Since(start)
	cancel()
	poller.Wait()
	require.NoError(c.b, err)
	return took
}

func (c *ironicClient) send(ctx context.Context, method, path string, body, answer any) error {
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		//nolint:bodyclose // gophercloud closes it
		_, err = c.api.Request(ctx, method, c.meter.url+"/v1/nodes"+path, &gophercloud.RequestOpts{JSONBody: body, JSONResponse: answer})
		// Ironic resets some connections of a burst, and the meter then answers 502.
		if err != nil && !gophercloud.ResponseCodeIs(err, http.StatusConflict) && !gophercloud.ResponseCodeIs(err, http.StatusBadGateway) {
			err = backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(ironicPause)))
	return err
}

func (c *ironicClient) call(method, path string, body any) ironicStep {
	return func(ctx context.Context) error { return c.send(ctx, method, "/"+path, body, nil) }
}

func (c *ironicClient) patch(id string, values ironicObject) ironicStep {
	var edits []ironicObject
	for path, value := range values {
		edits = append(edits, ironicObject{"op": "add", "path": path, "value": value})
	}
	return c.call(http.MethodPatch, id, edits)
}

// await waits until the node is at rest in that state and with that power.
func (c *ironicClient) await(id, state, power string) ironicStep {
	return func(ctx context.Context) error {
		for {
			seen := make(chan ironicNode, 1)
			c.mu.Lock()
			c.waiting[id] = seen
			c.mu.Unlock()
			select {
			case n := <-seen:
				if n == (ironicNode{UUID: id, State: state, Power: power}) {
					return nil
				}
			case <-ctx.Done():
				return fmt.Errorf("wait for %s and %s: %w", state, power, ctx.Err())
			}
		}
	}
}

// poll reads the node if only one waits, and else lists them. A failed read is repeated.
func (c *ironicClient) poll(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(ironicPause) {
		c.mu.Lock()
		waiting := c.waiting
		c.waiting = map[string]chan ironicNode{}
		c.mu.Unlock()
		var list struct{ Nodes []ironicNode }
		if len(waiting) > 1 {
			_ = c.send(ctx, http.MethodGet, ironicFields, nil, &list)
		}
		found := map[string]ironicNode{}
		for _, n := range list.Nodes {
			found[n.UUID] = n
		}
		for id, seen := range waiting {
			n := found[id]
			if len(waiting) == 1 {
				_ = c.send(ctx, http.MethodGet, "/"+id+ironicFields, nil, &n)
			}
			seen <- n
		}
	}
}
