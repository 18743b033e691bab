package ironic_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
)

const images = "http://127.0.0.1:1/"

// onMachine is a claimed node whose simulated machine a test can look into.
type onMachine struct {
	*claimed
	rack *sim.Rack
}

func claimMachine(t *testing.T, settings ironic.Settings) onMachine {
	bed := newSimBed(t, sim.Options{Step: time.Millisecond, Hosts: 1})
	bed.settings = settings
	return onMachine{claim(t, bed, backendtest.Plain, backendtest.NewOwner()), bed.rack}
}

func (c onMachine) running() onMachine {
	require.NoError(c, c.deployed().power(api.PowerOn))
	return c
}

func (c onMachine) machine() hardware.Machine { return c.rack.Machines()[0] }

func (c onMachine) remains() []string { return new(c.machine()).Remains() }

func (c onMachine) fail(fault hardware.Fault) { require.NoError(c, c.rack.Fail("host-1", fault)) }

// intercept lets answer take the requests whose path and body hold text.
func (c onMachine) intercept(text string, answer func(http.ResponseWriter, *http.Request, http.Handler)) {
	c.rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if strings.Contains(r.URL.Path+string(body), text) {
			answer(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func refuseWith(status int, text string) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fault(w, status, text) }
}

func TestACheckOfAnImageLeavesTheOldSystemRunning(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	before := c.rack.Journal()
	f := c.failure(c.check(deploymentOf(2, images+"broken.qcow2")))
	require.True(t, f.Untouched && f.Blame == backend.BlameImage, "%+v", f)
	require.NoError(t, c.check(backendtest.NewDeployment(2)))
	require.Equal(t, before, c.rack.Journal())
	host := c.get()
	require.Equal(t, int64(1), host.Serial)
	require.Empty(t, host.Altered+host.Unusable)
	require.NoError(t, c.deploy(backendtest.NewDeployment(2)))
}

func TestACheckThatWasLeftOpenDoesNotKeepTheHostOn(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	c.intercept("rebuild", refuseWith(http.StatusServiceUnavailable, "down"))
	require.ErrorContains(t, c.check(backendtest.NewDeployment(2)), "down")
	require.NoError(t, c.power(api.PowerOff))
	require.Subset(t, c.Record(), object{"disable_power_off": false, "protected": true})
}

func TestTheOldSystemBootsAfterAReinstallThatFailedUntouched(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	require.True(t, c.failure(c.deploy(deploymentOf(2, images+"broken.qcow2"))).Untouched)
	require.NoError(t, c.power(api.PowerOn))
	require.Equal(t, hardware.System, c.machine().Running)
	require.Empty(t, c.get().Altered)
	require.Error(t, c.driver.Release(t.Context(), c.id, c.owner))
}

func TestOnlyAHostThatWasNeverBootedIsReleasedWithoutAnErase(t *testing.T) {
	broken := deploymentOf(2, images+"broken.qcow2")
	c := claimMachine(t, ironic.Settings{})
	require.True(t, c.failure(c.deploy(broken)).Untouched)
	require.True(t, c.get().Idle)
	c.release()
	require.Empty(t, c.rack.Journal())
	require.False(t, c.get().Used)
	require.Subset(t, c.Record(), object{"provision_state": "available", "automated_clean": nil, "instance_info": object{}})

	for _, use := range []func(onMachine){
		func(c onMachine) { require.NoError(t, c.power(api.PowerOn)) },
		func(c onMachine) {
			require.False(t, c.failure(c.deploy(deploymentOf(1, images+"corrupt.qcow2"))).Untouched)
		},
	} {
		c := claimMachine(t, ironic.Settings{})
		use(c)
		_ = c.failure(c.deploy(broken))
		require.ErrorContains(t, c.driver.Release(t.Context(), c.id, c.owner), "wipe it")
	}
}

func TestRawImagesAndChecksumFilesBehindRedirectsDeployAsGiven(t *testing.T) {
	for file, deploys := range map[string]int{"a.raw": 1, "raw.img": 2, "redirect.qcow2": 2} {
		c := claimMachine(t, ironic.Settings{})
		want := deploymentOf(1, images+file)
		want.Image.Checksum = images + "SHA256SUMS"
		require.NoError(t, c.deploy(want), file)
		c.counts(deploys, 0)
		require.NoError(t, c.deploy(backendtest.NewDeployment(2)))
		require.NotContains(t, c.Record()["instance_info"], "image_download_source")
	}
}

func TestAnOCIImageIsRefusedWhereIronicMightRunIt(t *testing.T) {
	c := claimMachine(t, ironic.Settings{})
	c.set("/deploy_interface", "autodetect")
	require.Contains(t, c.failure(c.deploy(deploymentOf(1, "oci://127.0.0.1:1/a:1"))).Detail, "set it to direct")
	c.counts(0, 0)
	c.set("/deploy_interface", "direct")
	require.NoError(t, c.deploy(deploymentOf(1, "oci://127.0.0.1:1/a:1")))
}

func TestAReinstallHitsTheSameOfTwoEqualDisksOrIsRefused(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	first := c.machine().Disk.Drive
	require.NoError(t, c.deploy(backendtest.NewDeployment(2)))
	require.Equal(t, first, c.machine().Disk.Drive)

	// The last release left no hint.
	c.do(http.MethodPatch, "nodes/"+c.id, []object{{"op": "remove", "path": "/instance_info/root_device"}})
	require.Contains(t, c.failure(c.check(backendtest.NewDeployment(3))).Cause, "root device hint")
	require.True(t, c.failure(c.deploy(backendtest.NewDeployment(3))).Untouched)
	c.set("/properties/root_device", object{"serial": first})
	require.NoError(t, c.deploy(backendtest.NewDeployment(3)))
}

func TestIronicDoesNotStartAnImageThatItHasJustWritten(t *testing.T) {
	c := claimMachine(t, ironic.Settings{})
	c.deployed()
	require.NoError(t, c.rack.SyncIronic())
	require.Zero(t, c.machine().Boots)
}

func TestAHostWhoseAgentNeverCallsBackEndsOff(t *testing.T) {
	for name, work := range map[string]func(onMachine) error{
		"Deploy": func(c onMachine) error { return c.deploy(backendtest.NewDeployment(2)) },
		"Wipe":   func(c onMachine) error { return c.wipe(1) },
	} {
		t.Run(name, func(t *testing.T) {
			c := claimMachine(t, ironic.Settings{CallbackTimeout: api.Duration(time.Nanosecond)}).running()
			c.fail(hardware.FailPXE)
			require.True(t, c.failure(work(c)).Stray)
			require.Equal(t, 2, c.machine().Boots, "the tenant's system started in place of the agent")
			require.Empty(t, c.machine().Running)
			require.NoError(t, c.power(api.PowerOff))

			c.fail(hardware.FailNone)
			require.NoError(t, c.wipe(2))
			require.Empty(t, c.remains())
		})
	}
}

// abandonWipe asks for a wipe until it waits for the agent, as before a forced deletion.
func (c *claimed) abandonWipe() {
	backendtest.Poll(c.T, "for the cleaning", func() bool {
		_, err := c.driver.Wipe(c.Context(), c.id, c.owner, 1)
		require.NoError(c, err)
		return c.Record()["provision_state"] == "clean wait"
	})
}

func TestAPowerOffEndsAnAbandonedWipeOnlyIfItsAgentIsSilent(t *testing.T) {
	abandoned := func(fault hardware.Fault) onMachine {
		c := claimMachine(t, ironic.Settings{}).running()
		c.fail(fault)
		if fault == hardware.FailNone {
			c.rack.Hold("host-1", ironicapi.MidWipe)
		}
		c.abandonWipe()
		c.driver = newDriver(t, ironic.Settings{URL: c.rack.URL, Nodes: everyNode, CallbackTimeout: api.Duration(time.Nanosecond)})
		return c
	}
	c := abandoned(hardware.FailPXE)
	require.NoError(t, c.power(api.PowerOff))
	require.Empty(t, c.machine().Running)
	c.fail(hardware.FailNone)
	require.NoError(t, c.wipe(2))
	require.Empty(t, c.remains())

	c = abandoned(hardware.FailNone)
	for range 3 {
		off, err := c.driver.SetPower(t.Context(), c.id, c.owner, api.PowerOff)
		require.NoError(t, err)
		require.False(t, off)
	}
	require.Equal(t, "clean wait", c.Record()["provision_state"], "an erase that runs is not broken off")
}

func TestASilentAgentLeavesAHostUntouchedOnlyIfItNeverCalledBack(t *testing.T) {
	c := claimMachine(t, ironic.Settings{CallbackTimeout: api.Duration(time.Nanosecond)})
	c.fail(hardware.FailPXE)
	require.True(t, c.failure(c.deploy(backendtest.NewDeployment(1))).Untouched)
	c.release()
	require.Subset(t, c.Record(), object{"provision_state": "available", "automated_clean": nil, "instance_uuid": nil})

	c = claimMachine(t, ironic.Settings{})
	reached, release := c.rack.Hold("host-1", ironicapi.MidDeploy)
	defer release()
	_, err := c.driver.Deploy(t.Context(), c.id, c.owner, backendtest.NewDeployment(1))
	require.NoError(t, err)
	<-reached
	require.NoError(t, c.power(api.PowerOff))
	f := c.failure(c.deploy(backendtest.NewDeployment(1)))
	require.True(t, f.Stray && !f.Untouched, "%+v", f)
	require.ErrorContains(t, c.driver.Release(t.Context(), c.id, c.owner), "wipe it")
}

func TestAShutdownCutsNoPowerAndACutGetsThroughAfterIt(t *testing.T) {
	c := claimMachine(t, ironic.Settings{}).running()
	shutdown := func() (bool, error) { return c.driver.Shutdown(t.Context(), c.id, c.owner) }
	graceful := func() bool { journal := c.rack.Journal(); return journal[len(journal)-1].Graceful }
	require.NoError(t, backendtest.Finish(t, shutdown))
	require.True(t, graceful())

	require.NoError(t, c.power(api.PowerOn))
	c.fail(hardware.FailPower)
	err := backendtest.Finish(t, shutdown)
	require.ErrorIs(t, err, backend.ErrPower)
	require.ErrorContains(t, err, "the BMC refused")

	c.fail(hardware.FailShutdown)
	for range 2 {
		done, err := shutdown()
		require.NoError(t, err)
		require.False(t, done)
		backendtest.Poll(t, "for Ironic to give up", func() bool { return c.read()["target_power_state"] == nil })
	}
	require.NoError(t, c.power(api.PowerOff))
	require.False(t, graceful())
}
