package hostsheet

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Defaults stand in for cells that are empty, and for columns that are missing.
type Defaults struct{ Protocol, Username, Secret, HostType string }

// Row is one server.
type Row struct {
	// Line is the row's number in the file.
	Line           int
	Name, HostType string
	BMC            resource.BMCAddress
	// Secret is set only if Password is not.
	Username, Password, Secret string
	Ports                      []api.HostPort
	Labels                     map[string]string
	Problems                   []string
}

func (r *Row) refuse(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

var (
	// A spreadsheet turns a port 1/2 into 02-Jan or a whole date, and a long number into 5.25E+11.
	madeADate   = regexp.MustCompile(`^(\d\d?[-. ]+\pL{3}|\pL{3}-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|\d{4}-\d\d-\d\d)$`)
	madeANumber = regexp.MustCompile(`^\d[.,]\d+E\+\d+$`)
	noValue     = regexp.MustCompile(`(?i)^(|-+|—|n/?a|#n/a|none|null)$`)
	nameBreaks  = regexp.MustCompile(`[\s\p{Zs}_.]+`)
)

func readRow(line int, cells []string, columns []column, defaults Defaults) Row {
	r := Row{Line: line, Labels: map[string]string{}}
	if len(cells) > len(columns) && strings.Join(cells[len(columns):], "") != "" {
		r.refuse("it has more cells than the header: put quotes around a cell that holds the separator")
		return r
	}
	given, ports := map[string]string{}, map[string]*api.HostPort{}
	for i, c := range columns[:min(len(cells), len(columns))] {
		cell := cells[i]
		switch {
		case c.field == "" || cell == "":
		case !utf8.ValidString(cell):
			r.refuse("%s: is not UTF-8: save the file as CSV UTF-8", c.title)
		case strings.ContainsFunc(cell, unicode.IsControl):
			r.refuse("%s: holds a line break or another control character", c.title)
		case madeANumber.MatchString(cell), c.field == fieldSwitchPort && madeADate.MatchString(cell):
			r.refuse("%s: the spreadsheet has made a date or a number of it: format the column as text, and enter it again", c.title)
		case c.field != fieldPassword && c.field != fieldUsername && noValue.MatchString(cell):
		case c.field == fieldLabel:
			r.Labels[c.key] = resource.LabelValue(cell)
		case slices.Contains([]string{fieldMAC, fieldPortName, fieldSwitch, fieldSwitchPort, fieldBond}, c.field):
			ports[c.key] = cmp.Or(ports[c.key], &api.HostPort{})
			r.readPort(ports[c.key], c, cell)
		default:
			given[c.field] = cell
		}
	}
	if len(r.Problems) > 0 {
		return r
	}
	// The first port is the one to boot from, wherever its column is.
	byNumber := func(a, b column) int { return cmp.Or(cmp.Compare(len(a.key), len(b.key)), cmp.Compare(a.key, b.key)) }
	for _, c := range slices.SortedFunc(slices.Values(columns), byNumber) {
		if port := ports[c.key]; c.field == fieldMAC && port != nil && port.MAC == "" {
			r.refuse("%s: is empty, but the row says more of that port", c.title)
		} else if c.field == fieldMAC && port != nil {
			r.Ports = append(r.Ports, *port)
		}
	}
	if name := nameBreaks.ReplaceAllString(strings.ToLower(cmp.Or(given[fieldName], given[fieldSerial])), "-"); resource.IsName(name) {
		r.Name = name
	} else {
		r.refuse("name: must be 1 to 63 letters, digits and '-', with a letter or digit at each end")
	}
	r.readBMC(given[fieldBMC], cmp.Or(given[fieldProtocol], defaults.Protocol))
	r.HostType, r.Username, r.Password = cmp.Or(given[fieldType], defaults.HostType), cmp.Or(given[fieldUsername], defaults.Username), given[fieldPassword]
	switch {
	case r.Password == "":
		r.Secret = cmp.Or(given[fieldSecret], defaults.Secret)
	case given[fieldSecret] != "":
		r.refuse("it has both a password and a secret: give one of them")
	case r.Username == "":
		r.refuse("username: is missing: add the column, or give --username")
	}
	return r
}

func (r *Row) readBMC(address, protocol string) {
	if address == "" {
		r.refuse("bmc: is missing")
		return
	}
	if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() {
		address = "[" + address + "]"
	}
	if !strings.Contains(address, "://") {
		address = strings.ToLower(protocol) + "://" + address
	}
	var err error
	if r.BMC, err = resource.ParseBMCAddress(address); err != nil {
		r.refuse("bmc: %v", err)
	}
}

func (r *Row) readPort(port *api.HostPort, c column, cell string) {
	switch c.field {
	case fieldMAC:
		if port.MAC = parseMAC(cell); port.MAC == "" {
			r.refuse("%s: must be one MAC address, with all of its 12 digits", c.title)
		}
		title := strings.ToLower(c.title)
		port.Provisioning = strings.Contains(title, "pxe") || strings.Contains(title, "boot") || strings.Contains(title, "provisioning")
	case fieldPortName:
		port.Name = cell
	case fieldSwitch:
		port.Switch = cmp.Or(parseMAC(cell), cell)
	case fieldSwitchPort:
		port.SwitchPort = cell
	case fieldBond:
		port.Bond = cell
	}
}

// parseMAC takes 12 digits in groups of any one size, or six groups that lack
// their leading zeros. It gives "" for anything else.
func parseMAC(text string) string {
	groups := strings.FieldsFunc(strings.TrimPrefix(strings.ToLower(strings.TrimPrefix(text, "'")), "0x"), func(r rune) bool {
		return r == ':' || r == '.' || r == '_' || unicode.IsSpace(r) || unicode.Is(unicode.Dash, r)
	})
	for i, group := range groups {
		if len(groups) == 6 && len(group) == 1 {
			groups[i] = "0" + group
		}
		if len(groups[i])*len(groups) != 12 {
			return ""
		}
	}
	address, err := hex.DecodeString(strings.Join(groups, ""))
	if err != nil {
		return ""
	}
	return net.HardwareAddr(address).String()
}

// refuseRepeats finds what a row has been copied with. seen has the line that first gave each thing.
func (r *Row) refuseRepeats(seen map[string]int) {
	once := func(what, value string) {
		key := what + "\x00" + strings.ToLower(value)
		if first, repeated := seen[key]; !repeated && value != "" {
			seen[key] = r.Line
		} else if repeated && first != r.Line {
			r.refuse("it has the %s of row %d", what, first)
		}
	}
	once("name", r.Name)
	if r.BMC.Host != "" && len(r.Problems) == 0 {
		once("BMC", r.BMC.Host+" "+r.BMC.Port+" "+r.BMC.System)
	}
	for _, port := range r.Ports {
		if once("MAC address", port.MAC); port.SwitchPort != "" {
			once("switch port", port.Switch+" "+port.SwitchPort)
		}
	}
}
