package config

import "github.com/metalbus/metalbus/pkg/api"

// Remediation configures the remediation service.
type Remediation struct {
	// MaxRepairs bounds the repairs that run at once.
	MaxRepairs int `json:"maxRepairs"`
	// ForgetAfter is how long an instance must stay healthy before its attempts
	// are forgotten. It is what keeps a flapping sensor from causing a loop.
	ForgetAfter api.Duration `json:"forgetAfter"`
}
