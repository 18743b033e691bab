package sim_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

type object = map[string]any

const (
	instanceA = "aaaaaaaa-0000-4000-8000-000000000001"
	instanceB = "bbbbbbbb-0000-4000-8000-000000000002"
	image     = "http://127.0.0.1:1/debian.qcow2"
)

var withoutBoot = []object{{"interface": "deploy", "step": "boot_instance", "args": object{}, "priority": 0}}

// ironic is a bare client, so that tests see what is on the wire.
type ironic struct {
	t       *testing.T
	url     string
	version string
}

type answer struct {
	status int
	header http.Header
	body   object
}

// fault gives the text of a refusal.
func (a answer) fault() string {
	var inner struct{ Faultstring, Description string }
	text, _ := a.body["error_message"].(string)
	_ = json.Unmarshal([]byte(text), &inner)
	return inner.Faultstring + inner.Description
}

func start(t *testing.T, o sim.Options) (*sim.Rack, ironic) {
	t.Helper()
	o.Instant = o.Step == 0
	rack, err := sim.Start(context.WithoutCancel(t.Context()), o) // other cleanups still call it
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rack.Close()) })
	return rack, ironic{t: t, url: rack.URL, version: "1.109"}
}

func (c ironic) at(version string) ironic {
	c.version = version
	return c
}

func (c ironic) do(method, path string, body any) answer {
	c.t.Helper()
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, c.url+path, bytes.NewReader(data))
	require.NoError(c.t, err)
	request.Close = true // a restarted rack has the same address
	request.Header.Set("Content-Type", "application/json")
	if c.version != "" {
		request.Header.Set("X-OpenStack-Ironic-API-Version", c.version)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	a := answer{status: response.StatusCode, header: response.Header}
	if data, _ = io.ReadAll(response.Body); len(data) > 0 {
		require.NoError(c.t, json.Unmarshal(data, &a.body), string(data))
	}
	return a
}

func (c ironic) must(method, path string, body any) object {
	c.t.Helper()
	a := c.do(method, path, body)
	require.Less(c.t, a.status, 300, "%s %s: %v", method, path, a.body)
	return a.body
}

func (c ironic) node(name string) object {
	c.t.Helper()
	return c.must("GET", "/v1/nodes/"+name, nil)
}

func add(path string, value any) object { return object{"op": "add", "path": path, "value": value} }

func (c ironic) patch(name string, operations ...object) {
	c.t.Helper()
	c.must("PATCH", "/v1/nodes/"+name, operations)
}

func (c ironic) move(name, verb string) {
	c.t.Helper()
	c.must("PUT", "/v1/nodes/"+name+"/states/provision", object{"target": verb})
}

func (c ironic) power(name, target string) {
	c.t.Helper()
	c.must("PUT", "/v1/nodes/"+name+"/states/power", object{"target": target})
}

func (c ironic) claim(name, instance, url string) {
	c.t.Helper()
	c.patch(name, add("/instance_uuid", instance), add("/automated_clean", true), add("/instance_info/image_source", url), add("/extra/stamp", instance))
}

func (c ironic) await(name, field string, want any) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		assert.Equal(t, want, c.node(name)[field], field)
	}, 2*time.Minute, 20*time.Millisecond)
}

// has checks some of a node's fields.
func (c ironic) has(name string, want object) {
	c.t.Helper()
	node, got := c.node(name), object{}
	for key := range want {
		got[key] = node[key]
	}
	require.Equal(c.t, want, got)
}

func show(t *testing.T, rack *sim.Rack, host string) control.Host {
	t.Helper()
	shown, err := rack.Show(host)
	require.NoError(t, err)
	return shown
}

func kinds(rack *sim.Rack) (all []hardware.Kind) {
	for _, action := range rack.Journal() {
		all = append(all, action.Kind)
	}
	return all
}
