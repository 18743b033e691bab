// Package jobswitch sets the ports of any switch that a playbook can.
package jobswitch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Settings say which switch is meant.
type Settings struct {
	// Host is the switch's name in Ansible's inventory.
	Host string `json:"host"`
	// Uplinks lead to other switches or to the gateway. They are never changed,
	// and the VLANs that they trunk do not count as in use.
	Uplinks []string `json:"uplinks,omitempty"`
}

// Switch implements fabric.Switch.
type Switch struct {
	settings      Settings
	isolationVLAN int
	tracker       *jobs.Tracker
	// unguarded is true if the last query showed a port on a subnet with no word of guards.
	unguarded atomic.Bool
}

// New contacts nothing.
func New(s Settings, isolationVLAN int) (*Switch, error) {
	if s.Host == "" {
		return nil, errors.New("host: give the switch's name in Ansible's inventory")
	}
	return &Switch{settings: s, isolationVLAN: isolationVLAN}, nil
}

// UseJobs implements jobs.User.
func (s *Switch) UseJobs(_ string, t *jobs.Tracker) error {
	if s.tracker = t; t == nil {
		return jobs.ErrNoRunner
	}
	return nil
}

// Actions implements jobs.User. It leaves out the one that only bonds and tags need.
func (s *Switch) Actions() []string { return []string{jobs.SetSwitchPort, jobs.QuerySwitchPorts} }

func (s *Switch) key(port string) jobs.Key {
	return jobs.KeyOf("switch", s.settings.Host, "port", port)
}

func (s *Switch) asked(ctx context.Context, port string) (in Inputs, err error) {
	err = s.tracker.Asked(ctx, s.key(port), &in)
	return in, err
}

// Port launches nothing. It gives what the port was last asked to be, also while
// that job runs or has failed, so the caller goes on to SetPort and adopts it.
// A port that was never set is in no VLAN.
func (s *Switch) Port(ctx context.Context, name string) (fabric.SwitchPort, error) {
	asked, err := s.asked(ctx, name)
	return asked.outcome(name).described(), err
}

// SetPort implements fabric.Switch.
func (s *Switch) SetPort(ctx context.Context, name string, to fabric.Access) error {
	asLink := len(to.Bond) > 1 || len(to.Tagged) > 0
	var bonded []string
	for _, member := range members(name, to) {
		asked, err := s.asked(ctx, member)
		switch was := asked.outcome(member); {
		case err != nil:
			return err
		case slices.Contains(s.settings.Uplinks, member):
			return fmt.Errorf("port %s is left alone, as it is an uplink: check the host's local_link_connection", member)
		case was.HostID != "" && was.HostID != to.HostID:
			return fmt.Errorf("port %s is left alone, as it is on a subnet for host %s: check the host's local_link_connection", member, was.HostID)
		}
		// Only the playbook that made a bond or a trunk can be trusted to undo it.
		asLink = asLink || asked.Link != nil
		bonded = append(bonded, asked.outcome(member).Bond...)
	}
	// Members that are left over go first: afterwards no record would lead to them.
	for _, other := range bonded {
		asked, err := s.asked(ctx, other)
		if was := asked.outcome(other); err == nil && was.HostID == to.HostID && was.Bond != nil && !slices.Contains(members(name, to), other) {
			err = s.run(ctx, other, fabric.Access{HostID: to.HostID}, true)
		}
		if err != nil {
			return err
		}
	}
	return s.run(ctx, name, to, asLink)
}

// run does a bond's job once for each member, so that each has a record of it, and no
// earlier job of a member's can end after it.
func (s *Switch) run(ctx context.Context, name string, to fabric.Access, asLink bool) error {
	job := jobs.Job{Template: s.tracker.Template(jobs.SetSwitchPort), Inputs: s.inputs(name, to, asLink), Confirms: true}
	if asLink {
		job.Template = s.tracker.Template(jobs.SetSwitchLink)
	}
	if to.Isolated() {
		job.Intent = jobs.Withdraw
	}
	for _, member := range members(name, to) {
		job.Key = s.key(member)
		if err := s.tracker.Run(ctx, job); err != nil {
			return err
		}
	}
	return nil
}

// Ports asks the switch. A port that has drifted is set again by its next SetPort.
func (s *Switch) Ports(ctx context.Context) ([]fabric.SwitchPort, error) {
	began := time.Now()
	found, err := jobs.Ask(ctx, s.tracker, jobs.Query[[]Port]{
		Key: jobs.KeyOf("switch", s.settings.Host), Template: s.tracker.Template(jobs.QuerySwitchPorts),
		Inputs: Inputs{Switch: s.settings.Host}, Artifact: "ports", Check: checkPorts,
	})
	if err != nil {
		return nil, err
	}
	var ports []fabric.SwitchPort
	unguarded := false
	for _, port := range found {
		if slices.Contains(s.settings.Uplinks, port.Name) {
			port.Tagged = nil
		}
		asked, err := s.asked(ctx, port.Name)
		if err == nil && asked.setting().Name != "" && drifted(port, asked) {
			err = s.tracker.Redo(ctx, s.key(port.Name), began)
		}
		if err != nil {
			return nil, err
		}
		unguarded = unguarded || port.Guarded == nil && asked.outcome(port.Name).HostID != ""
		ports = append(ports, port.described())
	}
	s.unguarded.Store(unguarded)
	return ports, nil
}

func drifted(port Port, asked Inputs) bool {
	is, want := port.described(), asked.outcome(port.Name).described()
	return is.VLAN != want.VLAN || !slices.Equal(is.Tagged, want.Tagged) || !slices.Equal(is.Bond, want.Bond) ||
		port.Guarded != nil && !*port.Guarded && !asked.setting().Isolated
}

// Unguarded implements fabric.Switch, from what the last query showed. It launches nothing.
func (s *Switch) Unguarded(context.Context) (why string, _ error) {
	if s.unguarded.Load() {
		why = "its playbooks report no guards, so have them heed `gateways` and publish `guarded`"
	}
	return why, nil
}
