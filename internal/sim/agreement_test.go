package sim_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim"
)

func TestSimulatedIronicGivesTheAgreedAnswers(t *testing.T) {
	_, c := start(t, sim.Options{Hosts: 1})
	agreedAnswers(t, c)
}

// exchange is a call, and the status and a part of the text that it must get.
type exchange struct {
	version, method, path string
	body                  any
	status                int
	text                  string
}

// agreedAnswers holds for the simulated Ironic and for the real one.
func agreedAnswers(t *testing.T, c ironic) {
	class := "class-" + uuid.NewString()
	a, b := fakeNode(c, class), fakeNode(c, class)
	node, other := "/v1/nodes/"+a, "/v1/nodes/"+b
	target, instance := node+"/states/provision", uuid.NewString()
	patch := func(operations ...object) []object { return operations }
	remove := func(path string) object { return object{"op": "remove", "path": path} }
	check := func(exchanges ...exchange) {
		t.Helper()
		for _, e := range exchanges {
			got := c.at(e.version).unlocked(e.method, e.path, e.body)
			assert.Equal(t, e.status, got.status, "%+v: %v", e, got.body)
			assert.Contains(t, got.fault(), e.text, "%+v", e)
		}
	}
	const v = "1.109"

	check(
		exchange{"1.999", "GET", "/v1/nodes", nil, 406, "The supported version range is: [1.1, 1."},
		exchange{v, "GET", "/v1/nothing", nil, 404, ""},
		exchange{v, "GET", "/v1/nodes/" + instance, nil, 404, "Node " + instance + " could not be found"},
		exchange{"1.108", "GET", "/v1/nodes?fields=uuid,health", nil, 406, "Request not acceptable."},
		exchange{"1.7", "GET", "/v1/nodes?fields=uuid", nil, 406, ""},
		exchange{"1.20", "GET", "/v1/nodes?resource_class=x", nil, 406, ""},
		exchange{v, "GET", "/v1/nodes?health=OK", nil, 400, "Unexpected arguments: health"},
		exchange{v, "GET", "/v1/nodes?fields=uuid&detail=true", nil, 400, ""},
		exchange{v, "GET", "/v1/nodes/detail?fields=uuid", nil, 400, ""},
		exchange{v, "GET", "/v1/nodes?fields=updated_at", nil, 400, ""},
		exchange{v, "GET", "/v1/nodes?fields=colour", nil, 500, ""},
		exchange{v, "GET", node + "?fields=colour", nil, 400, ""},
		exchange{v, "GET", node + "?fields=updated_at", nil, 400, ""},
		exchange{v, "GET", "/v1/nodes?limit=0", nil, 400, ""},
		exchange{v, "GET", "/v1/nodes?marker=" + instance, nil, 404, ""},
		exchange{v, "GET", node + "/history?sort_dir=desc&limit=20&detail=true", nil, 200, ""},
		exchange{"1.77", "GET", node + "/history", nil, 404, ""},
		exchange{v, "GET", node + "/inventory", nil, 404, "inventory record"},
		exchange{"1.94", "GET", node + "?fields=disable_power_off", nil, 406, ""},
		exchange{v, "GET", "/v1/nodes/n-" + a + "/ports", nil, 404, ""},
		exchange{v, "GET", "/v1/ports?node=n-" + a + "&detail=true", nil, 200, ""},
		exchange{"1.87", "GET", "/v1/ports?fields=uuid,name", nil, 406, ""},
		exchange{"1.22", "GET", "/v1/portgroups", nil, 404, ""},
		exchange{v, "POST", "/v1/nodes", object{"driver": "fake-hardware", "name": "n-" + a}, 409, "already exists"},
		exchange{v, "POST", "/v1/nodes", object{"driver": "fake-hardware", "name": "a b"}, 400, ""},
		exchange{v, "POST", "/v1/nodes", object{"name": "driverless"}, 400, ""},
	)
	assert.NotContains(t, c.at("1.108").node(a), "health")
	assert.NotContains(t, c.at("").node(a), "name")
	c.has(a, object{"health": nil, "automated_clean": nil, "protected": false, "extra": object{}})

	page := c.must("GET", "/v1/nodes?fields=uuid&limit=2&resource_class="+class, nil)
	assert.Len(t, page["nodes"], 2)
	assert.Contains(t, page["next"], "marker="+b)
	assert.Contains(t, page["next"], "fields=uuid")
	assert.NotContains(t, page["next"], class)
	assert.Equal(t, object{"nodes": []any{}}, c.must("GET", "/v1/nodes?resource_class="+class+"&marker="+b, nil))

	id := uuid.New()
	mac := net.HardwareAddr(append([]byte{0xaa}, id[:5]...))
	port := func(address string, link object) object {
		return object{"node_uuid": a, "address": address, "local_link_connection": link}
	}
	group := c.must("POST", "/v1/portgroups", object{"node_uuid": a})["uuid"].(string)
	made := c.must("POST", "/v1/ports", port(fmt.Sprintf("AA%s", mac.String()[2:]), object{"switch_id": "AA:00:00:00:00:01", "port_id": "p"}))
	assert.Equal(t, mac.String(), made["address"])
	assert.Equal(t, object{"switch_id": "aa:00:00:00:00:01", "port_id": "p"}, made["local_link_connection"])
	portPath := "/v1/ports/" + made["uuid"].(string)
	check(
		exchange{v, "POST", "/v1/ports", port(mac.String(), object{}), 409, "MAC address"},
		exchange{v, "POST", "/v1/ports", port("aa-00-00-00-00-01", object{}), 400, ""},
		exchange{v, "POST", "/v1/ports", port("aa:00:00:00:00:02", object{"switch_id": "tor-1", "port_id": "p"}), 400, ""},
		exchange{v, "PATCH", portPath, patch(add("/portgroup_uuid", group)), 200, ""},
		exchange{v, "DELETE", "/v1/portgroups/" + group, nil, 400, "contains ports"},

		exchange{v, "PATCH", node, patch(add("/health", "OK")), 400, ""},
		exchange{v, "PATCH", node, patch(add("/instance_uuid", "web-1")), 400, ""},
		exchange{v, "PATCH", node, patch(object{"op": "test", "path": "/instance_uuid", "value": instance}), 400, ""},
		exchange{v, "PATCH", node, patch(remove("/extra/missing")), 400, ""},
		exchange{v, "PATCH", node, patch(object{"op": "replace", "path": "/extra/missing", "value": 1}), 400, ""},
		exchange{v, "PATCH", node, patch(add("/extra/missing/key", 1)), 400, ""},
		exchange{"1.46", "PATCH", node, patch(add("/automated_clean", true)), 406, ""},
		exchange{v, "PATCH", node, patch(add("/automated_clean", nil)), 200, ""},
		exchange{v, "PATCH", node, patch(remove("/instance_uuid")), 200, ""},
		exchange{v, "PATCH", node, patch(add("/instance_uuid", instance)), 200, ""},
		exchange{v, "PATCH", node, patch(add("/instance_uuid", instance), add("/extra/kept", "yes")), 200, ""},
		exchange{v, "PATCH", node, patch(add("/instance_uuid", uuid.NewString()), add("/extra/lost", 1)), 409, "is associated with instance"},
		exchange{v, "PATCH", other, patch(add("/instance_uuid", instance)), 409, "is already associated with a node"},
		exchange{v, "PATCH", node, patch(add("/protected", true)), 409, "can only be made protected"},
		exchange{v, "DELETE", node, nil, 409, "is associated with instance"},
		exchange{v, "PUT", target, object{"target": "active"}, 400, `while it is in state "enroll"`},
		exchange{"1.3", "PUT", target, object{"target": "manage"}, 406, ""},
		exchange{v, "PUT", target, object{"target": "manage"}, 202, ""},
	)
	c.await(a, "provision_state", "manageable")
	check(
		exchange{v, "PUT", target, object{"target": "clean"}, 400, `"clean_steps" is required`},
		exchange{v, "PUT", node + "/maintenance", nil, 202, ""},
		exchange{v, "PUT", target, object{"target": "clean", "clean_steps": []object{{"interface": "bios", "step": "factory_reset"}}}, 400, "in maintenance mode"},
		exchange{v, "DELETE", node + "/maintenance", nil, 202, ""},
		exchange{v, "PATCH", node, patch(add("/disable_power_off", true)), 200, ""},
		exchange{v, "PUT", node + "/states/power", object{"target": "soft power off"}, 409, "Failed to set node power state"},
		exchange{v, "PATCH", node, patch(add("/disable_power_off", false)), 200, ""},
		exchange{v, "PUT", target, object{"target": "provide"}, 202, ""},
	)
	c.await(a, "provision_state", "available")
	check(
		exchange{v, "PATCH", portPath, patch(add("/pxe_enabled", false)), 409, "connectivity attributes"},
		exchange{v, "PUT", target, object{"target": "deleted"}, 400, "while it is in state"},
		exchange{v, "PUT", node + "/states/power", object{"target": "off"}, 400, ""},
		exchange{v, "PUT", target, object{"target": "active", "configdrive": object{"keys": object{}}}, 400, "Invalid configdrive format"},
		exchange{v, "PUT", target, object{"target": "active", "configdrive": object{"network_data": "text"}}, 400, "Invalid configdrive format"},
		exchange{"1.55", "PUT", target, object{"target": "active", "configdrive": object{"user_data": "x"}}, 400, "1.56"},
		exchange{"1.68", "PUT", target, object{"target": "active", "deploy_steps": withoutBoot}, 406, "1.69"},
		exchange{v, "PUT", target, object{"target": "active", "deploy_steps": []object{{"interface": "deploy", "step": "boot_instance"}}}, 400, ""},
		exchange{v, "PUT", node + "/maintenance", object{"reason": "fan"}, 202, ""},
		exchange{v, "PUT", target, object{"target": "active"}, 400, "in maintenance mode"},
		exchange{v, "DELETE", node + "/maintenance", nil, 202, ""},
		exchange{v, "PATCH", node, patch(add("/instance_info/image_source", "debian")), 200, ""},
		exchange{v, "PUT", target, object{"target": "active"}, 500, "Scheme-less image href is not a UUID"},
		exchange{v, "PATCH", node, patch(add("/instance_info/image_source", image)), 200, ""},
		exchange{v, "PUT", target, object{"target": "active", "configdrive": object{"user_data": "x"}, "deploy_steps": withoutBoot}, 202, ""},
	)
	c.await(a, "provision_state", "active")
	assert.Subset(t, c.node(a)["instance_info"], object{"configdrive": "******"})
	check(
		exchange{v, "PUT", target, object{"target": "active"}, 400, "while it is in state"},
		exchange{v, "PATCH", node, patch(add("/resource_class", "other")), 409, "resource_class"},
		exchange{v, "PATCH", node, patch(add("/protected", true)), 200, ""},
		exchange{v, "PUT", target, object{"target": "rebuild"}, 403, "is protected"},
		exchange{v, "PUT", target, object{"target": "deleted"}, 403, "is protected"},
		exchange{v, "PATCH", node, patch(add("/protected", false)), 200, ""},
		exchange{v, "PUT", target, object{"target": "undeploy"}, 202, ""},
	)
	c.await(a, "provision_state", "available")
	c.has(a, object{"instance_uuid": nil, "instance_info": object{}, "extra": object{"kept": "yes"}, "target_provision_state": nil})
	check(exchange{v, "DELETE", node, nil, 204, ""}, exchange{v, "GET", portPath, nil, 404, ""})
}

// fakeNode makes a node with no BMC, which is named n-UUID.
func fakeNode(c ironic, class string) string {
	id := uuid.NewString()
	c.must("POST", "/v1/nodes", object{"uuid": id, "name": "n-" + id, "driver": "fake-hardware", "resource_class": class})
	c.t.Cleanup(func() { c.forget(id) })
	return id
}

func (c ironic) forget(id string) {
	c.unlocked("PUT", "/v1/nodes/"+id+"/maintenance", nil)
	require.Contains(c.t, []int{204, 404}, c.unlocked("DELETE", "/v1/nodes/"+id, nil).status)
}

// unlocked repeats a call that met the lock of a real Ironic's periodic task.
func (c ironic) unlocked(method, path string, body any) (a answer) {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		a = c.do(method, path, body)
		return a.status != 409 || !strings.Contains(a.fault(), "is locked by")
	}, 2*time.Minute, 100*time.Millisecond)
	return a
}
