// Package token is the bearer tokens of the HTTP API, and the list of all that was
// issued. A token is made where it is asked for: only its hash travels over NATS,
// and only its hash is stored.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/identity/member"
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

// Grant is whom a token is for.
type Grant struct {
	Tenant string `json:"tenant"`
	// Member is by default one of the tenant's first two: with ReadOnly, its viewer.
	Member   string `json:"member,omitempty"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Expires is zero for a token that lasts until it is revoked.
	Expires time.Time `json:"expires,omitzero"`
	// Note is a reminder of what the token is for.
	Note string `json:"note,omitempty"`
}

// Info is all that is shown of a token.
type Info struct {
	ID string `json:"id"`
	Grant
	IssuedBy  string    `json:"issuedBy,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	LastUsed  time.Time `json:"lastUsed,omitzero"`
}

// record ties a token to its tenant and its member as credentials are tied: by
// their uids and revokeTriggers, so that no clock and no clean-up decides who is let in.
type record struct {
	Info
	// Hash is empty for credentials, of which NATS is the judge.
	Hash          string `json:"hash"`
	TenantUID     string `json:"tenantUID,omitempty"`
	RevokeTrigger int64  `json:"revokeTrigger,omitempty"`
	// MemberUID is empty, as Member is, in a token of a release without members.
	MemberUID     string `json:"memberUID,omitempty"`
	MemberTrigger int64  `json:"memberTrigger,omitempty"`
	// Session is true for what a sign-in through the identity provider gave.
	Session bool `json:"session,omitempty"`
}

// opens gives the member that the record lets in, or nil.
func (r *record) opens(members member.Directory, now time.Time) *api.Member {
	tenant, m := members.Tenant(r.Tenant), members.Named(r.Tenant, r.Member, r.ReadOnly)
	switch {
	case tenant == nil || tenant.Metadata.UID != r.TenantUID || tenant.Spec.RevokeTrigger != r.RevokeTrigger:
	case m == nil || r.Member != "" && m.Metadata.UID != r.MemberUID || m.Spec.RevokeTrigger != r.MemberTrigger:
	case slices.Contains(tenant.Spec.RevokedUsers, r.ID) || slices.Contains(m.Spec.Revoked, r.ID):
	case r.Expires.IsZero() || now.Before(r.Expires):
		return m
	}
	return nil
}

func (r *record) loginType() string {
	if r.Hash == "" {
		return events.LoginCredentials
	}
	return events.LoginToken
}
