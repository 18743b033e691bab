package resource

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABMCAddressHasOneSpelling(t *testing.T) {
	for given, want := range map[string]string{
		"HTTPS://BMC-1.Example./":                             "redfish://bmc-1.example:443",
		"redfish://192.0.2.1/redfish/v1/":                     "redfish://192.0.2.1:443",
		"http://192.0.2.1:08000/redfish/v1/Systems/1/":        "redfish+http://192.0.2.1:8000/redfish/v1/Systems/1",
		"redfish-virtualmedia+https://[2001:DB8:0::1]":        "redfish-virtualmedia://[2001:db8::1]:443",
		"ipmi://[::ffff:192.0.2.1]":                           "ipmi://192.0.2.1:623",
		"redfish://bmc/redfish/v1/Systems/System.Embedded.1/": "redfish://bmc:443/redfish/v1/Systems/System.Embedded.1",
	} {
		address, err := ParseBMCAddress(given)
		require.NoError(t, err, given)
		assert.Equal(t, want, address.String())
	}
}

func TestADoubtfulBMCAddressIsRefusedWithoutBeingRepeated(t *testing.T) {
	for _, given := range []string{
		"", "192.0.2.1", "ssh://hunter2", "redfish://root:hunter2@bmc", "redfish://bmc?password=hunter2", "redfish://bmc:hunter2", "redfish://",
		"ipmi://192.0.2.010", "ipmi://3221225985", "ipmi://bmc:0", "ipmi://bmc:65536", "ipmi://bmc/redfish/v1/Systems/1", "redfish://bmc/hunter2", "ipmi://-H",
	} {
		_, err := ParseBMCAddress(given)
		require.Error(t, err, given)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
