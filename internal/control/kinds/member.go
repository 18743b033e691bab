package kinds

import (
	"cmp"
	"net/mail"
	"slices"
	"strings"

	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.Member]{
	Scope:        Both,
	Example:      "{role: editor, email: ops@example.com}",
	DefaultQuota: 50,
	HeldBy:       []string{service.API},
	Validate:     (*Review).member,
	Columns: func(m *api.Member) []Column {
		return []Column{{"Role", string(m.Spec.Role)}, {"Email", m.Spec.Email}, {"Group", m.Spec.Group}}
	},
})

const maxSignInBytes = 254

func (r *Review) member(next, stored *api.Member) {
	spec, was := &next.Spec, cmp.Or(stored, &api.Member{}).Spec
	oneOf(r, "spec.role", spec.Role, api.RoleViewer, api.RoleEditor, api.RoleAdmin)
	if stored == nil {
		next.Status.Account = r.freeAccount()
	} else if stored.Status.Account == member.FirstViewer && spec.Role != was.Role && !r.Has("spec.role") {
		r.Add("spec.role", events.CodeImmutable, "cannot change, since this member's credentials were handed out as read-only: add another member")
	}
	r.signIn(spec)

	r.trigger("spec.revokeTrigger", &spec.RevokeTrigger, was.RevokeTrigger)
	// Whoever signed in by the old address or group must not stay in.
	if was.Email != "" && !strings.EqualFold(was.Email, spec.Email) || was.Group != "" && was.Group != spec.Group {
		spec.RevokeTrigger = max(spec.RevokeTrigger, was.RevokeTrigger+1)
	}
	if !r.atMost("spec.revoked", len(spec.Revoked), maxRevokedUsers) {
		return
	}
	for i, id := range spec.Revoked {
		if !nkeys.IsValidPublicUserKey(id) && !token.IsID(id) {
			r.Add(problem.Item("spec.revoked", i), events.CodeInvalid, "must be an id from `metalbus member list %s`", r.Name)
		}
	}
	// As a Tenant's, revocations only ever grow.
	spec.Revoked = slices.Compact(slices.Sorted(slices.Values(slices.Concat(spec.Revoked, was.Revoked))))
	if spec.RevokeTrigger > was.RevokeTrigger && stored != nil {
		spec.Revoked = nil
	}
	if len(spec.Revoked) > maxRevokedUsers {
		r.Add("spec.revoked", events.CodeTooLarge, "may have %d entries: revoke all the member's logins, which clears it", maxRevokedUsers)
	}
}

// freeAccount gives the lowest number that no member has, so that a tenant never
// has more accounts than it has had members at once.
func (r *Review) freeAccount() int {
	taken := map[int]bool{}
	find(r, func(m *api.Member) bool {
		taken[m.Status.Account] = true
		return false
	})
	number := member.FirstViewer + 1
	for taken[number] {
		number++
	}
	return number
}

func (r *Review) signIn(spec *api.MemberSpec) {
	r.text("spec.group", spec.Group, maxSignInBytes)
	r.text("spec.email", spec.Email, maxSignInBytes)
	if spec.Email != "" && !r.Has("spec.email") {
		if address, err := mail.ParseAddress(spec.Email); err != nil || address.Address != spec.Email {
			r.Add("spec.email", events.CodeInvalid, "must be an address such as ops@example.com")
		}
	}
	if spec.Email != "" && spec.Group != "" {
		r.Add("spec.group", events.CodeInvalid, "cannot be given together with spec.email")
	}
	// A sign-in must lead to one member of a tenant.
	for field, same := range map[string]func(api.MemberSpec) bool{
		"spec.email": func(other api.MemberSpec) bool { return spec.Email != "" && strings.EqualFold(other.Email, spec.Email) },
		"spec.group": func(other api.MemberSpec) bool {
			return spec.Email == "" && spec.Group != "" && other.Group == spec.Group
		},
	} {
		if other, found := find(r, func(m *api.Member) bool {
			return m.Metadata.Name != r.Name && m.Metadata.Deletion == nil && same(m.Spec)
		}); found {
			r.Add(field, events.CodeConflict, "already signs in as member %s", other.Metadata.Name)
		}
	}
}
