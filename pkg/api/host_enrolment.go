package api

import "time"

// Enrol is what becomes of a server that is new to the back end.
type Enrol string

// The values of Enrol.
const (
	// EnrolErase inspects the server, erases every disk and offers it.
	EnrolErase Enrol = "erase"
	// EnrolAdopt leaves the server running, for an instance to adopt.
	EnrolAdopt Enrol = "adopt"
)

// BMC says how to reach a host's management controller.
type BMC struct {
	// Address is redfish://HOST for a network boot, redfish-virtualmedia://HOST or
	// ipmi://HOST. It may have a port and, for Redfish, the system's path. +http
	// after a Redfish scheme turns TLS off.
	Address string `json:"address"`
	// CredentialsSecret names a Secret in fleet with the keys username and password.
	CredentialsSecret string `json:"credentialsSecret"`
	// CABundle holds the PEM certificates that Metalbus trusts for this BMC. The back
	// end has its own.
	CABundle string `json:"caBundle,omitempty"`
	// Insecure accepts any certificate.
	Insecure bool `json:"insecure,omitempty"`
}

// The keys of a BMC's Secret.
const (
	BMCUsernameKey = "username"
	BMCPasswordKey = "password"
)

// HostPort is a network port as the operator states it.
type HostPort struct {
	// MAC is stored in lower case, with colons.
	MAC string `json:"mac"`
	// Name is what an instance's attachment calls the port.
	Name string `json:"name,omitempty"`
	// Switch is the name, or the MAC address, of the switch where the cable ends.
	Switch     string `json:"switch,omitempty"`
	SwitchPort string `json:"switchPort,omitempty"`
	// Bond names the port group that the port is in.
	Bond string `json:"bond,omitempty"`
	// Provisioning marks a port that the host is imaged over. If none has it, a host
	// that is enrolled uses its first.
	Provisioning bool `json:"provisioning,omitempty"`
}

// Maintenance is the operator's request to take a host out of use.
type Maintenance struct {
	// Reason is shown to the host's tenant.
	Reason string `json:"reason"`
	// StartsAt is when the host is shut down. Without it that is at once.
	StartsAt *time.Time `json:"startsAt,omitempty"`
}

// HostStage is how far an enrolment or a retirement has come. It is empty in between.
type HostStage string

// The values of HostStage.
const (
	// StageRegistering is recorded before the back end is given the host.
	StageRegistering HostStage = "Registering"
	// StageVerifying lasts until the back end has logged in to the BMC.
	StageVerifying HostStage = "Verifying"
	// StageToErase lasts until the host is inspected and erased.
	StageToErase HostStage = "ToErase"
	// StageToAdopt leaves the host as it is until an instance adopts it.
	StageToAdopt HostStage = "ToAdopt"
	// StageRemoving is recorded before the host is taken out of the back end.
	StageRemoving HostStage = "Removing"
	StageRetired  HostStage = "Retired"
)

// Enrolment is what the back end has been told of a host.
type Enrolment struct {
	// Found is true if the back end had the server already.
	Found bool `json:"found,omitempty"`
	// As is the spec.enrol that was taken up.
	As Enrol `json:"as,omitempty"`
	// Digest stands for the BMC's address and the ports that it was last given, and
	// LoginDigest for the login.
	Digest      string `json:"digest,omitempty"`
	LoginDigest string `json:"loginDigest,omitempty"`
	// Amending is true while a change of those has not been passed on.
	Amending bool `json:"amending,omitempty"`
}

// Inspection is about the inspections that Metalbus runs.
type Inspection struct {
	// Due keeps the host from instances until it has been inspected.
	Due bool `json:"due,omitempty"`
	// Trigger is the last spec.inspectTrigger that was answered.
	Trigger int64 `json:"trigger,omitempty"`
	// Serial counts those that ended well, the last at FinishedAt.
	Serial     int64     `json:"serial,omitempty"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// The conditions that report on a host's way into and out of the fleet.
const (
	// ConditionEnrolled says which step of the enrolment is under way, or what stops it.
	ConditionEnrolled = "Enrolled"
	// ConditionInspected reports on the last inspection that Metalbus ran.
	ConditionInspected = "Inspected"
	// ConditionRetired is present once the host is to be retired.
	ConditionRetired = "Retired"
)
