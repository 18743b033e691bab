// Package ovs sets the ports of an Open vSwitch bridge over OVSDB, and guards them
// with OpenFlow rules.
package ovs

import (
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// Settings says where one bridge is.
type Settings struct {
	// OVSDB is unix:PATH or tcp:HOST:PORT.
	OVSDB  string `json:"ovsdb"`
	Bridge string `json:"bridge"`
	// Uplinks are the ports that lead to other switches or to the gateway. They
	// are never changed, and the VLANs that they trunk do not count as in use.
	Uplinks []string `json:"uplinks,omitempty"`
	// OpenFlow is where a switch's bridge takes rules, written like OVSDB. It is found
	// by itself if it is empty.
	OpenFlow string `json:"openflow,omitempty"`
}

// newBridge checks the settings, and finds what to dial.
func newBridge(s Settings) (b bridge, err error) {
	if b.Settings = s; s.Bridge == "" {
		return b, errors.New("bridge: is required")
	}
	if b.database, err = ovsdb.ParseAddress(s.OVSDB); err != nil {
		return b, fmt.Errorf("ovsdb: %w", err)
	}
	if b.openFlow, err = ovsdb.ParseAddress(s.OpenFlow); err != nil && s.OpenFlow != "" {
		return b, fmt.Errorf("openflow: %w", err)
	}
	return b, nil
}
