package sim

// Occupy plays another user of Ironic, who deploys a free host and starts it.
func (r *Rack) Occupy(host string) error {
	return r.db.Update(func() error {
		m, err := r.hardware.Machine(host)
		if err != nil {
			return err
		}
		return r.ironic.Occupy(m)
	})
}
