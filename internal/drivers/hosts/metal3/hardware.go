package metal3

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// placeLabels are the labels of a BareMetalHost, under metalbus.io/, that its Host gets too.
var placeLabels = []string{"site", "zone", "room", "row", "rack"}

type hardwareData struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Hardware *hardware `json:"hardware"`
	} `json:"spec"`
}

// hardware is what inspection found.
type hardware struct {
	Vendor struct {
		Manufacturer string `json:"manufacturer"`
		Product      string `json:"productName"`
		Serial       string `json:"serialNumber"`
	} `json:"systemVendor"`
	Firmware struct {
		BIOS api.Firmware `json:"bios"`
	} `json:"firmware"`
	MemoryMB int `json:"ramMebibytes"`
	CPU      struct {
		Arch  string `json:"arch"`
		Model string `json:"model"`
		Count int    `json:"count"`
	} `json:"cpu"`
	NICs  []nic  `json:"nics"`
	Disks []disk `json:"storage"`
}

type nic struct {
	Name      string `json:"name"`
	MAC       string `json:"mac"`
	PXE       bool   `json:"pxe"`
	SpeedGbps int    `json:"speedGbps"`
	// Bus is a PCI address, or whatever else the driver says of where the NIC is.
	Bus  string `json:"pciAddress"`
	LLDP struct {
		SwitchID   string `json:"switchID"`
		SwitchName string `json:"switchSystemName"`
		Port       string `json:"portID"`
	} `json:"lldp"`
}

var (
	usbName = regexp.MustCompile(`^(usb\d+|idrac|en(P\d+)?p\d+s\d+(f\d+)?u\d.*)$`)
	usbBus  = regexp.MustCompile(`^(usb-|\d+-[\d.]+:\d)`)
)

// leadsToBMC is true of a NIC on USB that hears no switch. It is the BMC's link
// to its host, which no cable reaches, and often has one MAC in a whole fleet.
func (n nic) leadsToBMC() bool {
	return (usbName.MatchString(n.Name) || usbBus.MatchString(n.Bus)) && n.LLDP.Port == ""
}

// hardwareOf prefers data, which may be nil, to the copy in the status that
// Metal3 means to drop.
func hardwareOf(h *bareMetalHost, data *hardwareData) *hardware {
	if data != nil && data.Spec.Hardware != nil {
		return data.Spec.Hardware
	}
	return cmp.Or(h.Status.Hardware, &hardware{})
}

// interfaces has each MAC once. Inspection lists a NIC again for each address
// family and VLAN; the port itself sorts before its VLANs.
func (found *hardware) interfaces(bootMAC string) []api.Interface {
	var all []api.Interface
	seen := map[string]bool{}
	for _, n := range slices.SortedStableFunc(slices.Values(found.NICs), func(a, b nic) int { return cmp.Compare(a.Name, b.Name) }) {
		address, err := net.ParseMAC(n.MAC)
		mac := address.String()
		if err != nil || seen[mac] {
			continue
		}
		if seen[mac] = true; n.leadsToBMC() && !strings.EqualFold(mac, bootMAC) {
			continue
		}
		all = append(all, api.Interface{
			Name: cmp.Or(n.Name, "enx"+strings.ReplaceAll(mac, ":", "")), MAC: mac,
			Provisioning: strings.EqualFold(mac, bootMAC) || bootMAC == "" && n.PXE,
			SwitchID:     n.LLDP.SwitchID, SwitchName: n.LLDP.SwitchName, SwitchPort: n.LLDP.Port,
		})
	}
	slices.SortStableFunc(all, func(a, b api.Interface) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (found *hardware) facts(h *bareMetalHost) map[string]string {
	facts := map[string]string{
		"namespace": h.Namespace, "vendor": found.Vendor.Manufacturer, "model": found.Vendor.Product, "cpu-arch": found.CPU.Arch,
	}
	for key, count := range map[string]int{"cpus": found.CPU.Count, "memory-mb": found.MemoryMB} {
		if count > 0 {
			facts[key] = strconv.Itoa(count)
		}
	}
	for _, key := range placeLabels {
		facts[key] = h.Labels["metalbus.io/"+key]
	}
	for key, value := range facts {
		if facts[key] = resource.LabelValue(value); facts[key] == "" {
			delete(facts, key)
		}
	}
	return facts
}
