package hardware

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// HostLeases is all the leases that a machine now holds, which may be none.
type HostLeases struct {
	Host   string         `json:"host"`
	Leases []fabric.Lease `json:"leases,omitempty"`
}

// Leases gives the addresses that a gateway would see the machine take: by
// DHCP, or else from its config drive. Without a system, the firmware asks.
func (m *Machine) Leases() []fabric.Lease {
	if m.Running == "" {
		return nil
	}
	var leases []fabric.Lease
	for _, p := range m.allPorts() {
		if p.Subnet == "" || p.Tag != 0 && !m.knowsVLAN(p.Tag) {
			continue
		}
		lease := fabric.Lease{MAC: p.MAC, Address: p.Address.String(), Handover: *m.Handover, Firmware: m.Running != System && m.Running != Rescue}
		configured := m.Running == System && names(m.Disk.networkData(), lease.Address) ||
			m.Running == Rescue && strings.Contains(m.RescueArguments, p.MAC+",static,"+lease.Address+"/")
		if m.rack.subnets[p.Subnet].DHCP || configured {
			leases = append(leases, lease)
		}
	}
	return leases
}

// knowsVLAN is false for firmware, and for a system whose config drive lacks the VLAN. One
// that has no such drive is taken to be set up by other means.
func (m *Machine) knowsVLAN(tag int) bool {
	var drive struct {
		Links []struct {
			VLAN int `json:"vlan_id"`
		}
	}
	if m.Running != System || json.Unmarshal(m.Disk.networkData(), &drive) != nil {
		return m.Running == System || m.Running == Rescue
	}
	for _, link := range drive.Links {
		if link.VLAN == tag {
			return true
		}
	}
	return len(drive.Links) == 0
}

// names finds an address with or without a prefix length.
func names(networkData []byte, address string) bool {
	return bytes.Contains(networkData, []byte(`"`+address+`"`)) || bytes.Contains(networkData, []byte(`"`+address+`/`))
}

// LeaseWatch collects the machines whose leases have changed, so that a slow
// reader holds up nobody.
type LeaseWatch struct {
	// Wake has a value when Take has something.
	Wake    reconcile.Signal
	changed map[*Machine]bool
	rack    *Rack
}

// WatchLeases starts with every machine that holds a lease.
func (r *Rack) WatchLeases() *LeaseWatch {
	w := &LeaseWatch{Wake: reconcile.NewSignal(), changed: map[*Machine]bool{}, rack: r}
	r.watchers[w] = true
	for _, m := range r.machines {
		if len(m.Leases()) > 0 {
			w.add(m)
		}
	}
	return w
}

// Take gives what has changed since the last call. A watch has one reader, so it
// is enough to call this inside store.DB.View.
func (w *LeaseWatch) Take() []HostLeases {
	var changes []HostLeases
	for m := range w.changed {
		changes = append(changes, HostLeases{Host: m.Name, Leases: m.Leases()})
	}
	w.changed = map[*Machine]bool{}
	return changes
}

// Stop ends the watch.
func (w *LeaseWatch) Stop() { delete(w.rack.watchers, w) }

func (w *LeaseWatch) add(m *Machine) {
	w.changed[m] = true
	w.Wake.Raise()
}

func (r *Rack) leasesChanged(m *Machine) {
	for w := range r.watchers {
		w.add(m)
	}
}
