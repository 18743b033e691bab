package resource

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// BMCAddress is a BMC's address, in one spelling.
type BMCAddress struct {
	// IPMI is false for Redfish.
	IPMI, VirtualMedia, PlainHTTP bool
	// Host is a name in lower case, or an IP address without brackets.
	Host, Port string
	// System is the path of a Redfish system, or empty for the BMC's only one.
	System string
}

var bmcSchemes = map[string]BMCAddress{
	"ipmi":                       {IPMI: true, Port: "623"},
	"redfish":                    {Port: "443"},
	"redfish+https":              {Port: "443"},
	"redfish+http":               {PlainHTTP: true, Port: "80"},
	"https":                      {Port: "443"},
	"http":                       {PlainHTTP: true, Port: "80"},
	"redfish-virtualmedia":       {VirtualMedia: true, Port: "443"},
	"redfish-virtualmedia+https": {VirtualMedia: true, Port: "443"},
	"redfish-virtualmedia+http":  {VirtualMedia: true, PlainHTTP: true, Port: "80"},
}

// ParseBMCAddress reads a Host's spec.bmc.address. Its errors never repeat the
// text, in which someone may have put a password.
func ParseBMCAddress(text string) (BMCAddress, error) {
	scheme, _, _ := strings.Cut(text, "://")
	a, known := bmcSchemes[strings.ToLower(scheme)]
	u, err := url.Parse(text)
	switch {
	case strings.Contains(text, "@"):
		return a, errors.New("must hold no login: that belongs in the Secret")
	case !known || err != nil || u.RawQuery+u.Fragment != "":
		return a, errors.New("must be redfish://HOST, redfish-virtualmedia://HOST or ipmi://HOST")
	}
	a.Host = strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	ip, notIP := netip.ParseAddr(a.Host)
	port, badPort := strconv.ParseUint(cmp.Or(u.Port(), a.Port), 10, 16)
	// Some programs read 010 in an address as octal, and would reach another BMC.
	numeric := strings.Trim(a.Host, "0123456789.") == ""
	switch {
	case notIP == nil:
		a.Host = ip.Unmap().String()
	case numeric || len(validation.IsDNS1123Subdomain(a.Host)) > 0:
		return a, errors.New("needs a host name, or an IP address without leading zeros")
	}
	if badPort != nil || port == 0 {
		return a, errors.New("needs a port from 1 to 65535")
	}
	a.Port = strconv.FormatUint(port, 10)
	if a.System = strings.TrimRight(u.Path, "/"); strings.EqualFold(a.System, "/redfish/v1") || strings.EqualFold(a.System, "/redfish/v1/Systems") {
		a.System = ""
	}
	if a.System != "" && (a.IPMI || !strings.HasPrefix(a.System, "/redfish/v1/")) {
		return a, errors.New("can have only the path of a Redfish system, such as /redfish/v1/Systems/1")
	}
	return a, nil
}

// Origin is the URL of a Redfish BMC, without a path.
func (a BMCAddress) Origin() string {
	if a.PlainHTTP {
		return "http://" + net.JoinHostPort(a.Host, a.Port)
	}
	return "https://" + net.JoinHostPort(a.Host, a.Port)
}

// String is the address as a Host and Metal3 spell it.
func (a BMCAddress) String() string {
	scheme := "redfish"
	switch {
	case a.IPMI:
		scheme = "ipmi"
	case a.VirtualMedia:
		scheme = "redfish-virtualmedia"
	}
	if a.PlainHTTP {
		scheme += "+http"
	}
	return scheme + "://" + net.JoinHostPort(a.Host, a.Port) + a.System
}
