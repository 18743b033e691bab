// Package jobswitch sets the ports of any switch that a playbook can.
package jobswitch

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// Inputs is the variable `metalbus`.
type Inputs struct {
	Switch string   `json:"switch"`
	Port   *Setting `json:"port,omitempty"`
}

// Setting is what a port is to be.
type Setting struct {
	Name string `json:"name"`
	VLAN int    `json:"vlan"`
	// Isolated ports are protected: the switch forwards nothing between them.
	Isolated bool `json:"isolated"`
	// Protected is set on the provisioning network, whose hosts must reach the
	// uplinks but not one another.
	Protected bool   `json:"protected,omitempty"`
	HostID    string `json:"host_id"`
	SubnetID  string `json:"subnet_id"`
}

// Port is an item of the artifact `ports`.
type Port struct {
	Name     string `json:"name"`
	VLAN     int    `json:"vlan"`
	Tagged   []int  `json:"tagged"`
	HostID   string `json:"host_id"`
	SubnetID string `json:"subnet_id"`
}

// Switch implements fabric.Switch.
type Switch struct {
	settings      Settings
	isolationVLAN int
	tracker       *jobs.Tracker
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

// Actions implements jobs.User.
func (s *Switch) Actions() []string { return []string{jobs.SetSwitchPort, jobs.QuerySwitchPorts} }

func (s *Switch) key(port string) jobs.Key {
	return jobs.KeyOf("switch", s.settings.Host, "port", port)
}

// Port launches nothing. It gives what the port was last asked to be, also while
// that job runs or has failed, so the caller goes on to SetPort and adopts it.
// A port that was never set is in no VLAN.
func (s *Switch) Port(ctx context.Context, name string) (fabric.SwitchPort, error) {
	asked := Inputs{Port: &Setting{}}
	err := s.tracker.Asked(ctx, s.key(name), &asked)
	port := fabric.SwitchPort{Name: name, VLAN: asked.Port.VLAN}
	if asked.Port.SubnetID != "" {
		port.HostID, port.SubnetID = asked.Port.HostID, asked.Port.SubnetID
	}
	return port, err
}

// SetPort implements fabric.Switch.
func (s *Switch) SetPort(ctx context.Context, name string, to fabric.Access) error {
	was, err := s.Port(ctx, name)
	switch {
	case err != nil:
		return err
	case len(to.Bond) > 0 || len(to.Tagged) > 0:
		return errors.New("the jobs driver sets no LACP bond and no tagged VLAN")
	case slices.Contains(s.settings.Uplinks, name):
		return fmt.Errorf("port %s is left alone, as it is an uplink: check the host's local_link_connection", name)
	case was.HostID != "" && was.HostID != to.HostID:
		return fmt.Errorf("port %s is left alone, as it is on subnet %s for host %s: check the host's local_link_connection", name, was.SubnetID, was.HostID)
	}
	want, intent := Setting{Name: name, VLAN: to.VLAN, Protected: to.SubnetID == "", HostID: to.HostID, SubnetID: to.SubnetID}, jobs.Apply
	if to.VLAN == 0 {
		want, intent = Setting{Name: name, VLAN: s.isolationVLAN, Isolated: true, HostID: to.HostID}, jobs.Withdraw
	}
	return s.tracker.Run(ctx, jobs.Job{
		Key: s.key(name), Template: s.tracker.Template(jobs.SetSwitchPort), Intent: intent,
		Inputs: Inputs{Switch: s.settings.Host, Port: &want}, Confirms: true,
	})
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
	for _, port := range found {
		if len(port.Tagged) == 0 || slices.Contains(s.settings.Uplinks, port.Name) {
			port.Tagged = nil
		}
		asked, err := s.Port(ctx, port.Name)
		if err == nil && asked.VLAN != 0 && (port.VLAN != asked.VLAN || port.Tagged != nil) {
			err = s.tracker.Redo(ctx, s.key(port.Name), began)
		}
		if err != nil {
			return nil, err
		}
		ports = append(ports, fabric.SwitchPort{Name: port.Name, VLAN: port.VLAN, Tagged: port.Tagged, HostID: port.HostID, SubnetID: port.SubnetID})
	}
	return ports, nil
}

// Unguarded implements fabric.Switch.
func (s *Switch) Unguarded(context.Context) (string, error) {
	return "its playbooks set no guards", nil
}

// checkPorts refuses an empty list, which would make every VLAN look free.
func checkPorts(ports []Port) error {
	if len(ports) == 0 || slices.ContainsFunc(ports, func(p Port) bool { return p.Name == "" }) {
		return errors.New("it must list the switch's ports, each with a name")
	}
	return nil
}
