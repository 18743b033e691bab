package linux

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
)

// defaultNamespaceDir is where `ip netns` looks, so its commands work on networks.
const defaultNamespaceDir = "/run/netns"

// Settings configures the gateway. With Switching it is in switch mode. Without,
// it is in bridge mode: each host's cable ends in the gateway's namespace, as
// the link that the interface's SwitchPort names.
type Settings struct {
	// NamespaceDir is the folder in which networks' namespaces are pinned.
	NamespaceDir string `json:"namespaceDir,omitempty"`
	// GatewayNamespace is the path of the gateway's network namespace. Empty is
	// the process's own.
	GatewayNamespace string `json:"gatewayNamespace,omitempty"`
	// Uplink is the link to the outside, on which forwarding must be on.
	// Without one there are no external addresses and no routed IPv6 ranges.
	Uplink string `json:"uplink,omitempty"`
	// Blocked are CIDR ranges behind the uplink that tenants exchange no packet
	// with. Link-local and metadata addresses always are, and private ones unless
	// they are allowed.
	Blocked []string `json:"blocked,omitempty"`
	// Allowed are private ranges behind the uplink that tenants may reach and be
	// reached from. Blocked wins over it.
	Allowed []string `json:"allowed,omitempty"`
	// Resolvers are asked for the names that are not a network's own. Without any, those
	// of /etc/resolv.conf are, unless GatewayNamespace is set.
	Resolvers []string `json:"resolvers,omitempty"`
	// ProvisioningBridge is the site's Linux bridge for the provisioning
	// network, in bridge mode.
	ProvisioningBridge string `json:"provisioningBridge,omitempty"`
	// ReservedLinks look like hosts' cables but are not, such as the provisioning
	// bridge's own cable. They are never changed.
	ReservedLinks []string   `json:"reservedLinks,omitempty"`
	Switching     *Switching `json:"switching,omitempty"`
	// Accept is needed for several switches that share the provisioning VLAN.
	Accept fabric.Accept `json:"accept,omitzero"`
}

// Switching configures switch mode.
type Switching struct {
	// Trunk is the gateway's own Open vSwitch bridge. Its ovs-vswitchd runs in
	// the gateway's namespace.
	Trunk ovs.Settings `json:"trunk"`
	leaves.Settings
}

var (
	// alwaysBlocked holds what is no unicast host outside, and the metadata services.
	alwaysBlocked = slices.Concat(fabric.MustParseRanges("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3"), fabric.MetadataRanges, fabric.ClosedRanges6)
	privateRanges = slices.Concat(fabric.PrivateRanges, fabric.PrivateRanges6)
)

const dnsPort = 53

func parseResolvers(texts []string) (resolvers []netip.AddrPort, err error) {
	for i, text := range texts {
		resolver, err := netip.ParseAddrPort(text)
		if address, bare := netip.ParseAddr(text); bare == nil {
			resolver, err = netip.AddrPortFrom(address, dnsPort), nil
		}
		if err != nil || resolver.Port() == 0 {
			return nil, fmt.Errorf("resolvers[%d]: %q is not an address such as 192.0.2.53 or [2001:db8::53]:5353", i, text)
		}
		resolvers = append(resolvers, resolver)
	}
	return resolvers, nil
}

// checkAllowed refuses a range that would open nothing.
func checkAllowed(allowed, blocked []netip.Prefix) error {
	for i, open := range allowed {
		for _, closed := range blocked {
			if closed.Contains(open.Addr()) && closed.Bits() <= open.Bits() {
				return fmt.Errorf("allowed[%d]: %s lies in %s, which stays blocked", i, open, closed)
			}
		}
	}
	return nil
}

func (s Settings) validate() error {
	var problems config.Problems
	if !filepath.IsAbs(s.NamespaceDir) {
		problems = append(problems, fmt.Errorf("namespaceDir: %q is not an absolute path", s.NamespaceDir))
	}
	for _, link := range [][2]string{{"uplink", s.Uplink}, {"provisioningBridge", s.ProvisioningBridge}} {
		if err := checkLinkName(link[1]); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", link[0], err))
		}
	}
	problems.Refuse(s.Uplink != "" && s.Uplink == s.ProvisioningBridge, "uplink: is the provisioning bridge, which tenants must not reach")
	if s.Switching == nil {
		return errors.Join(problems...)
	}
	problems.Refuse(s.ProvisioningBridge != "", "provisioningBridge: is for bridge mode; with switching, provisioningVLAN takes its place")
	problems.Refuse(s.Uplink != "" && len(s.Blocked) == 0, "blocked: list the provisioning network's range, or tenants may reach it through the uplink")
	return errors.Join(problems...)
}
