package signon

import "github.com/metalbus/metalbus/pkg/api"

// termsOf gives what a member is found by.
func termsOf(m *api.Member) []string {
	switch {
	case m.Metadata.Deletion != nil:
	case m.Spec.Email != "":
		return []string{"email " + lowerASCII(m.Spec.Email)}
	case m.Spec.Group != "":
		return []string{"group " + m.Spec.Group}
	}
	return nil
}

// terms gives what the person may be found by.
func (p person) terms() (terms []string) {
	if p.verified {
		terms = append(terms, "email "+lowerASCII(p.email))
	}
	for _, group := range p.groups {
		terms = append(terms, "group "+group)
	}
	return terms
}

// membersOf gives the person's one member in each tenant.
func membersOf(p person, find func(term string) []*api.Member) map[string]*api.Member {
	byTenant := map[string]*api.Member{}
	for _, term := range p.terms() {
		for _, m := range find(term) {
			if other := byTenant[m.Metadata.Tenant]; other == nil || precedes(m, other) {
				byTenant[m.Metadata.Tenant] = m
			}
		}
	}
	return byTenant
}

// precedes puts the person's own member before any group's, and then the highest role first.
func precedes(a, b *api.Member) bool {
	switch {
	case (a.Spec.Email == "") != (b.Spec.Email == ""):
		return a.Spec.Email != ""
	case a.Spec.Role != b.Spec.Role:
		return a.Spec.Role.Includes(b.Spec.Role)
	}
	return a.Metadata.Name < b.Metadata.Name
}
