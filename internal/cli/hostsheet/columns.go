package hostsheet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// What a column can hold.
const (
	fieldName       = "name"
	fieldSerial     = "serial"
	fieldBMC        = "bmc"
	fieldProtocol   = "protocol"
	fieldUsername   = "username"
	fieldPassword   = "password"
	fieldSecret     = "secret"
	fieldType       = "type"
	fieldLabel      = "label"
	fieldMAC        = "mac"
	fieldPortName   = "port name"
	fieldSwitch     = "switch"
	fieldSwitchPort = "switch port"
	fieldBond       = "bond"
)

type column struct {
	title, field string
	// key tells the columns of one field apart: it is a port's number, or a label's key.
	key string
}

const (
	bmcWord  = `(bmc|ipmi|idrac|ilo|xcc|oob|redfish)`
	portWord = `(nic|eth|lan|port)?`
)

// spellings match a title in lower case, with its letters only.
var spellings = []struct {
	field   string
	pattern *regexp.Regexp
	ofPort  bool
}{
	{fieldName, whole(`name|(host|server|node|device)(name)?`), false},
	{fieldSerial, whole(`(system)?serial(number|no)?|sn|servicetag`), false},
	{fieldBMC, whole(bmcWord + `(ipv?)?(address|addr|url|host|hostname)?`), false},
	{fieldProtocol, whole(`(bmc)?protocol`), false},
	{fieldUsername, whole(bmcWord + `?(user|username|login)`), false},
	{fieldPassword, whole(bmcWord + `?(password|passwd|pass|pwd|pw)`), false},
	{fieldSecret, whole(`(credentials)?secret`), false},
	{fieldType, whole(`(host|server)?type|resourceclass`), false},
	{fieldLabel, whole(`site|zone|room|row|rack`), false},
	{fieldMAC, whole(`(pxe|boot|provisioning)?` + portWord + `mac(address|addr)?`), true},
	{fieldPortName, whole(`(nic|port|interface)name|interface`), true},
	{fieldSwitch, whole(portWord + `switch(name|id)?`), true},
	{fieldSwitchPort, whole(portWord + `switchport`), true},
	{fieldBond, whole(portWord + `bond`), true},
}

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile("^(" + pattern + ")$") }

var (
	notLetters = regexp.MustCompile(`[^a-z]+`)
	notDigits  = regexp.MustCompile(`[^0-9]+`)
	labelTitle = regexp.MustCompile(`(?i)^label\s*[:=]\s*(\S+)$`)
)

func columnsOf(titles []string) []column {
	columns := make([]column, len(titles))
	for i, title := range titles {
		c, letters, number := column{title: title}, notLetters.ReplaceAllString(strings.ToLower(title), ""), notDigits.ReplaceAllString(title, "")
		for _, s := range spellings {
			if !s.pattern.MatchString(letters) {
				continue
			}
			if c.field = s.field; s.ofPort {
				c.key = number
			} else if s.field == fieldLabel {
				c.key = letters
			}
			break
		}
		if label := labelTitle.FindStringSubmatch(title); label != nil {
			c.field, c.key = fieldLabel, label[1]
		}
		if letters == "port" && i > 0 && columns[i-1].field == fieldSwitch {
			c.field, c.key = fieldSwitchPort, columns[i-1].key
		}
		columns[i] = c
	}
	// A serial number only stands in for a name.
	if has(columns, fieldName, "") {
		for i, c := range columns {
			if c.field == fieldSerial {
				columns[i].field = ""
			}
		}
	}
	return columns
}

func has(columns []column, field, key string) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return c.field == field && c.key == key })
}

func isHeader(columns []column) bool {
	return has(columns, fieldBMC, "") && (has(columns, fieldName, "") || has(columns, fieldSerial, ""))
}

// checkHeader refuses what could be read in two ways.
func checkHeader(columns []column) error {
	titles := map[[2]string]string{}
	for _, c := range columns {
		if earlier, twice := titles[[2]string{c.field, c.key}]; twice && c.field != "" {
			return fmt.Errorf("the columns %q and %q both give the %s: rename or remove one", earlier, c.title, c.field)
		}
		titles[[2]string{c.field, c.key}] = c.title
		if slices.Contains([]string{fieldPortName, fieldSwitch, fieldSwitchPort, fieldBond}, c.field) && !has(columns, fieldMAC, c.key) {
			return fmt.Errorf("the column %q belongs to no port: it needs a column %q, or the number of another", c.title, strings.TrimSpace("mac "+c.key))
		}
	}
	return nil
}
