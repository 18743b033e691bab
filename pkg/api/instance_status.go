package api

import "time"

// InstanceStatus is what is known of an instance. Each field has one writer,
// which is provisioning unless the field names another.
type InstanceStatus struct {
	Status
	// Host is the host that the instance has claimed.
	Host *HostRef `json:"host,omitempty"`
	// NextHost is named before it is claimed, so that no claim is forgotten.
	// During a replacement it is the spare.
	NextHost *HostRef `json:"nextHost,omitempty"`
	// HostUnavailable is why Metalbus cannot act on Host, such as Maintenance.
	HostUnavailable string `json:"hostUnavailable,omitempty"`
	// Maintenance is present from when the operator announces one for Host until it ends.
	Maintenance *MaintenanceStatus `json:"maintenance,omitempty"`
	// AdoptedAt is when the adoption in the spec succeeded.
	AdoptedAt time.Time `json:"adoptedAt,omitzero"`
	// Install is the writing of the image on Host.
	Install *Install `json:"install,omitempty"`
	// Attempts counts the installs that failed or were asked for again.
	Attempts Attempts `json:"attempts,omitzero"`
	// Leaving is why the instance is giving up Host.
	Leaving Leaving `json:"leaving,omitempty"`
	// LastWipe is the evidence that its host was wiped, until it has another.
	LastWipe *Erasure `json:"lastWipe,omitempty"`
	// Power is the last confirmed power state.
	Power Power `json:"power,omitempty"`
	// PowerFault says whose fault it is that the power is not being switched as asked.
	PowerFault PowerFault `json:"powerFault,omitempty"`
	// Boot is the system's latest start, or its next while the host is off.
	Boot *Boot `json:"boot,omitempty"`
	// RestartTrigger is the last one that was carried out.
	RestartTrigger int64 `json:"restartTrigger,omitempty"`
	// ReplaceTrigger is the last one that was carried out or called off.
	ReplaceTrigger int64 `json:"replaceTrigger,omitempty"`
	// ForceOffTrigger is the last one that was carried out, or had nothing to cut.
	ForceOffTrigger int64 `json:"forceOffTrigger,omitempty"`
	// ShutdownSince is when the system was asked to shut down, until it is off.
	ShutdownSince time.Time `json:"shutdownSince,omitzero"`
	// Rescue is present while the host does not boot from its disk.
	Rescue *Rescue `json:"rescue,omitempty"`
	// RescueRefused is the last generation whose rescue the back end refused.
	RescueRefused int64 `json:"rescueRefused,omitempty"`
	// RepairDone is the serial of the last repair that was carried out.
	RepairDone int64 `json:"repairDone,omitempty"`

	// Wiring is the last hand-over that networking confirmed.
	Wiring *InstanceWiring `json:"wiring,omitempty"`
	// NetworkAttachments mirror those of the spec, except while a change is deferred.
	// Networking writes them.
	NetworkAttachments []AttachmentStatus `json:"networkAttachments,omitempty"`
	// AttachmentsDeferred is the generation whose attachments cannot be put in place
	// yet, so that the earlier ones stay. Networking writes it.
	AttachmentsDeferred int64 `json:"attachmentsDeferred,omitempty"`
	// ExternalAddress forwards to PrimaryAddress. Networking writes it.
	ExternalAddress string `json:"externalAddress,omitempty"`

	// PrimaryAddress is the primary attachment's. ip-discovery writes it.
	PrimaryAddress string `json:"primaryAddress,omitempty"`
	// AddressesOf is the hand-over in which ip-discovery saw the addresses.
	AddressesOf *Handover `json:"addressesOf,omitempty"`
	// AliveIn is the serial of the last boot for which ip-discovery has looked
	// for a sign of life from the installed system, and is content.
	AliveIn int64 `json:"aliveIn,omitempty"`
	// LeaseWait is set while ip-discovery waits for a lease or a sign of life.
	LeaseWait LeaseWait `json:"leaseWait,omitempty"`
	// LifeUnconfirmed is true if ip-discovery cannot tell whether the installed system runs.
	LifeUnconfirmed bool `json:"lifeUnconfirmed,omitempty"`

	// Remediation is written by the service of that name.
	Remediation *Remediation `json:"remediation,omitempty"`
}

// The condition types of an instance, beside Ready and Failed.
const (
	ConditionHostAssigned            = "HostAssigned"
	ConditionProvisioned             = "Provisioned"
	ConditionNetworkAttachmentsReady = "NetworkAttachmentsReady"
	ConditionPowerSynced             = "PowerSynced"
	ConditionIPDiscoveryComplete     = "IPDiscoveryComplete"
	ConditionHealthy                 = "Healthy"
	// ConditionHostManageable is present, and false, while Metalbus cannot act
	// on the host: in maintenance, say.
	ConditionHostManageable = "HostManageable"
	// ConditionReinstalled is present, and false, while a reinstall waits with the
	// old system in place, and after one was called off.
	ConditionReinstalled = "Reinstalled"
	// ConditionAttachmentsChanged is present, and false, while a change of the attachments
	// is deferred.
	ConditionAttachmentsChanged = "AttachmentsChanged"
	// ConditionSpareReserved is present while a replacement is wanted.
	ConditionSpareReserved = "SpareReserved"
	// ConditionReplaced is present, and false, after a replacement that the tenant
	// asked for was called off.
	ConditionReplaced = "Replaced"
)

// HostRef names a host.
type HostRef struct {
	Name       string `json:"name"`
	ExternalID string `json:"externalID"`
}

// Install is one writing of the image.
type Install struct {
	// Serial tells this install from the instance's earlier ones.
	Serial int64        `json:"serial"`
	State  InstallState `json:"state"`
	// Generation is that of the spec when the writing began. The config drive may lack later edits.
	Generation int64 `json:"generation,omitempty"`
	// Reinstall is true if the host already held this instance's system.
	Reinstall bool `json:"reinstall,omitempty"`
	// Paused is true while an install that has begun has given up its deploy slot.
	Paused bool `json:"paused,omitempty"`
	// FailingSince is when the back end began to fail the calls that write the image.
	FailingSince time.Time `json:"failingSince,omitzero"`
	// Kept is the serial of the install that a reinstall can still go back to.
	Kept int64 `json:"kept,omitempty"`
	// Outdated is true after a reinstall was called off: the root disk holds the
	// system of an earlier spec.
	Outdated bool `json:"outdated,omitempty"`
	// Interfaces names the host's link for each attachment, as chosen with the host.
	Interfaces []string `json:"interfaces,omitempty"`
	// DefaultInterface is the port or port group of attachments that name none.
	DefaultInterface string `json:"defaultInterface,omitempty"`
	// RootDevice is what picked the root disk at the first install on this host.
	RootDevice *RootDevice `json:"rootDevice,omitempty"`
	// AttachFirst is the network class's attachBeforeImaging.
	AttachFirst bool `json:"attachFirst,omitempty"`
	// Template is set from before a template's job is launched until it is undone.
	Template *TemplateRun `json:"template,omitempty"`
}

// InstallState is how far an install has come.
type InstallState string

// The values of InstallState.
const (
	InstallPlanned InstallState = "Planned"
	InstallWriting InstallState = "Writing"
	InstallWritten InstallState = "Written"
	InstallFailed  InstallState = "Failed"
)

// Attempts is the record of an instance's installs.
type Attempts struct {
	// Serial is that of the latest install.
	Serial int64 `json:"serial,omitempty"`
	// ReinstallTrigger is the last one that was taken up.
	ReinstallTrigger int64 `json:"reinstallTrigger,omitempty"`
	// CalledOff is the last generation that waited for a reinstall in vain.
	CalledOff int64 `json:"calledOff,omitempty"`
	// Failures lists the deploys that failed since the last good one.
	Failures []DeployFailure `json:"failures,omitempty"`
}

// DeployFailure is a deploy that failed.
type DeployFailure struct {
	Host  string `json:"host"`
	Cause string `json:"cause"`
	// Generation is that of the spec that was tried.
	Generation int64 `json:"generation"`
	// SpecDigest stands for the image, template, keys and data that were tried.
	SpecDigest string `json:"specDigest,omitempty"`
	// Blame is image or host, where the back end can tell.
	Blame string `json:"blame,omitempty"`
	// Final is true if no other host is tried.
	Final bool `json:"final,omitempty"`
}

// Leaving is a reason to give up a host.
type Leaving string

// The values of Leaving.
const (
	// LeavingDeployFailed wipes the host and tries another.
	LeavingDeployFailed Leaving = "DeployFailed"
	// LeavingUntouched frees a host that was never booted, with no wipe.
	LeavingUntouched Leaving = "Untouched"
	// LeavingStray cuts off and quarantines a host whose agent never called back.
	LeavingStray Leaving = "Stray"
	// LeavingReplaced quarantines the host and moves to the spare.
	LeavingReplaced Leaving = "Replaced"
	// LeavingUnconfirmed quarantines a host that cannot be wiped.
	LeavingUnconfirmed Leaving = "Unconfirmed"
)

// Power is a host's power state. Empty is unknown.
type Power string

// The values of Power.
const (
	PowerOn  Power = "On"
	PowerOff Power = "Off"
)

// PowerFault is what keeps a host's power from being switched.
type PowerFault string

// The values of PowerFault.
const (
	// PowerFaultHost is a host that does not obey, or must not be touched.
	PowerFaultHost PowerFault = "Host"
	// PowerFaultBackend is a back end that fails, which says nothing of the host.
	PowerFaultBackend PowerFault = "Backend"
)

// Boot is one start of an instance's system.
type Boot struct {
	Serial int64 `json:"serial"`
	// Since is when the host was seen to be off before this start.
	Since time.Time `json:"since,omitzero"`
}

// LeaseWait is how a wait stands against networking.leaseDeadline.
type LeaseWait string

// The values of LeaseWait.
const (
	LeaseAwaited LeaseWait = "Awaited"
	LeaseOverdue LeaseWait = "Overdue"
)

// Handover identifies one wiring of one host.
type Handover struct {
	Host  string `json:"host"`
	Epoch int64  `json:"epoch"`
}

// InstanceWiring is a confirmed hand-over, as the instance sees it.
type InstanceWiring struct {
	Handover
	Mode WiringMode `json:"mode"`
	// Generation is that of the spec whose attachments and security groups are in force.
	Generation int64 `json:"generation,omitempty"`
}
