// Package flat is the network manager for one trusted network with the site's
// own DHCP server. It moves no port and isolates nothing.
package flat

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Settings configures the manager.
type Settings struct {
	// LeaseFile is dnsmasq's, such as /var/lib/misc/dnsmasq.leases.
	LeaseFile string `json:"leaseFile"`
}

// Driver is the manager. The site has built the network, so it only reads leases.
type Driver struct{ leaseFile string }

var (
	_ fabric.Networks    = (*Driver)(nil)
	_ fabric.Ports       = (*Driver)(nil)
	_ fabric.LeaseReader = (*Driver)(nil)
)

// New checks the settings, and reads nothing.
func New(s Settings, _ *zap.Logger) (*Driver, error) {
	if s.LeaseFile == "" {
		return nil, errors.New("leaseFile: is required; give the path of dnsmasq's lease file, such as /var/lib/misc/dnsmasq.leases")
	}
	return &Driver{leaseFile: s.LeaseFile}, nil
}

// Traits says that nothing is isolated or enforced.
func (*Driver) Traits() fabric.Traits {
	return fabric.Traits{Enforcement: fabric.Nowhere, SiteAddresses: true}
}

// EnsureNetwork has nothing to build.
func (*Driver) EnsureNetwork(context.Context, fabric.Network) error { return nil }

// RemoveNetwork has nothing to remove.
func (*Driver) RemoveNetwork(context.Context, string) error { return nil }

// EnsureSubnet has nothing to build.
func (*Driver) EnsureSubnet(context.Context, fabric.Subnet) error { return nil }

// RemoveSubnet has nothing to remove.
func (*Driver) RemoveSubnet(context.Context, fabric.Subnet) error { return nil }

// Wire leaves every port where the site put it.
func (*Driver) Wire(context.Context, fabric.Wiring) error { return nil }
