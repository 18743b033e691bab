package config

import (
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// stepReasons are the reasons that a step can put in a condition. A test compares
// them with the tables of docs/troubleshooting.md.
var stepReasons = strings.Fields(`
	AccountUnavailable AddressInUse Adopted Adopting AdoptionFailed AllHostsTried AlreadyAttached Applying Attaching AwaitingAddresses AwaitingExternalAddress
	AwaitingLease AwaitingMembers BMCUnreachable BackendError Booting CancelingTemplate CheckingImage ConfigDriveFailed ConsentMissing
	Deleted Deleting DeletingMembers DeployFailed DeployQueued DetachFailed Detached Detaching Disputed DuplicateDefault EraseDue
	ExpiresSoon ExpiryPutOff Halted HostLeft ImageKept InUse InstanceFailed InterfaceMissing InvalidAddress InvalidRange
	JobArtifactsHidden JobArtifactsMalformed JobArtifactsMissing JobCanceled JobError JobFailed JobPurged JobRefused JobRunnerError
	JobTemplateUnusable JobTimedOut JobUnsafeText JobVariablesDropped Maintenance ManagerError MemberRefused MembersFailed
	MembersProtected Missing MissingCapability MixedManagers NetworkMissing NoDefaultClass NoFabricManager NoHostAvailable NoIngressRule NoManager
	NoPool NoSegmentFree NotAttached NotEmpty NotQuarantined NotSupported NotTakenUp OutsideNetwork Overlap PoolFull PowerFailed
	PoweredOff PoweringOff PoweringOn Protected QuotaExceeded Recovering Reinstalling RemovingDefaults RemovingExternalAddress
	RepairRequested RequestFailed RequestRejected RequestUnanswered Requested ReservationShort RollingOut RolloutStopped RunningTemplate Scaling Scheduled SecretInvalid SecretMissing
	InRescue RescueFailed RescueRefused Rescuing Unrescuing
	SharedNetworkInUse ShuttingDown StreamsUnavailable SubnetFull TakenByAnother TemplateNotAllowed UndoingTemplate UnknownManager WaitingForAddress
	WaitingForHost WipeBudgetSpent WipeFailed Wiped Wiping WritingImage WrongNetwork
	Inspecting InspectionFailed`)

// IsStepReason reports whether janitor.expected can time a step by the reason.
func IsStepReason(reason string) bool {
	return slices.Contains(stepReasons, reason) || slices.ContainsFunc(api.Kinds(), func(k api.Kind) bool {
		return reason == k.Name+"NotFound" || reason == k.Name+"NotReady" || reason == k.Name+"Deleting"
	})
}
