package hardware

// Occupy gives the machine someone else's system, and starts it on a network of
// theirs, which the rack does not know.
func (m *Machine) Occupy(instance string) error {
	m.rack.vacate(m)
	m.Handover, m.Disk = nil, Disk{Instance: instance, Image: "someone else's", Drive: Drives[0]}
	for drive := range Drives {
		m.mark(drive, instance)
	}
	return m.Run(Actor{}, System)
}
