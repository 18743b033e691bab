package serial

import "regexp"

// bmcLabel ends in the address that the firmware of many servers shows while it starts,
// as in "BMC IP : 10.0.0.9" or "iLO 5 IPv4: 10.0.0.9". The cursor may be moved in between.
var bmcLabel = regexp.MustCompile(`(?i)(BMC|iDRAC|iLO|IPMI|XCC|IMM)[ \w]{0,8}IP(v[46])?( ?addr(ess)?)?(\s|\x1b\[[\d;]*[a-z])*[:=](\s|\x1b\[[\d;]*[a-z])*[\da-f.:]+$`)

// bmcMask hides that address. It goes by the label, since hiding the address itself
// would let a tenant find it by printing candidates.
type bmcMask struct {
	// before is the end of what was printed.
	before []byte
}

func (m *bmcMask) apply(output []byte) []byte {
	const reach = 96
	for n, b := range output {
		m.before = last(append(m.before, b), reach)
		if '0' <= b && b <= '9' && bmcLabel.Match(m.before) {
			output[n] = '*'
		}
	}
	return output
}
