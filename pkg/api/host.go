package api

import "time"

// Host is a physical server. The operator enrols it, or it is found in the back end.
type Host struct {
	Header
	Spec   HostSpec   `json:"spec"`
	Status HostStatus `json:"status,omitzero"`
}

// Common implements Object.
func (h *Host) Common() *Status { return &h.Status.Status }

// HostSpec is what the operator can set on a host. An update keeps each field
// that it omits.
type HostSpec struct {
	// Enrol says what becomes of a server that is new to the back end: erase or
	// adopt. A new Host needs it. One that the back end already has is never erased for it.
	Enrol Enrol `json:"enrol,omitempty"`
	BMC   *BMC  `json:"bmc,omitempty"`
	// HostType is what instances ask for. It overrides the back end's.
	HostType string `json:"hostType,omitempty"`
	// Ports are the network ports and their cables. What they state overrides the back end.
	Ports []HostPort `json:"ports,omitempty"`
	// Maintenance takes the host out of use for a repair. null ends it.
	Maintenance *Maintenance `json:"maintenance,omitempty"`
	// Retired erases the host once it has no tenant, and removes it from the back end.
	Retired *bool `json:"retired,omitempty"`
	// InspectTrigger, when raised, inspects the host as soon as it is free.
	InspectTrigger int64 `json:"inspectTrigger,omitempty"`
	// AcceptTrigger, when raised, accepts the differences that status.hardware shows.
	AcceptTrigger int64 `json:"acceptTrigger,omitempty"`
	// Cordoned keeps new instances off the host.
	Cordoned *bool `json:"cordoned,omitempty"`
	// RecoverTrigger, when raised, wipes a quarantined host and frees it.
	RecoverTrigger int64 `json:"recoverTrigger,omitempty"`
	// ResumeTrigger, when raised, lets Metalbus act on a host that a restore left disputed.
	ResumeTrigger int64 `json:"resumeTrigger,omitempty"`
	// RootDevice picks the root disk for later instances that pick none. null clears it.
	RootDevice *RootDevice `json:"rootDevice,omitempty"`
}

// HostStatus is what is known of a host. Each field has one writer, which is
// provisioning unless the field names another.
type HostStatus struct {
	Status
	// Backend names the driver that found the host.
	Backend string `json:"backend,omitempty"`
	// ExternalID is the host's id in the back end. It is empty before the host is
	// registered there, and once it is retired.
	ExternalID string `json:"externalID,omitempty"`
	// Stage is how far an enrolment or a retirement has come. inventory writes it
	// and Enrolment, and provisioning ends ToErase.
	Stage      HostStage   `json:"stage,omitempty"`
	Enrolment  *Enrolment  `json:"enrolment,omitempty"`
	Inspection *Inspection `json:"inspection,omitempty"`
	// HostType is what instances ask for, such as a resource class of Ironic.
	HostType   string      `json:"hostType,omitempty"`
	Interfaces []Interface `json:"interfaces,omitempty"`
	// Health is the back end's last word, such as OK, Warning or Critical.
	// health-watcher writes it, the next two, and the condition Healthy.
	Health string `json:"health,omitempty"`
	// HealthChangedAt is the time of the last event health-changed.
	HealthChangedAt time.Time  `json:"healthChangedAt,omitzero"`
	Diagnosis       *Diagnosis `json:"diagnosis,omitempty"`
	// InspectedAt is when the back end last inspected the host, at whoever's request.
	InspectedAt time.Time `json:"inspectedAt,omitzero"`
	// Hardware is written by inventory.
	Hardware *HardwareCheck `json:"hardware,omitempty"`
	// Owner is the instance that has claimed the host.
	Owner *Owner `json:"owner,omitempty"`
	// Adopting is true while Owner is taking the host over. Until then nothing is
	// done to its disks, power or ports.
	Adopting bool `json:"adopting,omitempty"`
	// Maintenance follows the spec's. MaintainedAt is when the last one ended.
	Maintenance  *MaintenanceStatus `json:"maintenance,omitempty"`
	MaintainedAt time.Time          `json:"maintainedAt,omitzero"`
	// Reservation names the Reservation that holds the host, and the tenant that it is for.
	Reservation *Owner `json:"reservation,omitempty"`
	// KeptFor is the pool with allOrNone that this free host is kept for, until it has enough.
	KeptFor *Owner `json:"keptFor,omitempty"`
	// Wipe is how far the wipe for Owner has come.
	Wipe     WipeState `json:"wipe,omitempty"`
	LastWipe *Wipe     `json:"lastWipe,omitempty"`
	// Used is true if the back end has deployed the host, and no wipe that suffices is on record.
	Used bool `json:"used,omitempty"`
	// Unavailable is why the back end does not let Metalbus use the host.
	Unavailable *Notice `json:"unavailable,omitempty"`
	// Quarantine keeps the host from use until the operator recovers it.
	Quarantine *Notice `json:"quarantine,omitempty"`
	// LastError is the back end's own text for the last failure.
	LastError *Notice `json:"lastError,omitempty"`
	// RecoverTrigger is the last one that was taken up.
	RecoverTrigger int64 `json:"recoverTrigger,omitempty"`
	// ResumeTrigger is the last one that was taken up.
	ResumeTrigger int64 `json:"resumeTrigger,omitempty"`
	// Wiring is what provisioning asks of networking.
	Wiring *Wiring `json:"wiring,omitempty"`
	// Wired is networking's answer. Only the same epoch confirms.
	Wired *Wired `json:"wired,omitempty"`
}

// The condition types of a host, beside Healthy.
const (
	// ConditionWired is false on a host whose ports networking cannot set.
	ConditionWired = "Wired"
	// ConditionRecovered reports on the operator's last request to recover it.
	ConditionRecovered = "Recovered"
	// ConditionResumed reports on the operator's last request to resume it.
	ConditionResumed = "Resumed"
)

// Interface is one of a host's network ports.
type Interface struct {
	Name string `json:"name"`
	// MAC is in lower case, with colons.
	MAC string `json:"mac"`
	// Provisioning is true for a port that the host is imaged over.
	Provisioning bool `json:"provisioning,omitempty"`
	// Bond names the port group that the port is in.
	Bond string `json:"bond,omitempty"`
	// BondMode is that port group's, if the back end has one for it.
	BondMode BondMode `json:"bondMode,omitempty"`
	// SwitchID, SwitchName and SwitchPort say where the cable ends.
	SwitchID   string `json:"switchID,omitempty"`
	SwitchName string `json:"switchName,omitempty"`
	SwitchPort string `json:"switchPort,omitempty"`
	// FromLLDP is true if nobody has stated the cable, and the switch has told of it.
	FromLLDP bool `json:"fromLLDP,omitempty"`
}

// Owner is the instance that holds something.
type Owner struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	UID    string `json:"uid"`
}

// WipeState is how far a wipe has come.
type WipeState string

// The values of WipeState.
const (
	WipeRunning   WipeState = "Running"
	WipeConfirmed WipeState = "Confirmed"
)

// Wipe is a confirmed wipe.
type Wipe struct {
	Owner      Owner     `json:"owner"`
	FinishedAt time.Time `json:"finishedAt"`
	// Final is true if the host was to be retired when the wipe ended.
	Final bool `json:"final,omitempty"`
	Erasure
}

// Erasure is what a wipe is known to have done.
type Erasure struct {
	// Steps are the back end's cleaning steps that ran, such as deploy.erase_devices.
	Steps []string `json:"steps,omitempty"`
	// Disks are those that the steps erased, where the back end names them.
	Disks []string `json:"disks,omitempty"`
	// Unproven is true if the operator has accepted less than a full erase.
	Unproven bool `json:"unproven,omitempty"`
}

// Notice is something about a host that the operator should know.
type Notice struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since"`
}

// Wiring is a numbered request to put a host's ports somewhere.
type Wiring struct {
	// Epoch rises with each request for this host.
	Epoch int64      `json:"epoch"`
	Mode  WiringMode `json:"mode"`
	// Owner is the instance on whose behalf it is asked.
	Owner Owner `json:"owner"`
	// Interfaces are those of the owner's install. Its status has later changes.
	Interfaces []string `json:"interfaces,omitempty"`
}

// WiringMode is where a host's ports are.
type WiringMode string

// The values of WiringMode. Ports that a mode does not mention are isolated.
const (
	// WiringProvisioning has the provisioning ports on the provisioning network.
	WiringProvisioning WiringMode = "Provisioning"
	// WiringImaging is WiringProvisioning with the other attachments in place.
	WiringImaging WiringMode = "Imaging"
	// WiringAttached has every attachment on its subnet.
	WiringAttached WiringMode = "Attached"
	// WiringIsolated has no port on any network.
	WiringIsolated WiringMode = "Isolated"
)
