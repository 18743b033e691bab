package member

import (
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// Kind is Member.
var Kind = api.KindOf(&api.Member{})

// The accounts of a tenant's two first members. They are those in which releases
// without members put all credentials, so these belong to the first members.
const (
	FirstWriter = 1
	FirstViewer = 2
)

const (
	// ConditionCreated remembers that a tenant got its first members, so that those
	// which it removes stay removed. For fleet, the setup step FleetCreated does.
	ConditionCreated = "MembersCreated"
	FleetCreated     = "fleet-members"
	// ConditionDefaults does so for a tenant's default network. It is set after
	// ConditionCreated, so a tenant that has only this one is from an earlier release.
	ConditionDefaults = "DefaultsCreated"
)

// Fleet stands for the operator where a Tenant is asked for.
func Fleet() *api.Tenant {
	return &api.Tenant{Header: api.Header{Metadata: api.Metadata{Name: api.Fleet}}}
}

// Roster is a tenant with the members that may log in.
type Roster struct {
	Tenant  *api.Tenant
	Members []*api.Member
}

// First gives the members that a tenant begins with.
func First(tenant *api.Tenant) Roster {
	writer := api.RoleAdmin
	if tenant.Status.IsTrue(ConditionDefaults) && !tenant.Status.IsTrue(ConditionCreated) {
		writer = api.RoleEditor // its credentials gain no rights
	}
	first := func(role api.Role, account int) *api.Member {
		uid := uuid.NewSHA1(uuid.NameSpaceURL, []byte(tenant.Metadata.UID+"/member/"+strconv.Itoa(account))).String()
		return &api.Member{
			Header: api.Header{Metadata: api.Metadata{Tenant: tenant.Metadata.Name, Name: string(role), UID: uid, Generation: 1}},
			Spec:   api.MemberSpec{Role: role}, Status: api.MemberStatus{Account: account},
		}
	}
	return Roster{Tenant: tenant, Members: []*api.Member{first(writer, FirstWriter), first(api.RoleViewer, FirstViewer)}}
}

// Directory finds members in the view. A tenant's first members count before they
// are stored, so that no login fails in an upgrade. One that is being deleted does not.
type Directory struct{ Log *eventlog.Log }

// Tenant gives nil for one that does not exist. The fleet always does.
func (d Directory) Tenant(name string) *api.Tenant {
	if name == api.Fleet {
		return Fleet()
	}
	tenant, _ := eventlog.Get[*api.Tenant](d.Log, api.Fleet, name)
	return tenant
}

// Unstored gives those of the tenant's first members that are still to be stored.
func (d Directory) Unstored(tenant *api.Tenant) []*api.Member {
	if tenant == nil || tenant.Status.IsTrue(ConditionCreated) || tenant.Metadata.Name == api.Fleet && records.Done(d.Log, FleetCreated) {
		return nil
	}
	return slices.DeleteFunc(First(tenant).Members, func(m *api.Member) bool {
		stored := d.Log.Peek(resource.KeyOf(m))
		return stored.Exists() || stored.Object != nil && stored.Object.Head().Metadata.UID == m.Metadata.UID
	})
}

// Get gives nil if there is no such member.
func (d Directory) Get(tenant, name string) *api.Member {
	// These are read first, or one that is stored in between would be missed.
	for _, m := range d.Unstored(d.Tenant(tenant)) {
		if m.Metadata.Name == name {
			return m
		}
	}
	if m, exists := eventlog.Get[*api.Member](d.Log, tenant, name); exists && !resource.Deleting(m) {
		return m
	}
	return nil
}

// firstNames are all that First gives.
var firstNames = []string{string(api.RoleAdmin), string(api.RoleEditor), string(api.RoleViewer)}

// Named is Get, where no name means one of the tenant's first members.
func (d Directory) Named(tenant, name string, viewer bool) *api.Member {
	if name != "" {
		return d.Get(tenant, name)
	}
	for _, name := range firstNames {
		if m := d.Get(tenant, name); m != nil && m.Status.Account <= FirstViewer && (m.Status.Account == FirstViewer) == viewer {
			return m
		}
	}
	return nil
}

// Roster reads the tenant's members anew. stored need only have the right names.
func (d Directory) Roster(tenant *api.Tenant, stored []*api.Member) Roster {
	names, roster := slices.Clone(firstNames), Roster{Tenant: tenant}
	for _, m := range stored {
		names = append(names, m.Metadata.Name)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if m := d.Get(tenant.Metadata.Name, name); m != nil {
			roster.Members = append(roster.Members, m)
		}
	}
	return roster
}

// Role gives false once the caller's member is removed, also if another has its name.
func (d Directory) Role(c Caller) (api.Role, bool) {
	if c == (Caller{}) || c == Key {
		return api.RoleAdmin, true
	}
	if m := d.Get(c.Tenant, c.Name); m != nil && m.Metadata.UID == c.UID {
		return m.Spec.Role, true
	}
	return "", false
}
