package hardware

import (
	"fmt"
	"strconv"
)

const (
	// BMCUser is the account of each BMC that asks for a password.
	BMCUser = "admin"
	// FormerOwner stands for whoever left data on a spare machine's disks.
	FormerOwner = "former-owner"
	// firstIPMIPort is what a machine's number is added to. Nothing listens there: only the simulated Ironic speaks IPMI.
	firstIPMIPort = 6230
)

// GrowSpares adds machines that no back end has until there are n. They have been used, and their BMCs ask for a password.
func (r *Rack) GrowSpares(n int) {
	for have := r.Spares(); have < n; have++ {
		r.Grow(len(r.machines) + 1)
		m := r.machines[len(r.machines)-1]
		m.Spare, m.Password = true, fmt.Sprintf("factory-%d", m.Number)
		for drive := range Drives {
			m.mark(drive, FormerOwner)
		}
		m.save()
	}
}

// Spares counts the machines that GrowSpares has added.
func (r *Rack) Spares() (n int) {
	for _, m := range r.machines {
		if m.Spare {
			n++
		}
	}
	return n
}

// Accepts reports whether the BMC lets that user in. One without a password lets in anybody.
func (m *Machine) Accepts(user, password string) bool {
	return m.Password == "" || user == BMCUser && password == m.Password
}

// SetPassword changes the BMC's password.
func (m *Machine) SetPassword(password string) {
	m.Password = password
	m.save()
	m.rack.Changed(m)
}

// IPMIPort is where the machine's BMC speaks IPMI, on the loopback address.
func (m *Machine) IPMIPort() int { return firstIPMIPort + m.Number }

// AtIPMIPort is the reverse of IPMIPort. It gives nil for a port that no BMC has.
func (r *Rack) AtIPMIPort(port string) *Machine {
	number, _ := strconv.Atoi(port)
	return r.byName[fmt.Sprintf("host-%d", number-firstIPMIPort)]
}
