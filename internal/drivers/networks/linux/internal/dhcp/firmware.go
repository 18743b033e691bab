package dhcp

import (
	"bytes"
	"slices"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// uefiParameters are all that EDK II's IP driver asks for when it configures
// itself outside a network boot. It says nothing else about itself.
var uefiParameters = [][]byte{{1, 3}, {1, 3, 6}}

// fromFirmware tells a boot ROM, iPXE and UEFI from an installed system. PXE
// and HTTP boot must send their architecture (RFC 4578) and their class.
func fromFirmware(request *dhcpv4.DHCPv4) bool {
	asked := request.Options.Get(dhcpv4.OptionParameterRequestList)
	anonymous := request.HostName() == "" && request.ClassIdentifier() == "" && !request.Options.Has(dhcpv4.OptionClientIdentifier)
	return request.Options.Has(dhcpv4.OptionClientSystemArchitectureType) ||
		fabric.IsFirmwareClass(request.ClassIdentifier()) ||
		slices.Contains(request.UserClass(), "iPXE") ||
		anonymous && slices.ContainsFunc(uefiParameters, func(list []byte) bool { return bytes.Equal(list, asked) })
}
