package api

// Member is a person or a program that acts for a tenant, or in fleet for the
// operator. Every credential and token belongs to one, and ends with it.
type Member struct {
	Header
	Spec   MemberSpec   `json:"spec"`
	Status MemberStatus `json:"status,omitzero"`
}

// Common implements Object.
func (m *Member) Common() *Status { return &m.Status.Status }

// MemberSpec is what a member may do, and who can sign in as it.
type MemberSpec struct {
	// Role is viewer, editor or admin. A change holds at once, for all the
	// member's credentials and tokens.
	Role Role `json:"role"`
	// Email is the verified address that signs in as this member, through single sign-on.
	Email string `json:"email,omitempty"`
	// Group is the identity provider's group whose people sign in as this member.
	// It cannot be given together with Email.
	Group string `json:"group,omitempty"`
	// RevokeTrigger revokes all the member's credentials and tokens when it is raised.
	RevokeTrigger int64 `json:"revokeTrigger,omitempty"`
	// Revoked are the ids of single revoked credentials and tokens. An update
	// adds to them, and a raised RevokeTrigger clears them.
	Revoked []string `json:"revoked,omitempty"`
}

// MemberStatus says where a member logs in.
type MemberStatus struct {
	Status
	// Account is which of the tenant's NATS accounts is the member's. 1 and 2
	// belong to the two members that a tenant begins with.
	Account int `json:"account,omitempty"`
}

// Role is what a member may do. Each role can do all that the one before it can.
type Role string

// The values of Role.
const (
	// RoleViewer reads.
	RoleViewer Role = "viewer"
	// RoleEditor also changes resources, and types into consoles.
	RoleEditor Role = "editor"
	// RoleAdmin also manages members, credentials and tokens, and reads the audit trail.
	RoleAdmin Role = "admin"
)

// Includes reports whether r can do all that other can.
func (r Role) Includes(other Role) bool {
	rank := map[Role]int{RoleViewer: 1, RoleEditor: 2, RoleAdmin: 3}
	return rank[r] >= max(rank[other], 1)
}
