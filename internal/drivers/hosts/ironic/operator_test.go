package ironic_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
)

type object = map[string]any

// operator uses an Ironic's API directly, without the driver.
type operator struct {
	t   *testing.T
	url string
	// settings are what each driver starts from.
	settings ironic.Settings
}

func (o operator) URL() string { return o.url }

func (o operator) Driver(t *testing.T, url string, selected ...backendtest.Host) backend.Driver {
	settings := o.settings
	settings.URL = url
	for _, host := range selected {
		settings.Nodes.Names = append(settings.Nodes.Names, host.ID())
	}
	return newDriver(t, settings)
}

func newDriver(t *testing.T, settings ironic.Settings) *ironic.Driver {
	t.Helper()
	d, err := ironic.New(settings, zap.NewNop())
	require.NoError(t, err)
	return d
}

func exchange(t *testing.T, method, url string, body any) (int, []byte) {
	t.Helper()
	var payload bytes.Buffer
	if body != nil {
		require.NoError(t, json.NewEncoder(&payload).Encode(body))
	}
	// Clean-ups call this too, after the test's context has ended.
	request, err := http.NewRequest(method, url, &payload)
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-OpenStack-Ironic-API-Version", "1.109")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, answer
}

// do repeats a request while the node is locked.
func (o operator) do(method, path string, body any) (reply object) {
	o.t.Helper()
	backendtest.Poll(o.t, "for the lock on "+path, func() bool {
		status, answer := exchange(o.t, method, o.url+"/v1/"+path, body)
		if status == http.StatusConflict && strings.Contains(string(answer), "locked") {
			return false
		}
		require.Less(o.t, status, 300, "%s %s: %s", method, path, answer)
		if len(answer) > 0 {
			require.NoError(o.t, json.Unmarshal(answer, &reply))
		}
		return true
	})
	return reply
}

// node has the hooks that need only Ironic's API.
type node struct {
	operator
	id string
}

func (n node) ID() string { return n.id }

func (n node) read() object { return n.do(http.MethodGet, "nodes/"+n.id, nil) }

func (n node) set(path string, value any) {
	n.t.Helper()
	n.do(http.MethodPatch, "nodes/"+n.id, []object{{"op": "add", "path": path, "value": value}})
}

func (n node) move(verb, state string) {
	n.t.Helper()
	n.do(http.MethodPut, "nodes/"+n.id+"/states/provision", object{"target": verb})
	n.await(state)
}

func (n node) await(state string) {
	n.t.Helper()
	backendtest.Poll(n.t, "for the state "+state, func() bool { return n.read()["provision_state"] == state })
}

func (n node) SetMaintenance(on bool) {
	if on {
		n.do(http.MethodPut, "nodes/"+n.id+"/maintenance", object{"reason": "cleaning the fans"})
	} else {
		n.do(http.MethodDelete, "nodes/"+n.id+"/maintenance", nil)
	}
}

func (n node) RivalClaim() {
	n.do(http.MethodPatch, "nodes/"+n.id, []object{{"op": "remove", "path": "/instance_uuid"}})
	n.set("/instance_uuid", uuid.NewString())
}

func (n node) Record() object {
	whole, record := n.read(), object{}
	for _, field := range []string{"provision_state", "instance_uuid", "instance_info", "driver_info", "disable_power_off", "extra", "protected", "automated_clean", "maintenance", "lessee"} {
		record[field] = whole[field]
	}
	return record
}
