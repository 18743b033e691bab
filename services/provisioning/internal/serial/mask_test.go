package serial

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAnAddressThatIsLabelledAsTheBMCsIsHidden(t *testing.T) {
	for printed, want := range map[string]string{
		"BMC IP : 10.1.2.3\r\n4 CPUs":       "BMC IP : **.*.*.*\r\n4 CPUs",
		"iLO 5 IPv4: 10.1.2.3":              "iLO 5 IPv4: **.*.*.*",
		"iDRAC IPV4:\x1b[12;20H10.1.2.3":    "iDRAC IPV4:\x1b[12;20H**.*.*.*",
		"IPMI IP Address = 10.1.2.3 VLAN 7": "IPMI IP Address = **.*.*.* VLAN 7",
		"eth0 IP: 10.1.2.3":                 "eth0 IP: 10.1.2.3",
	} {
		var (
			mask  bmcMask
			shown []byte
		)
		for _, b := range []byte(printed) {
			shown = append(shown, mask.apply([]byte{b})...)
		}
		assert.Equal(t, want, string(shown))
	}
}
