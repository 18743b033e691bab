// Package hardware models the simulated rack's machines and the network that
// they are cabled to.
//
// It takes no lock: callers change it inside store.DB.Update and read it inside View.
package hardware

import (
	"errors"
	"fmt"
	"net"

	"github.com/metalbus/metalbus/internal/sim/store"
)

const (
	// MaxMachines keeps a switch port's name short and the MACs distinct.
	MaxMachines = 100_000
	// ResourceClass is every machine's type.
	ResourceClass = "small"
	portsEach     = 3
)

// ErrNoMachine is a name or MAC that the rack does not have.
var ErrNoMachine = errors.New("the simulated rack has no such host")

// Cables is told of the systems that start and stop, when packets are real.
type Cables interface {
	// PowerOn gets the config drive's network_data, if there is any.
	PowerOn(host string, networkData []byte) error
	// PowerOnFirmware starts a host that has nothing to boot.
	PowerOnFirmware(host string) error
	PowerOff(host string) error
}

// Rack is the machines, and the network as simnet has set it.
type Rack struct {
	// Cables is nil without packets.
	Cables Cables
	// Changed is called when something other than Ironic has changed a machine.
	Changed func(*Machine)

	db       *store.DB
	id       [3]byte
	machines []*Machine
	byName   map[string]*Machine
	byMAC    map[string]*Machine
	journal  []*Action
	watchers map[*LeaseWatch]bool
	network
}

// Open loads the rack. id tells its MACs from another rack's.
func Open(db *store.DB, id [3]byte) (*Rack, error) {
	r := &Rack{
		Changed: func(*Machine) {}, db: db, id: id,
		byName: map[string]*Machine{}, byMAC: map[string]*Machine{}, watchers: map[*LeaseWatch]bool{},
	}
	if err := r.loadNetwork(); err != nil {
		return nil, err
	}
	machines, err := store.Load[Machine](db, "machines")
	if err != nil {
		return nil, err
	}
	for _, m := range machines {
		r.mount(m)
		r.occupy(m)
	}
	r.journal, err = store.Load[Action](db, "journal")
	return r, err
}

// Grow adds machines until there are n.
func (r *Rack) Grow(n int) {
	for number := len(r.machines) + 1; number <= n; number++ {
		m := &Machine{Number: number, Name: fmt.Sprintf("host-%d", number), Health: "OK"}
		for i := range portsEach {
			m.Ports = append(m.Ports, Port{
				Name: fmt.Sprintf("eth%d", i), MAC: r.mac(number, i), PXE: i == 0,
				SwitchPort: fmt.Sprintf("h%dp%d", number, i),
			})
		}
		r.mount(m)
		m.save()
	}
}

func (r *Rack) mount(m *Machine) {
	m.rack = r
	r.machines = append(r.machines, m)
	r.byName[m.Name] = m
	for _, p := range m.Ports {
		r.byMAC[p.MAC] = m
	}
}

// mac is a locally administered unicast address.
func (r *Rack) mac(machine, port int) string {
	n := machine<<4 | port
	return net.HardwareAddr{r.id[0]&0xfc | 0x02, r.id[1], r.id[2], byte(n >> 16), byte(n >> 8), byte(n)}.String()
}

// Machines gives the machines in order.
func (r *Rack) Machines() []*Machine { return r.machines }

// Machine finds a machine by name.
func (r *Rack) Machine(name string) (*Machine, error) {
	if m := r.byName[name]; m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("%w: %q (it has host-1 to host-%d)", ErrNoMachine, name, len(r.machines))
}

// Resume starts the systems again that ran when the last process ended. That
// is no boot: as far as the rack is concerned they never stopped.
func (r *Rack) Resume() error {
	for _, m := range r.machines {
		if err := m.startCables(m.Running); err != nil {
			return fmt.Errorf("start %s again: %w", m.Name, err)
		}
	}
	return nil
}
