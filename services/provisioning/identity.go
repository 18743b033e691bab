package provisioning

import (
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// machines tells which record has the same machine as a list of ports. One
// address in common proves nothing, since some BMCs show every server the same
// USB network card. One of the two must have all the ports that the other boots from.
type machines struct{ byMAC, byBootMAC map[string][]*api.Host }

func newMachines() machines {
	return machines{byMAC: map[string][]*api.Host{}, byBootMAC: map[string][]*api.Host{}}
}

func (m machines) add(h *api.Host) {
	for _, port := range h.Status.Interfaces {
		m.byMAC[port.MAC] = append(m.byMAC[port.MAC], h)
	}
	for _, port := range bootPorts(h.Status.Interfaces) {
		m.byBootMAC[port.MAC] = append(m.byBootMAC[port.MAC], h)
	}
}

// find also gives an address that the two share.
func (m machines) find(ports []api.Interface) (*api.Host, string) {
	boot := bootPorts(ports)
	for _, port := range boot {
		for _, h := range m.byMAC[port.MAC] {
			if hasMACs(h.Status.Interfaces, boot) {
				return h, port.MAC
			}
		}
	}
	for _, port := range ports {
		for _, h := range m.byBootMAC[port.MAC] {
			if hasMACs(ports, bootPorts(h.Status.Interfaces)) {
				return h, port.MAC
			}
		}
	}
	return nil, ""
}

// bootPorts gives all the ports of a host that names none to boot from.
func bootPorts(ports []api.Interface) []api.Interface {
	if boot := slices.DeleteFunc(slices.Clone(ports), func(p api.Interface) bool { return !p.Provisioning }); len(boot) > 0 {
		return boot
	}
	return ports
}

func hasMACs(ports, wanted []api.Interface) bool {
	return !slices.ContainsFunc(wanted, func(w api.Interface) bool {
		return !slices.ContainsFunc(ports, func(p api.Interface) bool { return p.MAC == w.MAC })
	})
}

func cable(p api.Interface) [3]string { return [3]string{p.SwitchID, p.SwitchName, p.SwitchPort} }

// withNewCards gives the recorded ports, each with the address of the card that
// has replaced it. It keeps their names and cables, which networking needs to detach them.
func withNewCards(recorded, found []api.Interface) []api.Interface {
	ports := slices.Clone(recorded)
	for i, port := range recorded {
		at := slices.IndexFunc(found, func(card api.Interface) bool {
			samePlace := cable(card) == cable(port) && (port.SwitchPort != "" || card.Name == port.Name)
			return samePlace && !hasMACs(recorded, []api.Interface{card})
		})
		if at >= 0 && !hasMACs(found, []api.Interface{port}) {
			ports[i].MAC = found[at].MAC
		}
	}
	return ports
}

// recabled reports a host whose record cannot follow its ports while it is in use.
// Only those count that are cabled or attached.
func recabled(h *api.Host, found []api.Interface) []events.Finding {
	if modeOf(h) != api.WiringAttached {
		return nil
	}
	recorded := withNewCards(h.Status.Interfaces, found)
	attached := slices.DeleteFunc(slices.Clone(recorded), func(p api.Interface) bool {
		return !slices.ContainsFunc(h.Status.Wiring.Interfaces, func(link string) bool { return link == p.Bond || slices.Contains(strings.Split(link, "+"), p.Name) })
	})
	describe := func(ports []api.Interface) string {
		var all []string
		for _, p := range ports {
			if p.SwitchPort != "" || hasMACs(attached, []api.Interface{p}) {
				all = append(all, strings.Join(strings.Fields(p.MAC+" "+p.SwitchID+" "+p.SwitchName+" "+p.SwitchPort), " "))
			}
		}
		slices.Sort(all)
		return strings.Join(all, ", ")
	}
	wired, now := describe(recorded), describe(found)
	if wired == now {
		return nil
	}
	return []events.Finding{{
		Subject: "host " + h.Metadata.Name, Reason: "PortsChanged", Severity: events.SeverityCritical,
		Problem: fmt.Sprintf("its ports were wired as [%s], and the back end now has [%s]", wired, now),
		Advice:  "the old switch ports stay on the tenant's networks until the instance leaves the host: put the cables and the back end's ports back, or plug nothing else in there",
	}}
}
