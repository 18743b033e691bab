// Package guestnet describes the network that a system on a host must set up.
package guestnet

import (
	"net/netip"

	"github.com/metalbus/metalbus/pkg/api"
)

// Attachment is one subnet on a port or a bond.
type Attachment struct {
	// MAC is the port's, or the bond's first port's. Attachments that share it share the link.
	MAC  string
	Bond *api.BondStatus
	// VLAN is 0 for frames without a tag.
	VLAN     int
	SubnetID string
	// Primary is true if the default routes lead here.
	Primary bool
	// DHCP is for IPv4 alone. IPv6 is the zero value on a subnet that lacks it.
	DHCP       bool
	IPv4, IPv6 Addressing
	Resolvers  []string
	// Domain is the one to search, if the network has names.
	Domain string
}

// Addressing is an attachment's place in one address family.
type Addressing struct {
	// Address is not valid where the site's DHCP server picks it.
	Address, Gateway netip.Addr
	// Network is the range of the network that Subnet is part of.
	Subnet, Network netip.Prefix
}

// Prefix is the address with its subnet's length.
func (a Addressing) Prefix() netip.Prefix { return netip.PrefixFrom(a.Address, a.Subnet.Bits()) }

// BondMode is Linux's name for a bond's mode.
func BondMode(b *api.BondStatus) string {
	if b.Mode == api.BondLACP {
		return "802.3ad"
	}
	return string(b.Mode)
}
