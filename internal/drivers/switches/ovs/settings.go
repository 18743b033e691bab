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

// newBridge checks the settings, and finds what to dial.
func newBridge(s Settings) (bridge, error) {
	if s.Bridge == "" {
		return bridge{}, errors.New("bridge: is required")
	}
	network, address, _ := strings.Cut(s.OVSDB, ":")
	_, port, _ := net.SplitHostPort(address)
	if network == "unix" && address != "" || network == "tcp" && port != "" {
		return bridge{Settings: s, network: network, address: address}, nil
	}
	return bridge{}, fmt.Errorf("ovsdb: %q is neither unix:PATH nor tcp:HOST:PORT", s.OVSDB)
}
