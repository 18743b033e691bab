// Package token is the bearer tokens of the HTTP API. A token is made where it
// is asked for: only its hash travels over NATS, and only its hash is stored.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// prefix lets a secret scanner, and a person, tell what a token is.
const prefix = "metalbus_"

const idLength = 16

var (
	wellFormed = regexp.MustCompile(`^` + prefix + `[A-Z2-7]{52,128}$`)
	hashForm   = regexp.MustCompile(`^[0-9a-f]{64}$`)
	idForm     = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

// New returns a token that opens nothing until it is granted.
func New() string { return prefix + rand.Text() + rand.Text() }

// WellFormed reports whether New could have made text.
func WellFormed(text string) bool { return wellFormed.MatchString(text) }

// Hash needs no salt and no stretching, since a token is 256 random bits.
func Hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// ID names a token in lists and logs. It is no secret.
func ID(token string) string { return Hash(token)[:idLength] }

// IsID reports whether ID could have given text.
func IsID(text string) bool { return idForm.MatchString(text) }

// Grant is what a token may do.
type Grant struct {
	Tenant   string `json:"tenant"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Expires is zero for a token that lasts until it is revoked.
	Expires time.Time `json:"expires,omitzero"`
	// Note is the operator's reminder of whom the token is for.
	Note string `json:"note,omitempty"`
}

// Info is all that is shown of a token.
type Info struct {
	ID string `json:"id"`
	Grant
	CreatedAt time.Time `json:"createdAt"`
}

// record ties a token to its tenant as credentials are tied: by the uid and the
// revokeTrigger, so that no clock and no clean-up decides who is let in.
type record struct {
	Info
	Hash          string `json:"hash"`
	TenantUID     string `json:"tenantUID,omitempty"`
	RevokeTrigger int64  `json:"revokeTrigger,omitempty"`
}

// opens takes a nil tenant for one that does not exist.
func (r *record) opens(tenant *api.Tenant, now time.Time) bool {
	return tenant != nil && tenant.Metadata.UID == r.TenantUID && tenant.Spec.RevokeTrigger == r.RevokeTrigger &&
		(r.Expires.IsZero() || now.Before(r.Expires))
}
