//go:build linux

package linux

import (
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/jobswitch"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
)

func (s SwitchSettings) driver() (fabric.Switch, error) {
	if s.Jobs != nil {
		driver, err := jobswitch.New(*s.Jobs, s.Isolation.VLAN)
		if err != nil {
			return nil, fmt.Errorf("jobs.%w", err)
		}
		return driver, nil
	}
	driver, err := ovs.NewSwitch(*s.OVS, s.Isolation.VLAN)
	if err != nil {
		return nil, fmt.Errorf("ovs.%w", err)
	}
	return driver, nil
}

// UseJobs implements jobs.User.
func (d *Driver) UseJobs(manager string, t *jobs.Tracker) error {
	panel, ok := d.panel.(*switchPanel)
	if !ok {
		return nil
	}
	for _, sw := range panel.switches {
		if user, ok := sw.Switch.(jobs.User); ok {
			if err := user.UseJobs(manager, t); err != nil {
				return failed(sw.label, err)
			}
		}
	}
	return nil
}

// Actions implements jobs.User.
func (d *Driver) Actions() []string {
	if panel, ok := d.panel.(*switchPanel); ok {
		for _, sw := range panel.switches {
			if user, ok := sw.Switch.(jobs.User); ok {
				return user.Actions() // every such switch has the same
			}
		}
	}
	return nil
}

var _ jobs.User = (*Driver)(nil)
