package flat

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// otherFormats are the lease files of servers that a site may run in place of dnsmasq.
var otherFormats = []struct {
	name string
	sign *regexp.Regexp
}{
	{"ISC dhcpd's format", regexp.MustCompile(`(?m)^\s*(lease \S+ \{|authoring-byte-order |server-duid )|dhcpd\.leases`)},
	{"Kea's format", regexp.MustCompile(`(?m)^address,(hwaddr|duid),`)},
	{"odhcpd's format", regexp.MustCompile(`(?m)^# \S+ [0-9a-f]+ ipv4 `)},
	{"JSON, as libvirt and systemd-networkd write it", regexp.MustCompile(`^\s*[\[{]`)},
}

// dnsmasqLine matches the start of a lease, or of the line that DHCPv6 adds.
var dnsmasqLine = regexp.MustCompile(`^\s*(\d+|duid)\s+T?[0-9A-Fa-f][0-9A-Fa-f:.-]*(\s|$)`)

// checkFormat refuses a file that would otherwise pass for one without leases.
func checkFormat(text string) error {
	empty := true
	for line := range strings.FieldsFuncSeq(text, isLineEnd) {
		if dnsmasqLine.MatchString(line) {
			return nil
		}
		line = strings.TrimSpace(line)
		empty = empty && (line == "" || line[0] == '#')
	}
	for _, other := range otherFormats {
		if other.sign.MatchString(text) {
			return fmt.Errorf("the file is in %s, which the flat manager cannot read", other.name)
		}
	}
	if !empty {
		return errors.New(`no line of the file has the form "EXPIRY MAC ADDRESS HOSTNAME CLIENT-ID"`)
	}
	return nil
}
