package config

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
)

// Validate reports every bad field at once. Drivers check their own settings.
func (c *Config) Validate() error {
	var expected []error
	for _, reason := range slices.Sorted(maps.Keys(c.Janitor.Expected)) {
		expected = append(expected, positive("janitor.expected."+reason, c.Janitor.Expected[reason]))
	}
	return errors.Join(
		c.NATS.validate(),
		c.HTTP.validate(),
		c.API.HTTP.validate(),
		c.API.SignOn.validate(c.NATS),
		positive("retention", c.Retention),
		c.API.validate(),
		positive("provisioning.maxDeploys", c.Provisioning.MaxDeploys),
		positive("provisioning.maxDeploysPerTenant", c.Provisioning.MaxDeploysPerTenant),
		positive("provisioning.maxWipesPerTenant", c.Provisioning.MaxWipesPerTenant),
		positive("provisioning.maxErases", c.Provisioning.MaxErases),
		notNegative("provisioning.shutdownTimeout", c.Provisioning.ShutdownTimeout),
		positive("provisioning.inventoryInterval", c.Provisioning.InventoryInterval),
		positive("provisioning.pollInterval", c.Provisioning.PollInterval),
		notNegative("provisioning.forceGrace", c.Provisioning.ForceGrace),
		notNegative("provisioning.powerOffGrace", c.Provisioning.PowerOffGrace),
		positive("networking.leaseDeadline", c.Networking.LeaseDeadline),
		positive("networking.leasePollInterval", c.Networking.LeasePollInterval),
		positive("networking.resyncInterval", c.Networking.ResyncInterval),
		positive("networking.callTimeout", c.Networking.CallTimeout),
		c.validateJobs(),
		positive("provisioning.gatherTimeout", c.Provisioning.GatherTimeout),
		positive("health.interval", c.Health.Interval),
		positive("remediation.maxRepairs", c.Remediation.MaxRepairs),
		positive("remediation.forgetAfter", c.Remediation.ForgetAfter),
		notNegative("janitor.expiryWarning", c.Janitor.ExpiryWarning),
		errors.Join(expected...),
		positive("accounting.retention", c.Accounting.Retention),
		positive("accounting.defaultAuditBytes", c.Accounting.DefaultAuditBytes),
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
