package config

// Remediation configures the remediation service.
type Remediation struct {
	// MaxRepairs bounds the repairs that run at once.
	MaxRepairs int `json:"maxRepairs"`
}

func defaultRemediation() Remediation {
	return Remediation{MaxRepairs: 5}
}
