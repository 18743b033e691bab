package fabric

import "errors"

// ErrRangeReserved is for a subnet that overlaps addresses which the manager keeps for itself.
var ErrRangeReserved = errors.New("the range is reserved")

// Role is the part that a manager plays in a NetworkClass.
type Role string

// The values of Role.
const (
	RoleFabric Role = "fabric"
	RoleK8s    Role = "k8s"
)

// Manager is a driver under the name by which classes know it.
type Manager struct {
	Name string
	Role Role
	// Capabilities are among ipv4, ipv6 and dualStack.
	Capabilities []string
	Driver       Networks
}

// Accept is the operator's consent to less isolation than Metalbus gives by default.
type Accept struct {
	// SharedProvisioningNetwork lets hosts on the provisioning network reach one
	// another, although one of them may be running a tenant's system.
	SharedProvisioningNetwork bool `json:"sharedProvisioningNetwork,omitempty"`
}
