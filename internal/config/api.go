package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"

	"github.com/metalbus/metalbus/internal/config/urlprefix"
	"github.com/metalbus/metalbus/pkg/api"
)

// API configures the api service.
type API struct {
	HTTP   APIListener `json:"http"`
	SignOn SignOn      `json:"signOn"`
	// DefaultQuota is the most resources of a kind for a tenant whose own quota
	// does not list it. Without it each kind has a default of its own.
	DefaultQuota *int `json:"defaultQuota,omitempty"`
	// DefaultStorageBytes is the budget of a tenant without storageBytes.
	DefaultStorageBytes int64 `json:"defaultStorageBytes"`
	// UnisolatedTenants allows several tenants on an outside NATS server that has
	// no account for each, or with a network manager that isolates nothing.
	UnisolatedTenants bool `json:"unisolatedTenants,omitempty"`
	// DefaultNetwork and DefaultSubnet are the ranges of the network and the
	// subnet that each new tenant gets.
	DefaultNetwork netip.Prefix `json:"defaultNetwork"`
	DefaultSubnet  netip.Prefix `json:"defaultSubnet"`
	// RequestBytes bounds one tenant's waiting requests. More are refused. An
	// outside NATS server sets this much of its disk aside for each tenant.
	RequestBytes int64 `json:"requestBytes"`
	// OutcomeBytes bounds one tenant's stored outcomes. The oldest make room.
	OutcomeBytes int64 `json:"outcomeBytes"`
	// Requests and Queries slow a tenant that sends more of them.
	Requests Rate `json:"requests"`
	Queries  Rate `json:"queries"`
	// ImagePrefixes are the only places from which images and checksum files
	// may be fetched. "*" is any place.
	ImagePrefixes []string `json:"imagePrefixes,omitempty"`
}

// APIListener configures the HTTP API and the console. Probes and metrics, which
// have no authentication, are never on it.
type APIListener struct {
	// Listen is off when empty. Port 0 is any free port.
	Listen      string `json:"listen,omitempty"`
	TLSCertFile string `json:"tlsCertFile,omitempty"`
	TLSKeyFile  string `json:"tlsKeyFile,omitempty"`
	// Plaintext allows an address beyond loopback without TLS.
	Plaintext bool `json:"plaintext,omitempty"`
	// Streams is the most event streams of one tenant, on each replica.
	Streams int `json:"streams"`
	// Wait is how long a request waits for its outcome before it is answered as stored.
	Wait api.Duration `json:"wait"`
}

func (l APIListener) validate() error {
	exposed, err := exposes("api.http.listen", l.Listen)
	return errors.Join(err,
		check(!exposed || l.TLSCertFile != "" || l.Plaintext, "api.http.listen: an address beyond loopback needs TLS; "+
			"set api.http.tlsCertFile and api.http.tlsKeyFile, or api.http.plaintext behind a proxy that has TLS"),
		check((l.TLSCertFile == "") == (l.TLSKeyFile == ""), "api.http.tlsCertFile: goes together with api.http.tlsKeyFile"),
		check(l.TLSCertFile == "" || !l.Plaintext, "api.http.plaintext: cannot be combined with api.http.tlsCertFile"),
		positive("api.http.streams", l.Streams),
		positive("api.http.wait", l.Wait),
	)
}

// Rate is what one tenant may send: Burst at once, and PerSecond after that.
type Rate struct {
	PerSecond int `json:"perSecond"`
	Burst     int `json:"burst"`
}

func (a API) validate() error {
	var prefixes []error
	for i, prefix := range a.ImagePrefixes {
		if err := urlprefix.Check(prefix); err != nil {
			prefixes = append(prefixes, fmt.Errorf("api.imagePrefixes[%d]: %w", i, err))
		}
	}
	return errors.Join(
		notNegative("api.defaultQuota", *cmp.Or(a.DefaultQuota, new(0))),
		check(a.DefaultStorageBytes >= 1<<20, "api.defaultStorageBytes: must be at least 1048576, which is 1 MiB"),
		positive("api.requestBytes", a.RequestBytes),
		positive("api.outcomeBytes", a.OutcomeBytes),
		positive("api.requests.perSecond", a.Requests.PerSecond),
		positive("api.requests.burst", a.Requests.Burst),
		positive("api.queries.perSecond", a.Queries.PerSecond),
		positive("api.queries.burst", a.Queries.Burst),
		errors.Join(prefixes...),
		validateDefaults(a.DefaultNetwork, a.DefaultSubnet),
	)
}
