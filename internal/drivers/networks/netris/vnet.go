package netris

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	vnetPath = "/api/v2/vnet"

	active, disabled word = "active", "disabled"
)

// vnetRow is a V-Net's summary.
type vnetRow struct {
	named
	VPC          named     `json:"vpc"`
	State        word      `json:"state"`
	VLAN         number    `json:"vlan"`
	Provisioning bool      `json:"provisioning"`
	PortsCount   number    `json:"portsCount"`
	Modified     word      `json:"modifiedDate"`
	Gateways     []gateway `json:"gateways"`
}

// vnet is a V-Net in full. A PUT replaces all of it, so fields and ports go
// back as they were read, with whatever this package does not know.
type vnet struct {
	vnetRow
	fields object
	ports  []member
}

type member struct {
	ID    number `json:"id"`
	State word   `json:"state"`
	// Netris's clients write AccessMode, and read Untagged.
	AccessMode bool `json:"accessMode"`
	Untagged   bool `json:"untagged"`
	entry      any
}

func (m member) tagged() bool { return !m.AccessMode && !m.Untagged }

func (m member) MarshalJSON() ([]byte, error) { return json.Marshal(m.entry) }

func (m *member) UnmarshalJSON(text []byte) error {
	type plain member
	m.entry = json.RawMessage(slices.Clone(text))
	return json.Unmarshal(text, (*plain)(m))
}

func (v *vnet) UnmarshalJSON(text []byte) error {
	var detail struct {
		vnetRow
		Ports []member `json:"ports"`
	}
	exact := json.NewDecoder(bytes.NewReader(text))
	exact.UseNumber()
	if err := errors.Join(json.Unmarshal(text, &detail), exact.Decode(&v.fields)); err != nil {
		return err
	}
	// Written back, an answer without its ports would take them all off.
	if detail.ID == 0 || len(detail.Ports) == 0 && detail.PortsCount > 0 {
		return errors.New("the V-Net or its ports are missing")
	}
	v.vnetRow, v.ports = detail.vnetRow, append([]member{}, detail.Ports...)
	return nil
}

func (v *vnet) leave(port number) bool {
	before := len(v.ports)
	v.ports = slices.DeleteFunc(v.ports, func(m member) bool { return m.ID == port })
	return len(v.ports) < before
}

// join adds a port whose frames carry a tag, or none if that is 0.
func (v *vnet) join(port number, tag int) bool {
	if slices.ContainsFunc(v.ports, func(m member) bool { return m.ID == port && m.State != disabled }) {
		return false
	}
	v.leave(port)
	entry := object{"id": port, "state": active, "accessMode": tag == 0}
	if tag != 0 {
		entry["vlan"] = strconv.Itoa(tag)
	}
	v.ports = append(v.ports, member{ID: port, State: active, AccessMode: tag == 0, entry: entry})
	return true
}

// members remembers each V-Net's ports, since no call names a port's V-Net. An
// entry serves while the V-Net's summary is unchanged, up to maxAge.
type members struct {
	maxAge time.Duration
	// scanning lets many callers share one reading of each V-Net.
	scanning *semaphore.Weighted

	mu     sync.Mutex
	byVNet map[number]membership
}

type membership struct {
	asked    time.Time
	count    number
	modified word
	// ports is nil if they are not known.
	ports map[number]member
}

// note keeps the later of two readings.
func (m *members) note(id number, seen membership) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !seen.asked.Before(m.byVNet[id].asked) {
		m.byVNet[id] = seen
	}
}

func (m *members) drop(id number) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byVNet, id)
}

func (m *members) known(v vnetRow) map[number]member {
	m.mu.Lock()
	defer m.mu.Unlock()
	if seen := m.byVNet[v.ID]; seen.count == v.PortsCount && seen.modified == v.Modified && time.Since(seen.asked) < m.maxAge {
		return seen.ports
	}
	return nil
}

func (v *vnet) byPort() map[number]member {
	ports := make(map[number]member, len(v.ports))
	for _, m := range v.ports {
		m.entry = nil // It is large, and only a write needs it.
		ports[m.ID] = m
	}
	return ports
}

func (d *Driver) readVNet(ctx context.Context, id number) (*vnet, error) {
	asked := time.Now()
	v, err := read[vnet](ctx, d.live(), at(vnetPath, id))
	if err == nil {
		d.members.note(id, membership{asked: asked, count: v.PortsCount, modified: v.Modified, ports: v.byPort()})
	}
	return &v, err
}

// portsOn gives the ports of a V-Net.
func (d *Driver) portsOn(ctx context.Context, summary vnetRow) (map[number]member, error) {
	if ports := d.members.known(summary); ports != nil || summary.PortsCount == 0 {
		return ports, nil
	}
	if err := d.members.scanning.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.members.scanning.Release(1)
	if ports := d.members.known(summary); ports != nil {
		return ports, nil
	}
	v, err := d.readVNet(ctx, summary.ID)
	if statusOf(err) == http.StatusNotFound {
		return nil, nil
	}
	return v.byPort(), err
}
