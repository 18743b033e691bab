package site

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// Occupy has someone else deploy a free host, and returns once Metalbus has seen that.
func (s *Site) Occupy(host string) {
	s.t.Helper()
	Await(s.Admin, host, func(h *api.Host) bool { return resource.Obstacle(h) == "" && h.Status.IsTrue(api.ConditionWired) })
	require.NoError(s.t, s.Rack.Occupy(host))
	require.NoError(s.t, records.AwaitComparison(s.Ctx(), s.Daemon.Log))
	Await(s.Admin, host, In[*api.Host](api.PhaseUnavailable))
}

// Adoption returns the least that adopts a host, with the changes applied.
func Adoption(name, host string, changes ...func(*api.InstanceSpec)) *api.Instance {
	i := Named(name, &api.Instance{Spec: api.InstanceSpec{Adopt: &api.Adoption{Host: host}}})
	for _, change := range changes {
		change(&i.Spec)
	}
	return i
}

// Maintenance asks for a host's maintenance. With nil it starts at once.
func Maintenance(host string, at *time.Time) *api.Host {
	return Named(host, &api.Host{Spec: api.HostSpec{Maintenance: &api.Maintenance{Reason: "new DIMM", StartsAt: at}}})
}

// Restore ends a host's maintenance.
func (u *User) Restore(host string) {
	u.t.Helper()
	outcome, err := u.Client.ApplyJSON(u.Ctx(), api.KindOf(&api.Host{}), host, []byte(`{"spec": {"maintenance": null}}`))
	require.NoError(u.t, err)
	u.Reach(outcome)
}

// Edited returns an instance with its stored spec, and the changes applied.
func (u *User) Edited(name string, changes ...func(*api.InstanceSpec)) *api.Instance {
	u.t.Helper()
	i := Named(name, &api.Instance{Spec: Get[*api.Instance](u, name).Spec})
	for _, change := range changes {
		change(&i.Spec)
	}
	return i
}
