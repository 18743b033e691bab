package config

import (
	"net/netip"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Default returns the values that a file does not have to repeat.
func Default() *Config {
	return &Config{
		NATS:      NATS{Replicas: 1, Listen: "127.0.0.1:4222", StoreDir: "store"},
		Retention: api.Duration(30 * 24 * time.Hour),
		Backend:   Driver{Driver: "ironic"},
		Jobs: Jobs{
			Prefix:       "metalbus",
			PollInterval: api.Duration(5 * time.Second),
			RetryAfter:   api.Duration(30 * time.Second),
			Timeout:      api.Duration(2 * time.Hour),
		},
		API: API{
			HTTP:                APIListener{Streams: 256, Wait: api.Duration(15 * time.Second)},
			SignOn:              defaultSignOn,
			DefaultStorageBytes: 16 << 20,
			DefaultNetwork:      netip.MustParsePrefix("10.0.0.0/16"),
			DefaultSubnet:       netip.MustParsePrefix("10.0.0.0/18"),
			RequestBytes:        1 << 20,
			OutcomeBytes:        128 << 20,
			Requests:            Rate{PerSecond: 50, Burst: 1000},
			Queries:             Rate{PerSecond: 200, Burst: 2000},
		},
		Provisioning: Provisioning{
			MaxDeploys:          50,
			MaxDeploysPerTenant: 10,
			MaxWipesPerTenant:   100,
			MaxErases:           5,
			GatherTimeout:       api.Duration(time.Hour),
			ShutdownTimeout:     api.Duration(5 * time.Minute),
			InventoryInterval:   api.Duration(30 * time.Second),
			PollInterval:        api.Duration(2 * time.Second),
			ForceGrace:          api.Duration(5 * time.Second),
			PowerOffGrace:       api.Duration(10 * time.Second),
		},
		Networking: Networking{
			LeaseDeadline:     api.Duration(10 * time.Minute),
			LeasePollInterval: api.Duration(2 * time.Second),
			ResyncInterval:    api.Duration(5 * time.Minute),
			CallTimeout:       api.Duration(10 * time.Minute),
		},
		Health:      Health{Interval: api.Duration(5 * time.Second)},
		Remediation: Remediation{MaxRepairs: 5, ForgetAfter: api.Duration(time.Hour)},
		Accounting:  Accounting{Retention: api.Duration(400 * 24 * time.Hour), DefaultAuditBytes: 256 << 20},
		Janitor: Janitor{
			ExpiryWarning: api.Duration(time.Hour),
			Expected: map[string]api.Duration{
				"default":         api.Duration(15 * time.Minute),
				"NoHostAvailable": api.Duration(time.Hour),
				"DeployQueued":    api.Duration(time.Hour),
				"WritingImage":    api.Duration(time.Hour),
				"AwaitingMembers": api.Duration(time.Hour),
				"RepairRequested": api.Duration(time.Hour),
				"RollingOut":      api.Duration(24 * time.Hour),
				"DeletingMembers": api.Duration(24 * time.Hour),
				"Wiping":          api.Duration(24 * time.Hour),
			},
		},
	}
}
