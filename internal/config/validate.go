package config

import "errors"

// Validate reports every bad field at once. Drivers check their own settings.
func (c *Config) Validate() error {
	return errors.Join(
		c.NATS.validate(),
		positive("retention", c.Retention),
		notNegative("api.defaultQuota", c.API.DefaultQuota),
		positive("provisioning.maxDeploys", c.Provisioning.MaxDeploys),
		positive("provisioning.inventoryInterval", c.Provisioning.InventoryInterval),
		positive("provisioning.pollInterval", c.Provisioning.PollInterval),
		notNegative("provisioning.forceGrace", c.Provisioning.ForceGrace),
		positive("networking.leaseDeadline", c.Networking.LeaseDeadline),
		positive("health.interval", c.Health.Interval),
		positive("remediation.maxRepairs", c.Remediation.MaxRepairs),
		notNegative("janitor.expiryWarning", c.Janitor.ExpiryWarning),
	)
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
