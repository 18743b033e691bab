package config

// API configures the api service.
type API struct {
	// DefaultQuota is the most resources of a kind for a tenant whose own quota
	// does not list it.
	DefaultQuota int `json:"defaultQuota"`
}

func defaultAPI() API {
	return API{DefaultQuota: 1000}
}
