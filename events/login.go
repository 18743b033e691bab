package events

import "time"

// Login is a set of NATS credentials or a bearer token, without its secret.
type Login struct {
	// ID is the public key of credentials, and a token's id.
	ID string `json:"id"`
	// Type is credentials or token.
	Type     string `json:"type"`
	Member   string `json:"member"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	Note     string `json:"note,omitempty"`
	// IssuedBy is an authid. It is not known of what an earlier release issued, or the key without a server.
	IssuedBy  string    `json:"issuedBy,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	Expires   time.Time `json:"expires,omitzero"`
	// LastUsed can be up to an hour behind.
	LastUsed time.Time `json:"lastUsed,omitzero"`
}

// The values of a Login's Type.
const (
	LoginCredentials = "credentials"
	LoginToken       = "token"
)

// Logins is the answer to QueryLogins over HTTP.
type Logins struct {
	Logins []Login `json:"logins"`
}
