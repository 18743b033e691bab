// Package ovs sets the ports of an Open vSwitch bridge, over OVSDB.
package ovs

import (
	"errors"
	"fmt"
	"net"
	"strings"
)

// Settings says where one bridge is.
type Settings struct {
	// OVSDB is unix:PATH or tcp:HOST:PORT.
	OVSDB  string `json:"ovsdb"`
	Bridge string `json:"bridge"`
	// Uplinks are the ports that lead to other switches or to the gateway. They
	// are never changed, and the VLANs that they trunk do not count as in use.
	Uplinks []string `json:"uplinks,omitempty"`
}

// endpoint checks the settings and returns what to dial.
func (s Settings) endpoint() (network, address string, err error) {
	if s.Bridge == "" {
		return "", "", errors.New("bridge: is required")
	}
	network, address, _ = strings.Cut(s.OVSDB, ":")
	_, port, _ := net.SplitHostPort(address)
	if network == "unix" && address != "" || network == "tcp" && port != "" {
		return network, address, nil
	}
	return "", "", fmt.Errorf("ovsdb: %q is neither unix:PATH nor tcp:HOST:PORT", s.OVSDB)
}
