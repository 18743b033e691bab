package sim_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
)

const childDir = "SIM_TEST_CHILD_DIR"

// prepare is replaced where tests need namespaces.
var prepare = func() error { return nil }

func TestMain(m *testing.M) {
	if dir := os.Getenv(childDir); dir != "" {
		runChild(dir)
		return
	}
	if err := prepare(); err != nil {
		panic(err)
	}
	m.Run()
}

// runChild runs a rack whose host-1 never ends a deploy, until its input ends.
func runChild(dir string) {
	rack, err := sim.Start(context.Background(), sim.Options{Dir: dir, Hosts: 2, Instant: true})
	if err != nil {
		panic(err)
	}
	rack.Hold("host-1", ironicapi.MidDeploy)
	fmt.Println(rack.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestAnsweredCallsSurviveSIGKILLAndTransitionsResume(t *testing.T) {
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childDir+"="+dir), os.Stderr
	_, err := child.StdinPipe()
	require.NoError(t, err)
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	url, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	c := ironic{t: t, url: strings.TrimSpace(url), version: "1.109"}

	_, err = sim.Start(t.Context(), sim.Options{Dir: dir})
	require.ErrorContains(t, err, "another process")
	ports := c.must("GET", "/v1/ports?fields=address,name", nil)["ports"].([]any)
	_, err = control.Fail.Do(t.Context(), control.NewClient(c.url), control.Fault{Host: "host-2", Fault: hardware.FailDeploy})
	require.NoError(t, err)
	c.claim("host-1", instanceA, image)
	c.patch("host-1", add("/extra/serial", int64(1<<62+1)))
	c.must("PUT", provision, object{"target": "active", "configdrive": object{"user_data": "x"}, "deploy_steps": withoutBoot})
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())

	rack, c := start(t, sim.Options{Dir: dir})
	assert.Equal(t, []string{"host-1", "host-2"}, rack.Hosts())
	c.has("host-1", object{"provision_state": "active", "instance_uuid": instanceA})
	assert.Equal(t, control.Host{Power: "Off", Deploys: 1, ConfigDrive: []byte(`{"user_data":"x"}`)}, show(t, rack, "host-1"))
	assert.Equal(t, []hardware.Kind{"deploy", "power-on", "power-off"}, kinds(rack))
	assert.Equal(t, "4611686018427387905", fmt.Sprint(rack.Journal()[2].Extra["serial"]))
	assert.Equal(t, ports[5].(object)["address"], rack.Machines()[1].Ports[2].MAC)
	c.move("host-2", "active")
	c.has("host-2", object{"provision_state": "deploy failed"})
}

func TestEmptiedIronicStaysEmptyWhileMachinesRun(t *testing.T) {
	dir := t.TempDir()
	rack, c := start(t, sim.Options{Dir: dir, Hosts: 2})
	c.move("host-1", "active")
	_, release := rack.Hold("host-2", ironicapi.MidDeploy)
	c.move("host-2", "active")
	_, err := control.EmptyIronic.Do(t.Context(), control.NewClient(rack.URL), control.None{})
	require.NoError(t, err)
	release()
	require.NoError(t, rack.Close())

	rack, c = start(t, sim.Options{Dir: dir, Hosts: 3})
	nodes := c.must("GET", "/v1/nodes", nil)["nodes"].([]any)
	require.Len(t, nodes, 1)
	assert.Subset(t, nodes[0], object{"name": "host-3"})
	assert.Len(t, c.must("GET", "/v1/ports", nil)["ports"], 3)
	assert.Equal(t, control.Host{Power: "On", Deploys: 1, Boots: 1}, show(t, rack, "host-1"))
	assert.Zero(t, show(t, rack, "host-2").Boots)
}

func TestDriverSeesEveryHostOfTheRackAndNoOtherNode(t *testing.T) {
	rack, c := start(t, sim.Options{Hosts: 1001})
	fakeNode(c, "small")
	driver, err := drivers.Backend(rack.Backend, zap.NewNop())
	require.NoError(t, err)
	health, err := driver.Health(t.Context())
	require.NoError(t, err)
	assert.Len(t, health, 1001)
	assert.Equal(t, 2, rack.Requests()[sim.Request{Method: "GET", Path: "/v1/nodes", Version: "1.109"}])

	ports, err := driver.Interfaces(t.Context())
	require.NoError(t, err)
	last := ports[rack.NodeID("host-1001")]
	require.Len(t, last, 3)
	assert.Equal(t, api.Interface{
		Name: "eth0", MAC: rack.Machines()[1000].Ports[0].MAC, Provisioning: true,
		SwitchID: "02:6d:62:00:00:00", SwitchName: "rack", SwitchPort: "h1001p0",
	}, last[0])
	assert.False(t, last[1].Provisioning)
}

func TestListsFilterAndSort(t *testing.T) {
	rack, c := start(t, sim.Options{Hosts: 3})
	c.claim("host-2", instanceA, image)
	c.must("PUT", "/v1/nodes/host-3/maintenance", nil)
	for query, want := range map[string][]any{
		"instance_uuid=" + strings.ToUpper(instanceA):   {"host-2"},
		"associated=false&maintenance=False":            {"host-1"},
		"provision_state=active":                        nil,
		"sort_key=name&sort_dir=desc&limit=2":           {"host-3", "host-2"},
		"sort_dir=desc&marker=" + rack.NodeID("host-2"): {"host-1"},
	} {
		var names []any
		for _, node := range c.must("GET", "/v1/nodes?"+query, nil)["nodes"].([]any) {
			names = append(names, node.(object)["name"])
		}
		assert.Equal(t, want, names, query)
	}
}

func TestOlderIronicRefusesNewerVersions(t *testing.T) {
	_, c := start(t, sim.Options{MaxVersion: 108})
	refused := c.do("GET", "/v1/nodes", nil)
	assert.Equal(t, 406, refused.status)
	assert.Equal(t, "1.108", refused.header.Get("X-OpenStack-Ironic-API-Maximum-Version"))
	assert.Subset(t, c.must("GET", "/", nil)["default_version"], object{"version": "1.108"})
	assert.NotContains(t, c.at("latest").node("host-1"), "health")
}

func TestBasicAuthGuardsAllButTheVersions(t *testing.T) {
	_, c := start(t, sim.Options{User: "admin", Password: "secret"})
	assert.Equal(t, 200, c.do("GET", "/v1/", nil).status)
	assert.Subset(t, c.do("GET", "/v1/nodes", nil).body["error"], object{"code": 401.0})
	for login, status := range map[string]int{"admin:secret@": 200, "admin:guess@": 401} {
		user := c
		user.url = strings.Replace(c.url, "//", "//"+login, 1)
		assert.Equal(t, status, user.do("GET", "/v1/nodes", nil).status)
	}
}

func TestInterceptorDecidesWhetherACallHappens(t *testing.T) {
	rack, c := start(t, sim.Options{})
	rack.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	assert.Equal(t, 502, c.do("PUT", provision, object{"target": "active"}).status)
	assert.Zero(t, show(t, rack, "host-1").Deploys)

	rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })
	c.move("host-1", "active")
	assert.Equal(t, 1, show(t, rack, "host-1").Deploys)
	assert.Equal(t, map[sim.Request]int{{Method: "PUT", Path: "/v1/nodes/{node}/states/provision", Version: "1.109"}: 2}, rack.Requests())
}

func TestTransitionsTakeTimeUnlessInstant(t *testing.T) {
	rack, c := start(t, sim.Options{Step: time.Hour})
	c.move("host-1", "active")
	c.has("host-1", object{"provision_state": "deploying", "target_provision_state": "active", "reservation": "simulator"})
	assert.Equal(t, control.Host{Power: "Off"}, show(t, rack, "host-1"))
}

func TestStartSaysWhatIsWrong(t *testing.T) {
	_, notIronic := start(t, sim.Options{MaxVersion: 87})
	for want, o := range map[string]sim.Options{
		"1 to 100000 hosts": {Hosts: -1},
		"needs a folder":    {Packets: true},
		"needs API 1.88":    {IronicURL: notIronic.url},
	} {
		_, err := sim.Start(t.Context(), o)
		assert.ErrorContains(t, err, want)
	}
}

func TestEnrolmentIsRepeatableAndLeavesUsedNodesAlone(t *testing.T) {
	_, c := start(t, sim.Options{Hosts: 1})
	o := sim.Options{Dir: t.TempDir(), Hosts: 2, IronicURL: c.url + "/v1/"}
	rack, own := start(t, o)
	assert.Empty(t, own.must("GET", "/v1/nodes", nil)["nodes"])
	assert.Regexp(t, `^host-1-[0-9a-f]{8}$`, c.node(rack.NodeID("host-1"))["name"])
	c.has("host-2", object{"uuid": rack.NodeID("host-2"), "provision_state": "available"})
	c.claim("host-2", instanceA, image)
	c.move("host-2", "manage")
	require.NoError(t, rack.Close())

	start(t, o)
	assert.Len(t, c.must("GET", "/v1/ports", nil)["ports"], 9)
	c.has("host-2", object{"provision_state": "manageable"})
}

func TestEnrolmentEndsTheMaintenanceThatAStoppedRackCaused(t *testing.T) {
	outer, c := start(t, sim.Options{Hosts: 1})
	require.NoError(t, outer.EmptyIronic())
	o := sim.Options{Dir: t.TempDir(), Hosts: 1, IronicURL: c.url}
	rack, _ := start(t, o)
	require.NoError(t, rack.Close())
	// The simulated Ironic asks its own host-1, so that one plays the stopped BMC.
	require.NoError(t, outer.SetHealth(hardware.HealthLost, "host-1"))
	c.has("host-1", object{"fault": "power failure"})
	outer.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete {
			assert.NoError(t, outer.SetHealth("OK", "host-1"))
		}
		next.ServeHTTP(w, r)
	})
	start(t, o)
	c.has("host-1", object{"maintenance": false})
}
