package linux

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"net"
	"regexp"
	"strings"
)

const (
	// ownLinks starts the name of every link that the gateway makes.
	ownLinks = "mbus-"
	// transitLinks lead from the gateway's namespace to networks, where the other
	// end is outsideLink.
	transitLinks = ownLinks + "x"
	outsideLink  = ownLinks + "outside"

	ownNamespaces = "metalbus-"
	subnetAlias   = "metalbus subnet "
	networkAlias  = "metalbus network "
)

// digest is short enough for a link's name.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.HexEncoding.EncodeToString(sum[:])[:9])
}

func bridgeName(subnetID string) string   { return ownLinks + "b" + digest(subnetID) }
func transitName(networkID string) string { return transitLinks + digest(networkID) }

// trunkNames are the ends of a subnet's link to the trunk bridge.
func trunkNames(subnetID string) (onTrunk, onBridge string) {
	return ownLinks + "t" + digest(subnetID), ownLinks + "v" + digest(subnetID)
}

// ownMAC is the same after a reboot, so hosts' ARP caches stay right.
func ownMAC(id string) net.HardwareAddr {
	sum := sha256.Sum256([]byte(id))
	return append(net.HardwareAddr{0x06}, sum[:5]...)
}

var (
	validID       = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)
	validLinkName = regexp.MustCompile(`^[^/:\s\x00]{0,15}$`)
)

// checkID keeps IDs fit for file names and stamps.
func checkID(id string) error {
	if !validID.MatchString(id) {
		return fmt.Errorf("ID %q is not 1 to 64 letters, digits, dots, dashes or underscores", id)
	}
	return nil
}

// checkLinkName checks the name of a link that is the site's.
func checkLinkName(name string) error {
	if !validLinkName.MatchString(name) {
		return fmt.Errorf("%q is no link name: those have up to 15 bytes, and no slash, colon or space", name)
	}
	if strings.HasPrefix(name, ownLinks) {
		return fmt.Errorf("%q starts with %s, which is kept for the gateway's own links", name, ownLinks)
	}
	return nil
}
