package ironic

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func parse[T any](t *testing.T, text string) *T {
	var value T
	require.NoError(t, jsonv2.Unmarshal([]byte(text), &value, lenient))
	return &value
}

func TestAFilterSelectsNodesThatPassEveryTest(t *testing.T) {
	n := parse[node](t, `{"uuid": "0a0a0a0a-0000-4000-8000-000000000001", "name": "N_1", "resource_class": "small",
		"conductor_group": "east", "owner": "p1", "extra": {"pool": "a", "ours": true}}`)
	for filter, want := range map[string]bool{
		`{}`:                                                  false,
		`{"all": true}`:                                       true,
		`{"resourceClasses": ["big", "small"]}`:               true,
		`{"resourceClasses": ["big"]}`:                        false,
		`{"conductorGroups": ["East"]}`:                       true,
		`{"conductorGroups": [""]}`:                           false,
		`{"owner": "p1", "names": ["N_1"]}`:                   true,
		`{"owner": "p2", "names": ["N_1"]}`:                   false,
		`{"extra": {"pool":"a", "ours":"true"}}`:              true,
		`{"extra": {"absent": ""}}`:                           false,
		`{"names": ["0A0A0A0A-0000-4000-8000-000000000001"]}`: true,
	} {
		assert.Equal(t, want, newSelector(*parse[Filter](t, filter)).selects(n), filter)
	}
}

func TestFactsAreMadeFitForLabels(t *testing.T) {
	n := parse[node](t, `{"resource_class": "small", "properties": {"cpu_arch": "x86_64", "memory_mb": 1048576, "vendor": "Dell Inc.", "cpus": null},
		"extra": {"rack": "r12", "cpu_arch": "other", "row": {"a": 1}, "note": "private"}}`)
	require.Equal(t, map[string]string{"resource-class": "small", "cpu-arch": "x86_64", "memory-mb": "1048576", "rack": "r12", "vendor": "Dell-Inc"}, n.facts())
}

func TestInterfacesHaveShortNamesThatNeverCollide(t *testing.T) {
	ports := *parse[[]port](t, `[
		{"name": "n1-eth1", "address": "02:00:00:00:00:01", "portgroup_uuid": "g1"},
		{"name": "n1:eth0", "address": "02:00:00:00:00:02", "pxe_enabled": true,
		 "local_link_connection": {"switch_id": "02:aa:00:00:00:00", "switch_info": "tor", "port_id": "swp1"}},
		{"name": null, "address": "02:00:00:00:00:0A", "portgroup_uuid": "g2"},
		{"name": "n10-eth0", "address": "02:00:00:00:00:04"},
		{"name": "n1.ib0", "address": "02:00:00:00:00:05"},
		{"name": "ib0", "address": "02:00:00:00:00:06"}]`)
	require.Equal(t, []api.Interface{
		{Name: "enx02000000000a", MAC: "02:00:00:00:00:0a", Bond: "g2", BondMode: api.BondActiveBackup},
		{Name: "eth0", MAC: "02:00:00:00:00:02", Provisioning: true, SwitchID: "02:aa:00:00:00:00", SwitchName: "tor", SwitchPort: "swp1"},
		{Name: "eth1", MAC: "02:00:00:00:00:01", Bond: "bond0", BondMode: api.BondLACP},
		{Name: "ib0", MAC: "02:00:00:00:00:06"},
		{Name: "n1.ib0", MAC: "02:00:00:00:00:05"},
		{Name: "n10-eth0", MAC: "02:00:00:00:00:04"},
	}, interfaces("n1", ports, map[string]port{"g1": {Name: "n1-bond0", Mode: "802.3ad"}, "g2": {Mode: "balance-rr"}}))
}

func TestEachKindOfChecksumGoesWhereIronicReadsIt(t *testing.T) {
	md5, sha512 := strings.Repeat("a", 32), strings.Repeat("b", 128)
	for image, want := range map[api.Image]map[string]string{
		{URL: "oci://r/i:1"}:      {"image_source": "oci://r/i:1"},
		{URL: "u", Checksum: md5}: {"image_source": "u", "image_checksum": md5},
		{URL: "u", Checksum: "https://h/SUMS", ChecksumType: "sha256"}: {"image_source": "u", "image_checksum": "https://h/SUMS"},
		{URL: "u", Checksum: strings.ToUpper(sha512), Format: "raw"}: {
			"image_source": "u", "image_checksum": sha512, "image_os_hash_algo": "sha512", "image_os_hash_value": sha512, "image_disk_format": "raw",
		},
	} {
		assert.Equal(t, want, imageInfo(image))
	}
}

func TestDataThatIronicWouldAlterIsRefused(t *testing.T) {
	for _, d := range []backend.Deployment{{UserData: "\x1f\x8b"}, {NetworkData: []byte("[]")}, {NetworkData: []byte("null")}} {
		_, bad := configDrive(api.Owner{}, d)
		assert.NotNil(t, bad, "%+v", d)
	}
}

func TestOnlyARefusalThatTimeCannotMendIsHopeless(t *testing.T) {
	for _, c := range []struct {
		status int
		text   string
		want   error
	}{
		{409, "Node 1 is locked by host c, please retry after the current operation is completed.", backend.ErrBusy},
		{409, "Node 1 can not be updated while a state transition is in progress.", backend.ErrBusy},
		{409, "Node 1 is associated with instance 2.", backend.ErrNotOurs},
		{400, `The requested action "active" can not be performed on node "1" while it is in state "deploying".`, backend.ErrBusy},
		{400, "The provisioning operation can't be performed on node 1 because it's in maintenance mode.", backend.ErrMaintenance},
		{400, "No valid host was found. Reason: No conductor service registered which supports driver ipmi", nil},
		{400, "Failed to validate deploy or power info for node 1", errHopeless},
		{400, "", nil},
		{500, "Validation of image href x failed, reason: Scheme-less image href is not a UUID.", errHopeless},
		{500, "Lost connection to the database", nil},
		{503, "The concurrent action limit for provisioning has been reached.", nil},
		{404, "The resource could not be found.", nil},
	} {
		inner, _ := json.Marshal(map[string]string{"faultstring": c.text})
		body, _ := json.Marshal(map[string]string{"error_message": string(inner)})
		assert.Equal(t, c.want, errors.Unwrap(explain(gophercloud.ErrUnexpectedResponseCode{Actual: c.status, Body: body}, "1.1")), c.text)
	}
}

func TestAWipeIsConfirmedOnlyOnEvidenceOfCleaning(t *testing.T) {
	const (
		deploy = `"deploy": {"number": 1, "from": "available", "since": "t0"}`
		// wipe is as the last release wrote it, too.
		wipe       = `"wipe": {"number": 1, "from": "error", "since": "t1"}`
		byHand     = `"wipe": {"number": 1, "from": "manageable", "since": "t1", "steps": ["deploy.erase_devices"]}`
		erased     = `"wipe": {"number": 1, "erased": {"steps": ["deploy.erase_devices"]}}`
		failedStep = `"maintenance": true, "fault": "clean failure", "last_error": "e", "maintenance_reason": `
		parked     = `"extra": {"metalbus": {"uid": "u"}}, "maintenance": true, "maintenance_reason": "` + parkingReason + `",`
	)
	for _, c := range []struct {
		state, since, more, marks string
		manual, automated         wipeStep
	}{
		{"available", "t0", ``, ``, wipeManage, wipeManage},
		{"available", "t0", ``, deploy, wipeManage, wipeManage},
		{"available", "t2", `"instance_uuid": "u",`, deploy, wipeManage, wipeManage},
		{"available", "t2", `"instance_info": {"image_source": "x"},`, deploy, wipeManage, wipeManage},
		{"available", "t2", ``, deploy, wipeManage, wipeTrust},
		{"available", "t2", ``, wipe, wipeManage, wipeTrust},
		{"available", "t2", `"automated_clean": false,`, wipe, wipeManage, wipeManage},
		{"available", "t2", ``, `"wipe": {"number": 7},` + deploy, wipeManage, wipeManage},
		{"available", "t2", `"maintenance": true,`, erased, wipeConfirm, wipeConfirm},
		{"manageable", "t2", ``, ``, wipeMark, wipeMark},
		{"manageable", "t2", ``, wipe, wipeMark, wipeProvide},
		{"manageable", "t2", parked, wipe, wipeEndMaintenance, wipeEndMaintenance},
		{"manageable", "t2", `"retired": true,`, wipe, wipeMark, wipeTrust},
		{"manageable", "t1", ``, byHand, wipeClean, wipeProvide},
		{"manageable", "t2", ``, byHand, wipeJudge, wipeProvide},
		{"manageable", "t2", ``, erased, wipeProvide, wipeProvide},
		{"manageable", "t2", `"retired": true,`, erased, wipeConfirm, wipeConfirm},
		{"error", "t1", ``, wipe, wipeUndeploy, wipeUndeploy},
		{"error", "t1", `"automated_clean": false,`, wipe, wipePark, wipeMark},
		{"error", "t2", ``, wipe, wipeFail, wipeFail},
		{"clean failed", "t2", ``, deploy, wipeFail, wipeFail},
		{"clean failed", "t2", failedStep + `"e",`, wipe, wipeFail, wipeFail},
		{"clean failed", "t2", failedStep + `"e",`, ``, wipeEndMaintenance, wipeEndMaintenance},
		{"clean failed", "t2", failedStep + `"mine",`, ``, wipeRefuse, wipeRefuse},
		{"deploying", "t2", `"instance_uuid": "u",`, deploy, wipeWait, wipeWait},
		{"deploy hold", "t2", `"instance_uuid": "u",`, deploy, wipeAbort, wipeAbort},
		{"rescue", "t2", `"instance_uuid": "u",`, deploy, wipeMark, wipeMark},
		{"clean wait", "t2", ``, wipe, wipeWait, wipeWait},
		{"enroll", "t2", ``, ``, wipeFail, wipeFail},
	} {
		n, s := parse[node](t, `{"automated_clean": true,`+c.more+`"name": "n"}`), parse[stamp](t, `{`+c.marks+`}`)
		n.State, n.StateSince = c.state, c.since
		assert.Equal(t, [2]wipeStep{c.manual, c.automated}, [2]wipeStep{nextWipeStep(n, s, 1, true), nextWipeStep(n, s, 1, false)}, "%+v", c)
	}
}

func TestANodeThatCannotWorkSaysWhy(t *testing.T) {
	const stamped = `"extra": {"metalbus": {"uid": "u", "check": {"open": true}}}`
	for fields, want := range map[string]string{
		`"deploy_interface": "autodetect"`:                    "",
		`"properties": {"skip_block_devices": []}`:            "",
		`"lessee": "p", "disable_power_off": true,` + stamped: "",
		`"lessee": "p"`:                                                "leased",
		`"network_interface": "neutron"`:                               "network interface neutron",
		`"deploy_interface": "anaconda"`:                               "deploy interface anaconda",
		`"deploy_interface": "ramdisk"`:                                "deploy interface ramdisk",
		`"deploy_interface": "fake"`:                                   "accept.unprovenWipe",
		`"properties": {"skip_block_devices": [{"name": "/dev/sdb"}]}`: "accept.unprovenWipe",
	} {
		got := new(Driver).unusable(parse[node](t, `{"deploy_interface": "direct", "network_interface": "noop",`+fields+`}`))
		assert.Equal(t, want == "", got == "", fields)
		assert.Contains(t, got, want)
	}
}

func TestARescueIsAnAlterationAndServicingIsNone(t *testing.T) {
	s := &stamp{Deploy: &mark{Done: true}}
	for state, want := range map[string]string{"active": "", "service wait": "", "rescue": "it was put into rescue", "wait call-back": "it was rebuilt"} {
		assert.Equal(t, want, (&node{State: state, InstanceUUID: "u"}).altered(s), state)
	}
}

func TestEqualDisksAreToldApartByWhatNoBootChanges(t *testing.T) {
	disks := *parse[[]disk](t, `[
		{"name": "/dev/sdc", "size": 5000000000, "wwn": "w", "serial": "C"}, {"name": "/dev/sda", "size": 9000000000, "serial": "A"},
		{"name": "/dev/sdb", "size": 5000000000, "wwn": "w", "serial": "B"}, {"name": "/dev/sdd", "size": 1000, "serial": "D"}]`)
	assert.Equal(t, hint{"serial": "B"}, lastingHint(smallest(disks)))
	assert.Nil(t, lastingHint([]disk{{Name: "/dev/vda"}, {Name: "/dev/vdb"}}))
}

func TestAValueThatKeystoneHidesIsNoLockAndNoError(t *testing.T) {
	n := parse[node](t, `{"reservation": "** Redacted - requires baremetal:node:get:reservation permission. **", "last_error": "** Value Redacted"}`)
	assert.Empty(t, n.Reservation+n.LastError)
}

func TestARebuildHasBegunOnlyOnceIronicStoredItsDrive(t *testing.T) {
	s := &stamp{Deploy: &mark{From: stateActive, Since: "t0"}}
	takenBack := &node{State: stateActive, StateSince: "t1", InstanceUUID: "u"}
	require.False(t, takenBack.deployBegun(s))
	withinOneSecond := &node{State: stateActive, StateSince: "t0", InstanceUUID: "u", InstanceInfo: map[string]json.RawMessage{driveKey: nil}}
	require.True(t, withinOneSecond.deployBegun(s))
}
