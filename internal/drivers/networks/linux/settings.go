package linux

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/jobswitch"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
)

// defaultNamespaceDir is where `ip netns` looks, so its commands work on networks.
const defaultNamespaceDir = "/run/netns"

// Settings configures the gateway. With Switching it is in switch mode. Without,
// it is in bridge mode: each host's cable ends in the gateway's namespace, as
// the link that the interface's SwitchPort names.
type Settings struct {
	// NamespaceDir is the folder in which networks' namespaces are pinned.
	NamespaceDir string `json:"namespaceDir,omitempty"`
	// GatewayNamespace is the path of the gateway's network namespace. Empty is
	// the process's own.
	GatewayNamespace string `json:"gatewayNamespace,omitempty"`
	// Uplink is the link to the outside, on which IPv4 forwarding must be on.
	// Without one there are no external addresses.
	Uplink string `json:"uplink,omitempty"`
	// Blocked are CIDR ranges behind the uplink that tenants exchange no packet
	// with. Link-local and metadata addresses always are, and private ones unless
	// they are allowed.
	Blocked []string `json:"blocked,omitempty"`
	// Allowed are private ranges behind the uplink that tenants may reach and be
	// reached from. Blocked wins over it.
	Allowed []string `json:"allowed,omitempty"`
	// ProvisioningBridge is the site's Linux bridge for the provisioning
	// network, in bridge mode.
	ProvisioningBridge string `json:"provisioningBridge,omitempty"`
	// ReservedLinks look like hosts' cables but are not, such as the provisioning
	// bridge's own cable. They are never changed.
	ReservedLinks []string   `json:"reservedLinks,omitempty"`
	Switching     *Switching `json:"switching,omitempty"`
	// Accept is needed for several switches that share the provisioning VLAN.
	Accept fabric.Accept `json:"accept,omitzero"`
}

// Switching configures switch mode.
type Switching struct {
	// Trunk is the gateway's own Open vSwitch bridge. Its ovs-vswitchd runs in
	// the gateway's namespace.
	Trunk ovs.Settings `json:"trunk"`
	// VLANs are given to subnets.
	VLANs            fabric.VLANRange `json:"vlans"`
	ProvisioningVLAN int              `json:"provisioningVLAN"`
	Switches         []SwitchSettings `json:"switches"`
}

// SwitchSettings is one switch, with exactly one driver.
type SwitchSettings struct {
	// Name and ID are matched, in any letter case, with an interface's
	// SwitchName and SwitchID. One of them is enough.
	Name string `json:"name,omitempty"`
	ID   string `json:"id,omitempty"`
	// ProvisioningVLAN takes the place of Switching's for this switch's hosts. Protection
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

// alwaysBlocked holds what is no unicast host outside, and the metadata services.
var alwaysBlocked = append(fabric.MustParseRanges("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3"), fabric.MetadataRanges...)

// checkAllowed refuses a range that would open nothing.
func checkAllowed(allowed, blocked []netip.Prefix) error {
	for i, open := range allowed {
		for _, closed := range blocked {
			if closed.Contains(open.Addr()) && closed.Bits() <= open.Bits() {
				return fmt.Errorf("allowed[%d]: %s lies in %s, which stays blocked", i, open, closed)
			}
		}
	}
	return nil
}

func (s Settings) validate() error {
	var problems config.Problems
	if !filepath.IsAbs(s.NamespaceDir) {
		problems = append(problems, fmt.Errorf("namespaceDir: %q is not an absolute path", s.NamespaceDir))
	}
	for _, link := range [][2]string{{"uplink", s.Uplink}, {"provisioningBridge", s.ProvisioningBridge}} {
		if err := checkLinkName(link[1]); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", link[0], err))
		}
	}
	problems.Refuse(s.Uplink != "" && s.Uplink == s.ProvisioningBridge, "uplink: is the provisioning bridge, which tenants must not reach")
	if s.Switching == nil {
		return errors.Join(problems...)
	}
	problems.Refuse(s.ProvisioningBridge != "", "provisioningBridge: is for bridge mode; with switching, provisioningVLAN takes its place")
	problems.Refuse(s.Uplink != "" && len(s.Blocked) == 0, "blocked: list the provisioning network's range, or tenants may reach it through the uplink")
	return errors.Join(append(problems, s.Switching.problems(s.Accept)...)...)
}

func (s Switching) problems(accept fabric.Accept) []error {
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
