package leaves

import (
	"fmt"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/jobswitch"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
)

// Settings is a manager's `switching`.
type Settings struct {
	// VLANs are given to subnets.
	VLANs            fabric.VLANRange `json:"vlans"`
	ProvisioningVLAN int              `json:"provisioningVLAN"`
	Switches         []Switch         `json:"switches"`
}

// Switch is one switch, with exactly one driver.
type Switch struct {
	// Name and ID are matched, in any letter case, with an interface's
	// SwitchName and SwitchID. One of them is enough.
	Name string `json:"name,omitempty"`
	ID   string `json:"id,omitempty"`
	// ProvisioningVLAN takes the place of Settings' for this switch's hosts. Protection
	// ends at the edge of a switch, so only a VLAN each keeps two switches' hosts apart.
	ProvisioningVLAN int                 `json:"provisioningVLAN,omitempty"`
	Isolation        Isolation           `json:"isolation"`
	OVS              *ovs.Settings       `json:"ovs,omitempty"`
	Jobs             *jobswitch.Settings `json:"jobs,omitempty"`
}

// Isolation is how a switch cuts a port off.
type Isolation struct {
	// Method is isolateProtected, the default.
	Method string `json:"method,omitempty"`
	// VLAN is used for nothing else. Protection ends at the edge of a switch, so
	// each switch has its own.
	VLAN int `json:"vlan"`
}

// isolateProtected parks ports in a VLAN, as protected ports, between which a
// switch forwards nothing.
const isolateProtected = "protected"

func (s Switch) driver() (fabric.Switch, error) {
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

func (s Settings) problems(accept fabric.Accept) []error {
	var problems []error
	add := func(format string, args ...any) {
		problems = append(problems, fmt.Errorf("switching."+format, args...))
	}
	if err := s.VLANs.Check(); err != nil {
		add("vlans: %w", err)
	}
	reserved := map[int]string{}
	reserve := func(field string, vlan int) {
		switch {
		case !fabric.UsableVLANs.Has(vlan):
			add("%s: %d is not a VLAN from 1 to 4094", field, vlan)
		case s.VLANs.Has(vlan):
			add("%s: VLAN %d lies in the range for subnets", field, vlan)
		case reserved[vlan] != "":
			add("%s: VLAN %d is also %s; each needs its own", field, vlan, reserved[vlan])
		}
		reserved[vlan] = field
	}
	reserve("provisioningVLAN", s.ProvisioningVLAN)
	if len(s.Switches) == 0 {
		add("switches: list the switches that hosts are cabled to")
	}
	known := map[string]bool{}
	for i, sw := range s.Switches {
		keys := switchKeys(sw.ID, sw.Name)
		if len(keys) == 0 {
			add("switches[%d]: give a name or an id", i)
		}
		for _, key := range keys {
			if known[key] {
				add("switches[%d]: an earlier switch has the same %s", i, key)
			}
			known[key] = true
		}
		if m := sw.Isolation.Method; m != "" && m != isolateProtected {
			add("switches[%d].isolation.method: %q is unknown (there is: %s)", i, m, isolateProtected)
		}
		reserve(fmt.Sprintf("switches[%d].isolation.vlan", i), sw.Isolation.VLAN)
		if sw.ProvisioningVLAN != 0 {
			reserve(fmt.Sprintf("switches[%d].provisioningVLAN", i), sw.ProvisioningVLAN)
		} else if len(s.Switches) > 1 && !accept.SharedProvisioningNetwork {
			add("switches[%d].provisioningVLAN: give each switch its own, or hosts on different switches reach one another on the "+
				"provisioning network; accept.sharedProvisioningNetwork allows that", i)
		}
		if (sw.OVS == nil) == (sw.Jobs == nil) {
			add("switches[%d]: give a driver, and only one (there are: jobs, ovs)", i)
		}
	}
	return problems
}

// switchKeys gives the keys by which a switch is found. An id is often a MAC,
// in any of its spellings.
func switchKeys(id, name string) []string {
	var keys []string
	if id != "" {
		keys = append(keys, "id "+strings.NewReplacer(":", "", "-", "", ".", "").Replace(strings.ToLower(id)))
	}
	if name != "" {
		keys = append(keys, "name "+strings.ToLower(name))
	}
	return keys
}
