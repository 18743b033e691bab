package sim

// SetPart makes one of hardware.Parts fail, takes it out or puts it back.
func (r *Rack) SetPart(host, part, state string) error {
	return r.db.Update(func() error {
		m, err := r.hardware.Machine(host)
		if err != nil {
			return err
		}
		return m.SetPart(part, state)
	})
}
