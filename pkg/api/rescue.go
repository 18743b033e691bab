package api

// Rescue is how far a rescue has come. It is present from before the installed
// system is shut down until the back end boots from the disk again.
type Rescue struct {
	State RescueState `json:"state"`
	// Serial tells this start of the rescue system from earlier ones.
	Serial int64 `json:"serial,omitempty"`
	// Failure is why the rescue system did not start. A restart tries again.
	Failure string `json:"failure,omitempty"`
}

// RescueState is what the host of an instance in rescue is doing.
type RescueState string

// The values of RescueState.
const (
	// RescueOff is a host that is off, or is being powered off.
	RescueOff RescueState = "Off"
	// RescueBooting is one that loads the rescue system on the provisioning network.
	RescueBooting RescueState = "Booting"
	// RescueRunning is one that runs it. Its ports then move to the tenant's subnets.
	RescueRunning RescueState = "Running"
	// RescueEnding is one that the back end is turning back to its disk.
	RescueEnding RescueState = "Ending"
)

// PhaseRescue is an instance whose host runs the rescue system, on the instance's addresses.
const PhaseRescue Phase = "Rescue"

// ConditionRescued is present, and false, if the back end cannot rescue the
// instance's host. The installed system is then left as it is.
const ConditionRescued = "Rescued"

// RescueUser is whom the tenant's keys log in as, on a rescue system.
const RescueUser = "root"
