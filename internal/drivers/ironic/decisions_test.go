package ironic

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func parse[T any](t *testing.T, text string) *T {
	var value T
	require.NoError(t, json.Unmarshal([]byte(text), &value))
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

func TestOnlyValidLabelValuesBecomeFacts(t *testing.T) {
	n := parse[node](t, `{"resource_class": "small", "properties": {"cpu_arch": "x86_64", "memory_mb": 1048576, "vendor": "Dell Inc.", "cpus": null},
		"extra": {"rack": "r12", "cpu_arch": "other", "row": {"a": 1}, "note": "private"}}`)
	require.Equal(t, map[string]string{"resource-class": "small", "cpu-arch": "x86_64", "memory-mb": "1048576", "rack": "r12"}, n.facts())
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
		{Name: "enx02000000000a", MAC: "02:00:00:00:00:0a", Bond: "g2"},
		{Name: "eth0", MAC: "02:00:00:00:00:02", Provisioning: true, SwitchID: "02:aa:00:00:00:00", SwitchName: "tor", SwitchPort: "swp1"},
		{Name: "eth1", MAC: "02:00:00:00:00:01", Bond: "bond0"},
		{Name: "ib0", MAC: "02:00:00:00:00:06"},
		{Name: "n1.ib0", MAC: "02:00:00:00:00:05"},
		{Name: "n10-eth0", MAC: "02:00:00:00:00:04"},
	}, interfaces("n1", ports, map[string]string{"g1": "n1-bond0"}))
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

func TestACauseSaysWhatToMendInWordsOfOurOwn(t *testing.T) {
	for detail, want := range map[string]string{
		"Error verifying image checksum: Image failed to verify against checksum":         "does not match its checksum",
		`image_source's "image_checksum", or "image_os_hash_algo" must be provided`:       "checksum is missing",
		"Error downloading image: http://10.0.0.1/checksum-test.img failed with code 404": "check its URL",
		"Timeout reached while waiting for callback for node 1":                           "did not answer in time",
		"Redfish exception occurred. Error: HTTP POST https://10.0.0.9/redfish/v1":        "management controller",
		"Error writing image to device /dev/sda":                                          "host's disk",
		"Surprise at 10.0.0.9 in {'configdrive': 'top-secret'}":                           "the operator can see why",
		"Surprise at 10.0.0.9": "the operator can see why",
	} {
		f := deployFailure(detail)
		assert.NotContains(t, f.Cause, "10.0.0")
		assert.NotContains(t, f.Detail, "top-secret")
		assert.Contains(t, f.Cause, want, detail)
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
	const deploy, wipe = `"deploy": {"number": 1, "from": "available", "since": "t0"}`, `"wipe": {"number": 1, "from": "error", "since": "t1"}`
	for _, c := range []struct {
		state, since, more, marks string
		want                      wipeStep
	}{
		{"available", "t0", ``, ``, wipeManage},
		{"available", "t0", ``, deploy, wipeManage},
		{"available", "t2", `"instance_uuid": "u",`, deploy, wipeManage},
		{"available", "t2", `"instance_info": {"image_source": "x"},`, deploy, wipeManage},
		{"available", "t2", ``, deploy, wipeConfirmUndeploy},
		{"available", "t2", ``, wipe, wipeConfirm},
		{"available", "t2", ``, `"wipe": {"number": 7},` + deploy, wipeManage},
		{"available", "t2", `"maintenance": true,`, wipe, wipeConfirm},
		{"manageable", "t2", ``, ``, wipeMark},
		{"error", "t1", ``, wipe, wipeUndeploy},
		{"error", "t2", ``, wipe, wipeFail},
		{"clean failed", "t2", ``, deploy, wipeFail},
		{"clean failed", "t2", `"maintenance": true, "fault": "clean failure", "maintenance_reason": "e", "last_error": "e",`, wipe, wipeFail},
		{"clean failed", "t2", `"maintenance": true, "fault": "clean failure", "maintenance_reason": "e", "last_error": "e",`, ``, wipeEndMaintenance},
		{"clean failed", "t2", `"maintenance": true, "fault": "clean failure", "maintenance_reason": "mine", "last_error": "e",`, ``, wipeRefuse},
		{"deploying", "t2", `"instance_uuid": "u",`, deploy, wipeWait},
		{"deploy hold", "t2", `"instance_uuid": "u",`, deploy, wipeAbort},
		{"rescue", "t2", `"instance_uuid": "u",`, deploy, wipeMark},
		{"clean wait", "t2", ``, wipe, wipeWait},
		{"enroll", "t2", ``, ``, wipeFail},
	} {
		n := parse[node](t, `{`+c.more+`"automated_clean": true}`)
		n.State, n.StateSince = c.state, c.since
		assert.Equal(t, c.want, nextWipeStep(n, parse[stamp](t, `{`+c.marks+`}`), 1), "%+v", c)
	}
}

func TestARebuildHasBegunOnlyOnceIronicStoredItsDrive(t *testing.T) {
	s := &stamp{Deploy: &mark{From: stateActive, Since: "t0"}}
	takenBack := &node{State: stateActive, StateSince: "t1", InstanceUUID: "u"}
	require.False(t, takenBack.deployBegun(s))
	withinOneSecond := &node{State: stateActive, StateSince: "t0", InstanceUUID: "u", InstanceInfo: map[string]json.RawMessage{driveKey: nil}}
	require.True(t, withinOneSecond.deployBegun(s))
}
