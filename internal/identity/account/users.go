package account

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/pkg/api"
)

// memberTag begins the tag that names a user's member. Earlier releases set none.
const memberTag = "member:"

// Sign returns the token of a user of the member. It works while the member
// exists, and neither it nor its tenant has a higher revokeTrigger.
func (k *Keys) Sign(tenant *api.Tenant, m *api.Member, grant signing.Grant) (string, error) {
	if err := checkTenant(tenant.Metadata.Name); err != nil {
		return "", err
	}
	if !nkeys.IsValidPublicUserKey(grant.User) {
		return "", events.FieldError{Field: "user", Code: events.CodeInvalid, Message: "must be a NATS user's public key"}
	}
	a := k.account(tenant, m)
	claims := jwt.NewUserClaims(grant.User)
	claims.Name, claims.IssuerAccount = tenant.Metadata.Name, a.id
	if m.Status.Account > member.FirstViewer {
		claims.Tags.Add(memberTag + m.Metadata.Name)
	}
	if !grant.Expires.IsZero() {
		// NATS would take a time up to 1970 for never.
		claims.Expires = max(grant.Expires.Unix(), 1)
	}
	for _, door := range serviceDoors {
		switch {
		case door != queryDoor && m.Status.Account == member.FirstViewer:
			// This role never changes, so a client can know it before it sends anything.
			claims.Pub.Deny.Add(door + ">")
		// Requests and dry runs hold secrets, which no user may overhear from another.
		case m.Metadata.Tenant == api.Fleet || door == accessDoor:
			claims.Sub.Deny.Add(door + ">")
		default:
			claims.Sub.Deny.Add(door + m.Metadata.Tenant + ".>")
		}
	}
	return claims.Encode(a.signer)
}

// MemberOf gives the member whom a user was signed for, or nil if the signature no longer holds.
func (k *Keys) MemberOf(members member.Directory, user *jwt.UserClaims) *api.Member {
	tenant, name := members.Tenant(user.Name), ""
	if tenant == nil {
		return nil
	}
	for _, tag := range user.Tags {
		name = strings.TrimPrefix(tag, memberTag)
	}
	for _, viewer := range []bool{false, true} {
		if m := members.Named(user.Name, name, viewer); m != nil && k.account(tenant, m).signer.id == user.Issuer {
			return m
		}
	}
	return nil
}

// AskerExpires gives the end of the credentials that sent a request for
// credentials or tokens, or zero if they have none. It fails unless the header
// that the server adds names a user of the caller.
func (k *Keys) AskerExpires(members member.Directory, c member.Caller, header nats.Header) (time.Time, error) {
	if c == member.Key {
		return time.Time{}, nil
	}
	var asker server.ClientInfo
	if err := json.Unmarshal([]byte(header.Get(server.ClientInfoHdr)), &asker); err != nil {
		return time.Time{}, errUnknownAsker
	}
	claims, err := jwt.DecodeUserClaims(asker.Jwt)
	if err != nil {
		return time.Time{}, errUnknownAsker
	}
	if m := k.MemberOf(members, claims); m == nil || member.As(m, c.Type) != c {
		return time.Time{}, errUnknownAsker
	}
	if claims.Expires <= 0 {
		return time.Time{}, nil
	}
	return time.Unix(claims.Expires, 0).UTC(), nil
}

var errUnknownAsker = events.FieldError{
	Code: events.CodeForbidden, Message: "NATS has not said whose credentials ask: if a process of an older release has started since this one, restart the api service",
}

// FromAnotherAccount reports whether the server has passed a message into the services' account.
func FromAnotherAccount(header nats.Header) bool { return header.Get(server.ClientInfoHdr) != "" }

// SignFirst is Sign for one of the tenant's first members, as it was when it began.
func (k *Keys) SignFirst(tenant *api.Tenant, grant signing.Grant) (string, error) {
	number := member.FirstWriter
	if grant.ReadOnly {
		number = member.FirstViewer
	}
	return k.Sign(tenant, member.First(tenant).Members[number-1], grant)
}

// Credentials returns a .creds file for the tenant's first member that is no viewer.
func (k *Keys) Credentials(tenant *api.Tenant) ([]byte, error) {
	return signing.Issue(signing.Grant{}, func(grant signing.Grant) (string, error) { return k.SignFirst(tenant, grant) })
}

// KeyCredentials returns one for KeyAccount. It is never to be stored, since only
// a new key revokes it.
func (k *Keys) KeyCredentials() ([]byte, error) {
	return ownCredentials(k.KeyAccount().identity, k.KeyAccount().signer, "")
}

// ServicesCredentials returns one for the account that holds the streams.
func (k *Keys) ServicesCredentials() ([]byte, error) {
	return ownCredentials(k.services(), k.services(), "services")
}

// SystemCredentials returns one for the account that manages the servers.
func (k *Keys) SystemCredentials() ([]byte, error) {
	return ownCredentials(k.system(), k.system(), "system")
}

func ownCredentials(account, signer identity, name string) ([]byte, error) {
	return signing.Issue(signing.Grant{}, func(grant signing.Grant) (string, error) {
		claims := jwt.NewUserClaims(grant.User)
		if claims.Name = name; signer.id != account.id {
			claims.IssuerAccount = account.id
		}
		return claims.Encode(signer)
	})
}
