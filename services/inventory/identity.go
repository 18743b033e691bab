package inventory

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// machine is what tells one server from another.
type machine struct {
	// uid is that of its Host, if it has one, and title names it in a message.
	uid, title string
	bmcs       []resource.BMCAddress
	resolved   bool
	ports      []api.Interface
	// seen has the MAC addresses that its BMC lists.
	seen []string
}

// controller is a BMC, however it is spelled. Redfish and IPMI on their usual ports are one.
type controller struct{ host, port string }

func controllerOf(a resource.BMCAddress) (c controller, system string) {
	c.host = strings.TrimSuffix(strings.ToLower(a.Host), ".")
	if ip, err := netip.ParseAddr(c.host); err == nil {
		c.host = ip.Unmap().WithZone("").String()
	}
	if port := strings.TrimLeft(a.Port, "0"); !slices.Contains([]string{"80", "443", "623"}, port) {
		c.port = port
	}
	return c, strings.ToLower(strings.Trim(a.System, "/"))
}

type cable struct{ switchName, port string }

func cablesOf(p api.Interface) (all []cable) {
	if p.SwitchPort != "" {
		all = append(all, cable{cmp.Or(p.SwitchName, p.SwitchID), p.SwitchPort}, cable{cmp.Or(p.SwitchID, p.SwitchName), p.SwitchPort})
	}
	return all
}

// machines finds a server among many, at a cost that does not grow with them.
type machines struct {
	bySystem map[controller]map[string][]*machine
	byMAC    map[string][]*machine
	bySeen   map[string][]*machine
	byCable  map[cable][]*machine
}

func newMachines() *machines {
	return &machines{
		bySystem: map[controller]map[string][]*machine{}, byMAC: map[string][]*machine{}, bySeen: map[string][]*machine{}, byCable: map[cable][]*machine{},
	}
}

func (all *machines) add(m *machine) {
	for _, address := range m.bmcs {
		c, system := controllerOf(address)
		if all.bySystem[c] == nil {
			all.bySystem[c] = map[string][]*machine{}
		}
		all.bySystem[c][system] = append(all.bySystem[c][system], m)
	}
	for _, p := range m.ports {
		all.byMAC[p.MAC] = append(all.byMAC[p.MAC], m)
		for _, c := range cablesOf(p) {
			all.byCable[c] = append(all.byCable[c], m)
		}
	}
	key := seenKey(m)
	all.bySeen[key] = append(all.bySeen[key], m)
}

func seenKey(m *machine) string { return strings.Join(slices.Sorted(slices.Values(m.seen)), " ") }

// find says which other machine m is, and how that shows. It gives "" for a new one.
func (all *machines) find(m *machine) string {
	other := func(among []*machine) *machine {
		if at := slices.IndexFunc(among, func(o *machine) bool { return o.uid != m.uid }); at >= 0 {
			return among[at]
		}
		return nil
	}
	for _, address := range m.bmcs {
		// An address without a system may mean any of its BMC's.
		c, system := controllerOf(address)
		o := cmp.Or(other(all.bySystem[c][system]), other(all.bySystem[c][""]))
		if system == "" {
			for _, among := range all.bySystem[c] {
				o = cmp.Or(o, other(among))
			}
		}
		if o != nil {
			return "it has the BMC of " + o.title
		}
	}
	for _, p := range m.ports {
		if o := other(all.byMAC[p.MAC]); o != nil {
			return fmt.Sprintf("it has the MAC address %s of %s", p.MAC, o.title)
		}
		for _, c := range cablesOf(p) {
			if o := other(all.byCable[c]); o != nil {
				return fmt.Sprintf("it has the switch port %s of %s", strings.TrimSpace(c.switchName+" "+c.port), o.title)
			}
		}
	}
	for _, mac := range m.seen {
		for _, o := range all.byMAC[mac] {
			if o.uid != m.uid && listsCardsOf(m, o) {
				return fmt.Sprintf("its BMC lists the MAC address %s of %s", mac, o.title)
			}
		}
	}
	if o := other(all.bySeen[seenKey(m)]); o != nil && len(m.seen) > 1 {
		return "its BMC lists the MAC addresses of " + o.title
	}
	return ""
}

// listsCardsOf wants more than one address in common, or all that o boots from: some
// BMCs show every server the same USB network card.
func listsCardsOf(m, o *machine) bool {
	common, boots, bootsInCommon := 0, 0, 0
	for _, p := range o.ports {
		listed := slices.Contains(m.seen, p.MAC)
		if listed {
			common++
		}
		if p.Provisioning {
			boots++
		}
		if p.Provisioning && listed {
			bootsInCommon++
		}
	}
	return common > 1 || common == len(o.ports) || boots > 0 && bootsInCommon == boots
}
