package site

import (
	"slices"
	"testing"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn"
)

// UseOVN gives the rack's manager the driver ovn, for services that are yet to start.
func UseOVN(t testing.TB, c *config.Config, settings ovn.Settings) {
	c.NetworkManagers = slices.Clone(c.NetworkManagers)
	c.NetworkManagers[0].Driver = Driver(t, "ovn", settings)
}
