package config

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/urlprefix"
)

// Validate reports every bad field at once. Drivers check their own settings.
func (c *Config) Validate() error {
	var expected []error
	for _, reason := range slices.Sorted(maps.Keys(c.Janitor.Expected)) {
		expected = append(expected, positive("janitor.expected."+reason, c.Janitor.Expected[reason]))
	}
	var prefixes []error
	for i, prefix := range c.API.ImagePrefixes {
		if err := urlprefix.Check(prefix); err != nil {
			prefixes = append(prefixes, fmt.Errorf("api.imagePrefixes[%d]: %w", i, err))
		}
	}
	return errors.Join(
		c.NATS.validate(),
		c.HTTP.validate(),
		c.API.HTTP.validate(),
		positive("retention", c.Retention),
		notNegative("api.defaultQuota", c.API.DefaultQuota),
		positive("api.requestBytes", c.API.RequestBytes),
		positive("api.outcomeBytes", c.API.OutcomeBytes),
		positive("api.requests.perSecond", c.API.Requests.PerSecond),
		positive("api.requests.burst", c.API.Requests.Burst),
		positive("api.queries.perSecond", c.API.Queries.PerSecond),
		positive("api.queries.burst", c.API.Queries.Burst),
		errors.Join(prefixes...),
		validateDefaults(c.API.DefaultNetwork, c.API.DefaultSubnet),
		positive("provisioning.maxDeploys", c.Provisioning.MaxDeploys),
		positive("provisioning.inventoryInterval", c.Provisioning.InventoryInterval),
		positive("provisioning.pollInterval", c.Provisioning.PollInterval),
		notNegative("provisioning.forceGrace", c.Provisioning.ForceGrace),
		notNegative("provisioning.powerOffGrace", c.Provisioning.PowerOffGrace),
		positive("networking.leaseDeadline", c.Networking.LeaseDeadline),
		positive("networking.leasePollInterval", c.Networking.LeasePollInterval),
		positive("networking.resyncInterval", c.Networking.ResyncInterval),
		positive("networking.callTimeout", c.Networking.CallTimeout),
		c.validateJobs(),
		positive("health.interval", c.Health.Interval),
		positive("remediation.maxRepairs", c.Remediation.MaxRepairs),
		positive("remediation.forgetAfter", c.Remediation.ForgetAfter),
		notNegative("janitor.expiryWarning", c.Janitor.ExpiryWarning),
		errors.Join(expected...),
	)
}

func validateDefaults(network, subnet netip.Prefix) error {
	isRange := func(p netip.Prefix) bool { return p.Addr().Is4() && p == p.Masked() }
	if !isRange(network) {
		return errors.New("api.defaultNetwork: must be an IPv4 range such as 10.0.0.0/16")
	}
	return check(isRange(subnet) && network.Contains(subnet.Addr()) && subnet.Bits() >= network.Bits() && subnet.Bits() <= 30,
		"api.defaultSubnet: must be a range inside api.defaultNetwork, a /30 or larger")
}

func positive[T ~int | ~int64](field string, value T) error {
	return check(value > 0, field+": must be more than 0")
}

func notNegative[T ~int | ~int64](field string, value T) error {
	return check(value >= 0, field+": must not be negative")
}

func check(holds bool, otherwise string) error {
	if holds {
		return nil
	}
	return errors.New(otherwise)
}
