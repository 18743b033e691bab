package ironic

import (
	"encoding/hex"
	"net"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/metalbus/metalbus/pkg/api"
)

// lldpTLV is a field's type, and its value in hex. Ironic decodes them only with a
// hook that is off by default.
type lldpTLV [2]any

// parsedLLDP is that hook's result, and what an inspection over Redfish gives.
type parsedLLDP struct {
	SwitchID        string `json:"switch_chassis_id"`
	SwitchName      string `json:"switch_system_name"`
	SwitchPort      string `json:"switch_port_id"`
	PortDescription string `json:"switch_port_description"`
}

// The types of IEEE 802.1AB, and the subtypes that mark an id as a MAC address.
const (
	tlvChassisID, chassisIsMAC = 1.0, 4
	tlvPortID, portIsMAC       = 2.0, 3
	tlvPortDescription         = 4.0
	tlvSystemName              = 5.0
)

func neighbour(fields []lldpTLV) (heard api.Neighbour) {
	for _, field := range fields {
		text, _ := field[1].(string)
		value, err := hex.DecodeString(text)
		if err != nil || len(value) == 0 {
			continue
		}
		switch field[0] {
		case tlvChassisID:
			heard.SwitchID = lldpID(value, chassisIsMAC)
		case tlvPortID:
			heard.SwitchPort = lldpID(value, portIsMAC)
		case tlvPortDescription:
			heard.PortDescription = lldpText(value)
		case tlvSystemName:
			heard.SwitchName = lldpText(value)
		}
	}
	return heard
}

func lldpID(value []byte, macSubtype byte) string {
	if value[0] == macSubtype {
		return net.HardwareAddr(value[1:]).String()
	}
	return lldpText(value[1:])
}

// lldpText gives nothing for a value that is not text, such as a network address.
func lldpText(value []byte) string {
	text := strings.TrimRight(string(value), "\x00")
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return ""
	}
	return text
}
