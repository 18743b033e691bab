package fabric

import "context"

// Groups is a manager that builds something for a security group by itself.
// Hosts' ports get their rules with Wire either way.
type Groups interface {
	// EnsureGroup replaces the rules that the same ID had before.
	EnsureGroup(ctx context.Context, g Group) error
	// RemoveGroup is given no subnets and no rules.
	RemoveGroup(ctx context.Context, g Group) error
}

// PartialGroups is a Groups that cannot express every rule.
type PartialGroups interface {
	// Omits reports whether a rule for the protocol opens nothing.
	Omits(protocol string) bool
}

// Group is a SecurityGroup. ID is its uid.
type Group struct {
	ID string
	// Name is a DNS label, and is unique within the network.
	Name    string
	Network Network
	// Subnets has the IDs, in order, of the network's subnets that have been
	// built. One that is being deleted may be gone already.
	Subnets []string
	// Ingress and Egress mean what they do in an Attachment.
	Ingress, Egress []Rule
}
