package site

import (
	"slices"

	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

// BMCLogin returns the Secret that Spare names for a machine.
func BMCLogin(machine, password string) *api.Secret {
	data := map[string]string{api.BMCUsernameKey: hardware.BMCUser, api.BMCPasswordKey: password}
	return Named("bmc-"+machine, &api.Secret{Spec: api.SecretSpec{Data: data}})
}

// Machine returns a copy of one of the rack's.
func (s *Site) Machine(name string) hardware.Machine {
	all := s.Rack.Machines()
	return all[slices.IndexFunc(all, func(m hardware.Machine) bool { return m.Name == name })]
}

// Spare returns the Host that enrols a machine and erases it, with the changes applied.
func (s *Site) Spare(machine string, changes ...func(*api.HostSpec)) *api.Host {
	h := Named(machine, &api.Host{Spec: api.HostSpec{
		Enrol: api.EnrolErase, HostType: hardware.ResourceClass, BMC: &api.BMC{Address: s.Rack.BMCAddress(machine), CredentialsSecret: "bmc-" + machine},
	}})
	for _, p := range s.Machine(machine).Ports {
		h.Spec.Ports = append(h.Spec.Ports, api.HostPort{MAC: p.MAC, Name: p.Name, Switch: cabling.SwitchName, SwitchPort: p.SwitchPort})
	}
	for _, change := range changes {
		change(&h.Spec)
	}
	return h
}

// Enrol applies a Spare with the right login, and returns it once that has gone as far as it can.
func (s *Site) Enrol(machine string, changes ...func(*api.HostSpec)) *api.Host {
	s.t.Helper()
	return s.Admin.Reach(s.Admin.Apply(BMCLogin(machine, s.Machine(machine).Password), s.Spare(machine, changes...))).(*api.Host)
}

// Retirement asks for a host's.
func Retirement(host string) *api.Host {
	return Named(host, &api.Host{Spec: api.HostSpec{Retired: new(true)}})
}
