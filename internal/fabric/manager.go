package fabric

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
	// Capabilities are among ipv4, ipv6, dualStack and dpuSupport.
	Capabilities []string
	Driver       Networks
}
