package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
)

const provision = "/v1/nodes/host-1/states/provision"

func TestDeployBootsUnlessToldNotTo(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.claim("host-1", instanceA, image)
	c.patch("host-1", add("/driver_info/deploy_forces_oob_reboot", true))
	c.must("PUT", provision, object{"target": "active", "configdrive": object{"user_data": "a\r\n<b>"}, "deploy_steps": withoutBoot})
	c.has("host-1", object{
		"provision_state": "active", "target_provision_state": nil, "power_state": "power off",
		"instance_info": object{"image_source": image, "configdrive": "******"},
	})
	shown := show(t, rack, "host-1")
	assert.JSONEq(t, `{"user_data": "a\r\n<b>"}`, string(shown.ConfigDrive))
	assert.Equal(t, control.Host{Power: "Off", ConfigDrive: shown.ConfigDrive, Deploys: 1}, shown)

	c.move("host-1", "rebuild")
	assert.Equal(t, control.Host{Power: "On", ConfigDrive: shown.ConfigDrive, Deploys: 2, Boots: 1}, show(t, rack, "host-1"))
}

func TestUndeployWipesOnlyWithAutomatedClean(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.move("host-1", "active")
	c.move("host-1", "deleted")
	assert.Zero(t, show(t, rack, "host-1").Wipes)

	c.claim("host-1", instanceA, image)
	c.must("PUT", provision, object{"target": "active", "configdrive": object{"user_data": "x"}})
	c.move("host-1", "deleted")
	c.has("host-1", object{"provision_state": "available", "instance_uuid": nil, "instance_info": object{}})
	assert.Equal(t, control.Host{Power: "Off", Deploys: 2, Wipes: 1, Boots: 2}, show(t, rack, "host-1"))
}

func TestManageAndProvideWipesAndKeepsTheClaim(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.claim("host-1", instanceA, image)
	c.power("host-1", "power on")
	c.power("host-1", "power on")
	c.move("host-1", "manage")
	c.move("host-1", "provide")
	c.has("host-1", object{"provision_state": "available", "instance_uuid": instanceA, "power_state": "power off"})
	assert.Equal(t, control.Host{Power: "Off", Wipes: 1, Boots: 1}, show(t, rack, "host-1"))
}

func TestJournalNamesTheOwnerOfEachAction(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.claim("host-1", instanceA, image)
	c.must("PUT", provision, object{"target": "active", "deploy_steps": withoutBoot})
	c.power("host-1", "power on")
	c.move("host-1", "deleted")
	require.Equal(t, []hardware.Kind{
		"deploy", "power-on", "power-off", "power-on", "boot", "power-off", "power-on", "wipe", "power-off",
	}, kinds(rack))
	boot, wipe := rack.Journal()[4], rack.Journal()[7]
	assert.Equal(t, instanceA, boot.Instance)
	assert.Empty(t, wipe.Instance)
	assert.Equal(t, instanceA, wipe.Extra["stamp"])
	assert.Equal(t, instanceA, wipe.DiskOf)
}

func TestFailedDeployKeepsTheClaimAndLosesItsErrorAtTheNextSync(t *testing.T) {
	for url, want := range map[string]struct {
		text string
		host control.Host
	}{
		"http://127.0.0.1:1/huge.qcow2":   {"Cannot grow device files", control.Host{Power: "On", Deploys: 1}},
		"http://127.0.0.1:1/broken.qcow2": {"Failed to prepare to deploy: Validation of image href", control.Host{Power: "Off"}},
	} {
		rack, c := start(t, sim.Options{})
		c.claim("host-1", instanceA, url)
		c.move("host-1", "active")
		c.has("host-1", object{"provision_state": "deploy failed", "target_provision_state": "active", "instance_uuid": instanceA})
		assert.Contains(t, c.node("host-1")["last_error"], want.text)
		assert.Equal(t, want.host, show(t, rack, "host-1"))

		require.NoError(t, rack.SyncIronic())
		c.has("host-1", object{"provision_state": "deploy failed", "last_error": nil})
		c.move("host-1", "deleted")
		assert.Equal(t, 1, show(t, rack, "host-1").Wipes)
	}
}

func TestOnlyAFullEraseRemovesATenantsMarks(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.claim("host-1", instanceA, image)
	c.move("host-1", "active")
	c.move("host-1", "deleted")
	assert.Equal(t, [2][]string{{instanceA}, {instanceA}}, rack.Machines()[0].Marks)

	c.move("host-1", "manage")
	c.must("PUT", provision, object{"target": "clean", "clean_steps": []object{{"interface": "deploy", "step": "erase_devices"}}})
	assert.Zero(t, rack.Machines()[0].Marks)
}

func TestAFailedNetworkBootStartsWhatIsOnTheDisk(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.claim("host-1", instanceA, image)
	c.move("host-1", "active")
	require.NoError(t, rack.Fail("host-1", hardware.FailPXE))
	c.move("host-1", "deleted")
	c.has("host-1", object{"provision_state": "clean wait"})
	assert.Equal(t, hardware.System, rack.Machines()[0].Running)
}

func TestIronicStartsAHostWhoseAgentPoweredOffUnrecorded(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.claim("host-1", instanceA, image)
	c.must("PUT", provision, object{"target": "active", "deploy_steps": withoutBoot})
	assert.Equal(t, control.Host{Power: "Off", Deploys: 1}, show(t, rack, "host-1"))
	require.NoError(t, rack.SyncIronic())
	assert.Equal(t, control.Host{Power: "On", Deploys: 1, Boots: 1}, show(t, rack, "host-1"))
}

func TestFailedWipeSetsMaintenanceAndKeepsTheDisk(t *testing.T) {
	rack, c := start(t, sim.Options{})
	require.NoError(t, rack.Fail("host-1", hardware.FailWipe))
	c.claim("host-1", instanceA, image)
	c.move("host-1", "active")
	c.move("host-1", "deleted")
	c.has("host-1", object{
		"provision_state": "clean failed", "target_provision_state": "available", "instance_uuid": nil,
		"maintenance": true, "fault": "clean failure", "maintenance_reason": c.node("host-1")["last_error"],
	})
	assert.Equal(t, instanceA, rack.Machines()[0].Disk.Instance)
	assert.Zero(t, show(t, rack, "host-1").Wipes)

	require.NoError(t, rack.Fail("host-1", hardware.FailNone))
	c.move("host-1", "manage")
	c.move("host-1", "provide")
	c.has("host-1", object{"provision_state": "available", "maintenance": true})
	assert.Zero(t, rack.Machines()[0].Disk)
}

func TestPowerFaultFailsPowerCallsAndTheUndeploy(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.claim("host-1", instanceA, image)
	c.move("host-1", "active")
	require.NoError(t, rack.Fail("host-1", hardware.FailPower))
	c.power("host-1", "power off")
	c.has("host-1", object{"power_state": "power on", "target_power_state": nil})
	assert.Contains(t, c.node("host-1")["last_error"], "Failed to change power state")

	c.move("host-1", "deleted")
	c.has("host-1", object{"provision_state": "error", "instance_uuid": nil})
	assert.Equal(t, 400, c.do("PUT", provision, object{"target": "manage"}).status)
	require.NoError(t, rack.Fail("host-1", hardware.FailNone))
	c.move("host-1", "deleted")
	c.has("host-1", object{"provision_state": "available"})
}

func TestHeldDeployRefusesPatchesAndCanBeBrokenOff(t *testing.T) {
	rack, c := start(t, sim.Options{Step: time.Millisecond})
	deploying, releaseDeploy := rack.Hold("host-1", ironicapi.MidDeploy)
	wiping, releaseWipe := rack.Hold("host-1", ironicapi.MidWipe)
	c.claim("host-1", instanceA, image)
	c.move("host-1", "active")
	<-deploying
	c.has("host-1", object{"provision_state": "wait call-back", "reservation": nil, "power_state": "power on"})
	assert.Contains(t, c.do("PATCH", "/v1/nodes/host-1", []object{add("/extra/a", 1)}).fault(), "state transition is in progress")
	assert.Equal(t, 406, c.do("PUT", provision, object{"target": "abort"}).status)

	c.move("host-1", "deleted")
	<-wiping
	releaseDeploy()
	c.has("host-1", object{"provision_state": "clean wait", "instance_uuid": nil})
	assert.Equal(t, 400, c.do("PUT", "/v1/nodes/host-1/states/power", object{"target": "power off"}).status)
	releaseWipe()
	c.await("host-1", "provision_state", "available")
	assert.Equal(t, control.Host{Power: "Off", Deploys: 1, Wipes: 1}, show(t, rack, "host-1"))
}

func TestPowerOffInMidDeployFailsIt(t *testing.T) {
	rack, c := start(t, sim.Options{})
	_, release := rack.Hold("host-1", ironicapi.MidDeploy)
	c.move("host-1", "active")
	c.power("host-1", "power off")
	c.has("host-1", object{"provision_state": "wait call-back", "power_state": "power off"})
	release()
	c.has("host-1", object{"provision_state": "deploy failed"})
}

func TestLockedNodeRefusesEveryChange(t *testing.T) {
	rack, c := start(t, sim.Options{})
	_, release := rack.Hold("host-1", ironicapi.MidPower)
	c.power("host-1", "rebooting")
	c.has("host-1", object{"target_power_state": "power on", "power_state": "power off"})
	for _, a := range []answer{
		c.do("PATCH", "/v1/nodes/host-1", []object{add("/extra/a", 1)}),
		c.do("PUT", provision, object{"target": "active"}),
		c.do("PUT", provision, object{"target": "deleted"}),
		c.do("PUT", "/v1/nodes/host-1/states/power", object{"target": "power on"}),
		c.do("PUT", "/v1/nodes/host-1/maintenance", nil),
		c.do("DELETE", "/v1/nodes/host-1", nil),
	} {
		assert.Equal(t, 409, a.status)
		assert.Contains(t, a.fault(), "is locked by host")
	}
	release()
	c.has("host-1", object{"target_power_state": nil, "power_state": "power on", "reservation": nil})
}

func TestHealthIsFrozenInMaintenance(t *testing.T) {
	rack, c := start(t, sim.Options{})
	require.NoError(t, rack.SetHealth("critical", "host-1", "host-2"))
	c.has("host-2", object{"health": "Critical", "maintenance": false})
	c.must("PUT", "/v1/nodes/host-1/maintenance", object{"reason": "fan"})
	require.NoError(t, rack.SetHealth(hardware.HealthNone, "host-1"))
	c.has("host-1", object{"health": "Critical", "maintenance_reason": "fan"})
	c.must("DELETE", "/v1/nodes/host-1/maintenance", nil)
	c.has("host-1", object{"health": nil, "maintenance_reason": nil})

	require.ErrorContains(t, rack.SetHealth("Warning", "host-2", "host-9"), "host-1 to host-8")
	c.has("host-2", object{"health": "Critical"})
}

func TestDeadBMCLeavesStaleHealthAndNoPower(t *testing.T) {
	rack, c := start(t, sim.Options{})
	c.power("host-1", "power on")
	require.NoError(t, rack.SetHealth(hardware.HealthLost, "host-1"))
	c.power("host-1", "power off")
	c.has("host-1", object{"health": "OK", "maintenance": true, "fault": "power failure", "power_state": nil})
	assert.EqualValues(t, "On", show(t, rack, "host-1").Power)

	require.NoError(t, rack.SetHealth("Warning", "host-1"))
	c.has("host-1", object{"health": "Warning", "maintenance": false, "fault": nil, "power_state": "power on"})
}

func TestRedfishBootsTheHostAndIronicForcesItBack(t *testing.T) {
	const system = "/redfish/v1/Systems/host-1"
	rack, c := start(t, sim.Options{})
	reset := func(kind string) int {
		return c.do("POST", system+"/Actions/ComputerSystem.Reset", object{"ResetType": kind}).status
	}
	assert.Equal(t, []int{204, 204, 204, 400}, []int{reset("On"), reset("On"), reset("ForceRestart"), reset("Nmi")})
	assert.Equal(t, control.Host{Power: "On", Boots: 2}, show(t, rack, "host-1"))
	c.must("PATCH", system, object{"Boot": object{"BootSourceOverrideTarget": "Pxe"}})
	assert.Equal(t, 400, c.do("PATCH", system, object{"Boot": object{"BootSourceOverrideTarget": "Tape"}}).status)
	assert.Subset(t, c.must("GET", system, nil)["Boot"], object{"BootSourceOverrideTarget": "Pxe"})

	require.NoError(t, rack.SyncIronic())
	assert.Equal(t, "Off", c.must("GET", system, nil)["PowerState"])
	require.NoError(t, rack.Fail("host-1", hardware.FailPower))
	assert.Equal(t, 500, reset("On"))
	require.NoError(t, rack.SetHealth(hardware.HealthLost, "host-1"))
	assert.Equal(t, 400, c.do("GET", system, nil).status)
	assert.Equal(t, 404, c.do("GET", system+"0", nil).status)
}
