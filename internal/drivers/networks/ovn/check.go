package ovn

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// OVN stores whatever it is given, and passes over what it cannot read. So all that
// goes into a match or an option is checked here.

var (
	plainID   = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)
	plainName = regexp.MustCompile(`^[0-9A-Za-z._-]{0,253}$`)
)

func checkText(form *regexp.Regexp, what string, all ...string) error {
	for _, text := range all {
		if !form.MatchString(text) {
			return fmt.Errorf("%q cannot be %s", text, what)
		}
	}
	return nil
}

// checkNetwork has only what OVN asks, beyond the network's own Check.
func (s site) checkNetwork(n fabric.Network) error {
	switch {
	case n.Routed && len(s.uplinks) < 2:
		return errors.New("a routed IPv6 range needs the settings uplink.address6 and uplink.router6")
	case n.Routed && s.uplinks[1].address.Overlaps(n.CIDR6):
		return errOnUplink(n.CIDR6, s.uplinks[1])
	}
	return cmp.Or(checkText(plainID, "an ID", n.ID), checkText(plainName, "a domain", n.Domain))
}

func errOnUplink(public any, u uplink) error {
	return fmt.Errorf("%s is in the uplink's own range %s, where nothing would answer for it: a pool is a range that is routed to %s",
		public, u.address.Masked(), u.address.Addr())
}

func (s site) checkSubnet(subnet fabric.Subnet) error {
	return cmp.Or(subnet.Check(), checkText(plainID, "an ID", subnet.ID), s.checkNetwork(subnet.Network))
}

func (s site) checkAttachment(_ fabric.Link, a fabric.Attachment) error {
	groups := slices.Clone(a.Groups)
	for _, r := range slices.Concat(a.Ingress, a.Egress) {
		if r.Group != "" {
			groups = append(groups, r.Group)
		}
	}
	return cmp.Or(checkText(plainName, "a host's name", a.Hostname), checkText(plainID, "a group's ID", groups...),
		checkText(plainID, "an ID", a.Subnet.ID), s.checkNetwork(a.Subnet.Network))
}

func (s site) checkTranslation(t fabric.Translation) error {
	if s.uplinks[0].address.Contains(t.External) {
		return errOnUplink(t.External, s.uplinks[0])
	}
	return cmp.Or(t.Check(), checkText(plainID, "an ID", t.ID), s.checkNetwork(t.Network))
}
