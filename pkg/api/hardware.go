package api

import "time"

// Hardware is what a host is made of. It has its host's name, and comes and goes
// with that. A tenant can read the one of its own instance's host, without the switches.
type Hardware struct {
	Header
	Spec   HardwareSpec   `json:"spec"`
	Status HardwareStatus `json:"status,omitzero"`
}

// Common implements Object.
func (h *Hardware) Common() *Status { return &h.Status.Status }

// HardwareSpec is empty, since hardware is found and not asked for.
type HardwareSpec struct{}

// HardwareStatus is written by inventory.
type HardwareStatus struct {
	Status
	Parts
	// HostUID is the host's metadata.uid.
	HostUID string `json:"hostUID,omitempty"`
	// InspectedAt is when the back end last inspected the host.
	InspectedAt time.Time `json:"inspectedAt,omitzero"`
	// ReadAt is when the BMC was last read, which is done while the host cannot be
	// inspected. ReadTrigger is the host's spec.inspectTrigger at that time.
	ReadAt      time.Time `json:"readAt,omitzero"`
	ReadTrigger int64     `json:"readTrigger,omitempty"`
	// Expected is what the next inspection is compared with. Without it, that is the parts above.
	Expected *Parts `json:"expected,omitempty"`
	// Changes are how the last inspection differs from Expected.
	Changes []string `json:"changes,omitempty"`
}

// Parts is a server's contents. What its source does not tell is left out.
type Parts struct {
	System       System        `json:"system,omitzero"`
	CPUs         CPUs          `json:"cpus,omitzero"`
	Memory       Memory        `json:"memory,omitzero"`
	Disks        []Disk        `json:"disks,omitempty"`
	NICs         []NIC         `json:"nics,omitempty"`
	Accelerators []Accelerator `json:"accelerators,omitempty"`
	Firmware     Firmware      `json:"firmware,omitzero"`
}

// System is the server as its maker names it.
type System struct {
	Vendor string `json:"vendor,omitempty"`
	Model  string `json:"model,omitempty"`
	Serial string `json:"serial,omitempty"`
}

// CPUs are a server's processors.
type CPUs struct {
	Model string `json:"model,omitempty"`
	// Architecture is as Linux names it, such as x86_64 or aarch64.
	Architecture string `json:"architecture,omitempty"`
	// Count is the number of threads, on all sockets together.
	Count   int `json:"count,omitempty"`
	Sockets int `json:"sockets,omitempty"`
}

// Memory is what is installed.
type Memory struct {
	SizeMiB int64 `json:"sizeMiB,omitempty"`
}

// Disk is a block device or, if the BMC was read, a drive.
type Disk struct {
	// Name, such as /dev/sda, can change from one boot to the next.
	Name       string `json:"name,omitempty"`
	Vendor     string `json:"vendor,omitempty"`
	Model      string `json:"model,omitempty"`
	Serial     string `json:"serial,omitempty"`
	WWN        string `json:"wwn,omitempty"`
	SizeBytes  int64  `json:"sizeBytes,omitempty"`
	Rotational bool   `json:"rotational,omitempty"`
}

// NIC is a network port.
type NIC struct {
	Name string `json:"name,omitempty"`
	// MAC is in lower case, with colons.
	MAC       string `json:"mac"`
	SpeedMbps int    `json:"speedMbps,omitempty"`
	// Neighbour is the switch port that announced itself on the cable, by LLDP.
	Neighbour Neighbour `json:"neighbour,omitzero"`
}

// Neighbour is the far end of a cable.
type Neighbour struct {
	// SwitchID is the switch's chassis id, which is usually a MAC address.
	SwitchID   string `json:"switchID,omitempty"`
	SwitchName string `json:"switchName,omitempty"`
	SwitchPort string `json:"switchPort,omitempty"`
	// PortDescription has the port's name on a switch that gives a number as SwitchPort.
	PortDescription string `json:"portDescription,omitempty"`
}

// Accelerator is a GPU or a similar card.
type Accelerator struct {
	Vendor string `json:"vendor,omitempty"`
	Model  string `json:"model,omitempty"`
	// PCIID is the vendor's and the device's id, such as 10de:2330.
	PCIID      string `json:"pciID,omitempty"`
	PCIAddress string `json:"pciAddress,omitempty"`
}

// Firmware is the system's BIOS or UEFI.
type Firmware struct {
	Vendor  string `json:"vendor,omitempty"`
	Version string `json:"version,omitempty"`
	Date    string `json:"date,omitempty"`
}

// HardwareCheck is what came of comparing a host with its last inspection.
type HardwareCheck struct {
	// Inspection is the last status.inspection.serial that was compared.
	Inspection int64 `json:"inspection,omitempty"`
	// Changes are the parts that are missing, new or other than before. They hold the host.
	Changes []string `json:"changes,omitempty"`
	// Miscabled are the ports where LLDP contradicts the stated cabling. They hold
	// a host that Metalbus has inspected itself.
	Miscabled []string `json:"miscabled,omitempty"`
	// Since is when the first of those was found.
	Since time.Time `json:"since,omitzero"`
	// AcceptedCabling are the contradictions that the operator has accepted.
	AcceptedCabling []string `json:"acceptedCabling,omitempty"`
	// AcceptTrigger is the last one that was taken up.
	AcceptTrigger int64 `json:"acceptTrigger,omitempty"`
	// Unreadable says why the host's Hardware is missing or out of date.
	Unreadable *Notice `json:"unreadable,omitempty"`
}

// Diagnosis is what a BMC said of its parts when the host's health last changed for the worse.
type Diagnosis struct {
	FailingParts []FailingPart `json:"failingParts,omitempty"`
	// Error says why the BMC could not be read in full.
	Error string `json:"error,omitempty"`
}

// FailingPart is a part whose health is not OK.
type FailingPart struct {
	// Type is disk, controller, memory, processor, port, fan, temperature or power supply.
	Type   string `json:"type"`
	Name   string `json:"name"`
	Serial string `json:"serial,omitempty"`
	// Health is Warning or Critical.
	Health string `json:"health"`
}
