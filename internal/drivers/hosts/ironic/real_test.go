//go:build real

package ironic_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestRealIronicPassesTheSuite(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, func(t *testing.T) backendtest.Bed { return newRealBed(t) })
}

func TestRealIronicKeepsTheDriversOwnRules(t *testing.T) {
	t.Parallel()
	runIronicRules(t, func(t *testing.T) backendtest.Bed { return newRealBed(t) })
}

// Without an agent there is no erase, so a step of the fake BIOS stands in for it.
func TestRealIronicKeepsThemWithAManualCleaning(t *testing.T) {
	t.Parallel()
	runIronicRules(t, func(t *testing.T) backendtest.Bed {
		bed := newRealBed(t)
		bed.settings.CleanSteps = []ironic.CleanStep{{Interface: "bios", Step: "factory_reset"}}
		return bed
	})
}

func TestRealIronicJudgesAnImageWhileTheOldSystemRuns(t *testing.T) {
	t.Parallel()
	images := httptest.NewServer(http.FileServerFS(fstest.MapFS{"good.qcow2": {Data: []byte{0, 1}}}))
	t.Cleanup(images.Close)
	c := claim(t, newRealBed(t), backendtest.WithBMC, backendtest.NewOwner()).deployed()
	require.NoError(t, c.power(api.PowerOn))
	c.host.(realHost).deployWith("direct")
	c.set("/properties/root_device", object{"serial": "A"})

	f := c.failure(c.check(deploymentOf(2, images.URL+"/typo.qcow2")))
	require.Contains(t, f.Detail, "404")
	require.True(t, f.Untouched && f.Blame == backend.BlameImage, "%+v", f)
	require.NoError(t, c.check(deploymentOf(2, images.URL+"/good.qcow2")))
	require.Subset(t, c.read(), object{"power_state": "power on", "disable_power_off": false})
	c.counts(1, 0)
}

func TestRealIronicFreesAHostUnerasedWhoseImageWasNotThere(t *testing.T) {
	t.Parallel()
	c := claim(t, newRealBed(t), backendtest.WithBMC, backendtest.NewOwner())
	c.host.(realHost).deployWith("direct")
	f := c.failure(c.deploy(backendtest.NewDeployment(1)))
	require.True(t, f.Untouched && f.Blame == backend.BlameImage, "%+v", f)
	c.release()
	require.Subset(t, c.Record(), object{"provision_state": "available", "instance_uuid": nil, "extra": object{}})
	c.counts(0, 0)
}

// claimWithSilentAgent gives a host whose deploy has failed because its agent never calls back.
func claimWithSilentAgent(t *testing.T) *claimed {
	bed := newRealBed(t)
	bed.settings.CallbackTimeout = api.Duration(time.Millisecond)
	c := claim(t, bed, backendtest.WithBMC, backendtest.NewOwner())
	c.host.Break(backendtest.StallDeploy)
	require.True(t, c.failure(c.deploy(backendtest.NewDeployment(1))).Stray)
	return c
}

func TestRealIronicGivesUpOnASilentAgentWithTheHostOff(t *testing.T) {
	t.Parallel()
	c := claimWithSilentAgent(t)
	require.Equal(t, api.PowerOff, c.get().Power)
	require.True(t, c.failure(c.wipe(1)).Stray)
	require.NoError(t, c.power(api.PowerOff))
}

func TestRealIronicPowersOffAHostWhoseAbandonedWipeHasASilentAgent(t *testing.T) {
	t.Parallel()
	c := claimWithSilentAgent(t)
	c.abandonWipe()
	require.Equal(t, api.PowerOn, c.get().Power)
	require.NoError(t, c.power(api.PowerOff))
	require.Equal(t, "clean failed", c.Record()["provision_state"])
}

func TestRealIronicTellsTheCauseAfterItHasClearedLastError(t *testing.T) {
	t.Parallel()
	c := claim(t, newRealBed(t), backendtest.WithBMC, backendtest.NewOwner())
	c.host.Break(backendtest.FailDeploy)
	backendtest.Poll(t, "for the deploy to start", func() bool {
		_, err := c.driver.Deploy(t.Context(), c.id, c.owner, backendtest.NewDeployment(1))
		require.NoError(t, err)
		return c.read()["provision_state"] != "available"
	})
	c.await("deploy failed")
	backendtest.Poll(t, "for a power sync", func() bool { return c.read()["last_error"] == nil })
	var failure *backend.Failure
	require.ErrorAs(t, c.deploy(backendtest.NewDeployment(1)), &failure)
	require.Contains(t, failure.Detail, "injected failure")
	require.Contains(t, failure.Cause, "management controller")
}

func TestRealIronicsOwnMaintenanceIsEndedAndAnOperatorsIsNot(t *testing.T) {
	t.Parallel()
	c := claim(t, newRealBed(t), backendtest.WithBMC, backendtest.NewOwner())
	failACleanStep := func() {
		c.move("manage", "manageable")
		// The stand-in BMC has no secure boot.
		c.do(http.MethodPut, "nodes/"+c.id+"/states/provision", object{
			"target": "clean", "clean_steps": []object{{"interface": "management", "step": "reset_secure_boot_keys_to_default"}},
		})
		c.await("clean failed")
		require.Subset(t, c.read(), object{"maintenance": true, "fault": "clean failure"})
	}
	failACleanStep()
	require.NoError(t, c.power(api.PowerOff))
	require.NoError(t, c.wipe(1))
	c.counts(0, 1)

	failACleanStep()
	c.SetMaintenance(true)
	require.ErrorIs(t, c.wipe(2), backend.ErrMaintenance)
	c.counts(0, 1)
}

// rig is the script that starts real Ironics.
const rig = "../../../../test/rig/ironic"

func TestRealIronicTakesHTTPBasic(t *testing.T) {
	t.Parallel()
	port := testport.Free(t)
	script := func(verb string) string {
		command := exec.Command(rig, verb)
		command.Env = append(os.Environ(), "RIG_IRONIC_AUTH=metalbus:pa:ss word", fmt.Sprint("RIG_IRONIC_PORT=", port))
		command.Stderr = t.Output()
		output, err := command.Output()
		require.NoError(t, err)
		return strings.TrimSpace(string(output))
	}
	t.Cleanup(func() { script("down") })
	address := script("up")

	list := func(password string) error {
		_, err := newDriver(t, ironic.Settings{URL: address, Username: "metalbus", PasswordFile: writeFile(t, password), Nodes: everyNode}).List(t.Context())
		return err
	}
	require.NoError(t, list("pa:ss word\r\n"))
	err := list("wrong-one")
	require.ErrorContains(t, err, "check the credentials")
	require.NotContains(t, err.Error(), "wrong-one")
	_, err = newDriver(t, ironic.Settings{URL: address, Nodes: everyNode}).List(t.Context())
	require.ErrorContains(t, err, "401")
}

// realBed is the Ironic of test/rig, whose BMC listens on the next port.
type realBed struct {
	operator
	bmc string
}

func newRealBed(t *testing.T) realBed {
	address, err := url.Parse(os.Getenv("METALBUS_TEST_IRONIC"))
	require.NoError(t, err)
	port, err := strconv.Atoi(address.Port())
	require.NoError(t, err, "METALBUS_TEST_IRONIC must be the URL that `test/rig/ironic up` prints")
	// The fake deploy interface erases nothing.
	settings := ironic.Settings{Accept: ironic.Accept{UnprovenWipe: true}}
	return realBed{operator{t, address.String(), settings}, fmt.Sprintf("http://%s:%d", address.Hostname(), port+1)}
}

type realHost struct {
	node
	bmc string
}

func (b realBed) Enrol(t *testing.T, kind backendtest.Kind) backendtest.Host {
	id := uuid.New()
	h := realHost{node{b.operator, id.String()}, b.bmc}
	name := "Suite_" + h.id
	// With cleaning off, only the driver's own setting makes a wipe happen.
	body := object{"uuid": h.id, "name": name, "driver": "fake-hardware", "resource_class": "small", "automated_clean": false}
	if kind == backendtest.WithBMC {
		body["management_interface"], body["power_interface"] = "redfish", "redfish"
		body["driver_info"] = object{"redfish_address": b.bmc, "redfish_system_id": "/redfish/v1/Systems/" + h.id, "redfish_verify_ca": false}
	}
	b.do(http.MethodPost, "nodes", body)
	t.Cleanup(h.delete)
	for i := range 2 {
		b.do(http.MethodPost, "ports", object{
			"node_uuid": h.id, "name": fmt.Sprintf("%s-eth%d", name, i), "pxe_enabled": i == 0,
			"address":               fmt.Sprintf("02:%02X:%02X:%02X:%02X:%02X", id[0], id[1], id[2], id[3], i),
			"local_link_connection": object{"switch_id": "02:00:00:00:00:01", "switch_info": "tor-1", "port_id": fmt.Sprint("swp", i)},
		})
	}
	h.move("manage", "manageable")
	h.move("provide", "available")
	return h
}

// delete relies on Ironic deleting a node in maintenance from any state.
func (h realHost) delete() {
	if h.read()["protected"] == true {
		h.set("/protected", false)
	}
	h.SetMaintenance(true)
	h.do(http.MethodDelete, "nodes/"+h.id, nil)
}

func (h realHost) steer(knobs object) {
	status, answer := exchange(h.t, http.MethodPost, h.bmc+"/rig/"+h.id, knobs)
	require.Equal(h.t, http.StatusOK, status, "%s", answer)
}

func (h realHost) SetHealth(value string) { h.steer(object{"health": value}) }

// Break uses the interface custom-agent, which switches the power and then
// waits for an agent that never comes.
func (h realHost) Break(fault backendtest.Fault) {
	switch fault {
	case backendtest.LoseBMC:
		h.steer(object{"fail": "all"})
	case backendtest.FailPower:
		h.steer(object{"fail": "power"})
	case backendtest.FailDeploy, backendtest.FailWipe:
		h.steer(object{"fail": "power"})
		h.deployWith("custom-agent")
	case backendtest.StallDeploy:
		h.deployWith("custom-agent")
	}
}

func (h realHost) Mend() {
	h.steer(object{"fail": nil})
	if state := h.read()["provision_state"]; state == "deleting" || state == "cleaning" || state == "clean wait" {
		h.await("clean wait")
		h.move("abort", "clean failed")
	}
	h.deployWith("fake")
}

func (h realHost) deployWith(name string) {
	h.SetMaintenance(true)
	h.set("/deploy_interface", name)
	h.SetMaintenance(false)
}

func (h realHost) Counts() (deploys, wipes int) {
	for _, entry := range h.do(http.MethodGet, "nodes/"+h.id+"/history", nil)["history"].([]any) {
		event := entry.(object)["event"].(string)
		if strings.HasPrefix(event, "Starting deployment") {
			deploys++
		}
		if strings.Contains(event, " Cleaning completed") {
			wipes++
		}
	}
	return deploys, wipes
}
