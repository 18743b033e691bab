package fleet

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func cordonAndLabel(s *site.Site, name string) {
	h := site.Named(name, &api.Host{Spec: api.HostSpec{Cordoned: new(true)}})
	h.Metadata.Labels = map[string]string{"reserved-for": "finance"}
	s.Admin.Apply(h)
}

func assertCordonedAndLabelled(t *testing.T, h *api.Host) {
	t.Helper()
	assert.Equal(t, new(true), h.Spec.Cordoned)
	assert.Equal(t, "finance", h.Metadata.Labels["reserved-for"])
}

// enrol adds a node that the site's filter selects, and gives its id.
func enrol(t *testing.T, s *site.Site, fields, mac string) string {
	var filter struct {
		Nodes struct{ Extra json.RawMessage }
	}
	require.NoError(t, json.Unmarshal(s.Config.Backend.Settings, &filter))
	if filter.Nodes.Extra != nil {
		fields += `, "extra": ` + string(filter.Nodes.Extra)
	}
	var node struct{ UUID string }
	require.NoError(t, json.Unmarshal(s.Ironic(http.MethodPost, "nodes", `{"driver": "fake-hardware", "deploy_interface": "direct", "resource_class": "small", `+fields+`}`), &node))
	s.Ironic(http.MethodPost, "ports", fmt.Sprintf(`{"node_uuid": %q, "address": %q}`, node.UUID, mac))
	for _, verb := range []string{"manage", "provide"} {
		s.Ironic(http.MethodPut, "nodes/"+node.UUID+"/states/provision", `{"target": "`+verb+`"}`)
	}
	return node.UUID
}

func TestCordonAndLabelsOutliveAShortNodeList(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	cordonAndLabel(s, "host-1")
	s.Apply(site.Instance("web"))
	s.Rack.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.URL.Path != "/v1/nodes" {
			next.ServeHTTP(w, request)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"nodes": []}`)
	})
	site.Await(s.Admin, "host-1", unavailableFor("Missing"))
	assert.Contains(t, complaints(t, s.Dir), "host host-1: it has vanished")

	s.Rack.Intercept(nil)
	assertCordonedAndLabelled(t, hostIn(s.Admin, "host-1", api.PhaseAvailable))
	site.Await(s.User, "web", func(i *api.Instance) bool {
		return i.Status.Condition(api.ConditionReady).Message == "no host of type small is free for it: 1 cordoned"
	})
}

func TestAHostEnrolledAnewKeepsItsRecordAndOneThatIsGoneCanBeDropped(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	cordonAndLabel(s, "host-1")
	mac := site.Get[*api.Host](s.Admin, "host-1").Status.Interfaces[0].MAC
	require.NoError(t, s.Rack.EmptyIronic())
	site.Await(s.Admin, "host-2", unavailableFor("Missing"))

	id := enrol(t, s, `"name": "host-1"`, mac)
	h := hostIn(s.Admin, "host-1", api.PhaseAvailable)
	assert.Equal(t, id, h.Status.ExternalID)
	assertCordonedAndLabelled(t, h)

	operate(t, s.Dir, "host", "recover", "host-2")
	site.AwaitAll(s.Admin, func(all hosts) bool { return len(all) == 1 })
}

func TestAReplacedNetworkCardIsFollowed(t *testing.T) {
	const mac = "02:00:00:00:aa:01"
	s := start(t, dev.Options{Hosts: 1})
	s.Unchecked = true // the rack's own machine keeps its card
	old := s.Up(site.Instance("web")).Status.NetworkAttachments[0].MAC
	var listed struct {
		Ports []struct{ UUID, Address string }
	}
	require.NoError(t, json.Unmarshal(s.Ironic(http.MethodGet, "ports", ""), &listed))
	for _, port := range listed.Ports {
		if port.Address == old {
			s.Ironic(http.MethodPatch, "ports/"+port.UUID, `[{"op": "replace", "path": "/address", "value": "`+mac+`"}]`)
		}
	}
	site.Await(s.User, "web", func(i *api.Instance) bool { return i.Status.NetworkAttachments[0].MAC == mac })
}

func TestAnUndeployedNodeDoesNotGoOnAsAReadyInstance(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	s.Unchecked = true // the operator erases a host in use
	node := "nodes/" + s.Up(site.Instance("web")).Status.Host.ExternalID
	s.Ironic(http.MethodPatch, node, `[{"op": "add", "path": "/protected", "value": false}]`)
	s.Ironic(http.MethodPut, node+"/states/provision", `{"target": "deleted"}`)
	site.Await(s.User, "web", waitsFor("Altered"))
	assert.Regexp(t, `host host-1: .*undeployed.*demo/web`, complaints(t, s.Dir))

	// The operator's cleaning could not reach Ironic from the tenant's network.
	s.Down(site.Instance("web"))
	site.Await(s.Admin, "host-1", func(h *api.Host) bool {
		return h.Status.Owner == nil && (h.Status.Quarantine != nil || h.Status.LastWipe != nil)
	})
}

func TestANodeThatCannotBePoweredOffIsPassedOverAndExplained(t *testing.T) {
	s := start(t, dev.Options{Hosts: 2})
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/disable_power_off", "value": true}]`)
	why := site.Await(s.Admin, "host-1", unavailableFor("Unusable")).Status.Unavailable.Message
	assert.Contains(t, why, "powered off")
	assert.Equal(t, "host-2", s.Up(site.Instance("web")).Status.Host.Name)
	assert.Contains(t, operate(t, s.Dir, "capacity"), why)
	assert.Contains(t, complaints(t, s.Dir), why)
}
