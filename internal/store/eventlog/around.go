package eventlog

// Around passes a change that Append cannot make through Options.Around.
func (s *store) Around(subject string, change func() error) error {
	return s.opts.Around(subject, change)
}
