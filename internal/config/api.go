package config

import "net/netip"

// API configures the api service.
type API struct {
	// DefaultQuota is the most resources of a kind for a tenant whose own quota
	// does not list it.
	DefaultQuota int `json:"defaultQuota"`
	// DefaultNetwork and DefaultSubnet are the ranges of the network and the
	// subnet that each new tenant gets.
	DefaultNetwork netip.Prefix `json:"defaultNetwork"`
	DefaultSubnet  netip.Prefix `json:"defaultSubnet"`
	// RequestBytes bounds one tenant's waiting requests. More are refused.
	RequestBytes int64 `json:"requestBytes"`
	// OutcomeBytes bounds one tenant's stored outcomes. The oldest make room.
	OutcomeBytes int64 `json:"outcomeBytes"`
	// Requests and Queries slow a tenant that sends more of them.
	Requests Rate `json:"requests"`
	Queries  Rate `json:"queries"`
	// ImagePrefixes, if there are any, are the only places from which images
	// and checksum files may be fetched.
	ImagePrefixes []string `json:"imagePrefixes,omitempty"`
}

// Rate is what one tenant may send: Burst at once, and PerSecond after that.
type Rate struct {
	PerSecond int `json:"perSecond"`
	Burst     int `json:"burst"`
}

func defaultAPI() API {
	return API{
		DefaultQuota:   1000,
		DefaultNetwork: netip.MustParsePrefix("10.0.0.0/16"),
		DefaultSubnet:  netip.MustParsePrefix("10.0.0.0/18"),
		RequestBytes:   64 << 20,
		OutcomeBytes:   128 << 20,
		Requests:       Rate{PerSecond: 50, Burst: 1000},
		Queries:        Rate{PerSecond: 200, Burst: 2000},
	}
}
