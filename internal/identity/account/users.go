package account

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/pkg/api"
)

// Fleet stands for the operator where a Tenant is asked for.
func Fleet() *api.Tenant {
	return &api.Tenant{Header: api.Header{Metadata: api.Metadata{Name: api.Fleet}}}
}

// Sign returns the token of a user of the tenant. It works while the tenant's
// accounts are open with the same uid and revokeTrigger.
func (k *Keys) Sign(tenant *api.Tenant, grant signing.Grant) (string, error) {
	name := tenant.Metadata.Name
	if err := checkTenant(name); err != nil {
		return "", err
	}
	if !nkeys.IsValidPublicUserKey(grant.User) {
		return "", events.FieldError{Field: "user", Code: events.CodeInvalid, Message: "must be a NATS user's public key"}
	}
	a := k.account(tenant, grant.ReadOnly)
	claims := jwt.NewUserClaims(grant.User)
	claims.Name, claims.IssuerAccount = name, a.id
	if !grant.Expires.IsZero() {
		// NATS would take a time up to 1970 for never.
		claims.Expires = max(grant.Expires.Unix(), 1)
	}
	for _, door := range doors {
		// Requests and dry runs hold secrets, which no user may overhear from another.
		if door.kind == jwt.Service && a.reaches(door) {
			claims.Sub.Deny.Add(a.subject(door))
		}
		// The account is what stops a reader. This gives it an error in place of silence.
		if door.writes && grant.ReadOnly {
			claims.Pub.Deny.Add(door.prefix + ">")
		}
	}
	return claims.Encode(a.signer)
}

// AskerExpires gives the end of the operator's credentials that sent a request for
// credentials or tokens, or zero if they have none. It fails unless the header
// that the server adds names a user whom these keys signed.
func (k *Keys) AskerExpires(header nats.Header) (time.Time, error) {
	var asker server.ClientInfo
	if err := json.Unmarshal([]byte(header.Get(server.ClientInfoHdr)), &asker); err != nil {
		return time.Time{}, errUnknownAsker
	}
	claims, err := jwt.DecodeUserClaims(asker.Jwt)
	if err != nil || claims.Issuer != k.account(Fleet(), false).signer.id {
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

// OperatorMark tells the operator's queries from a tenant's own. It is the id of
// the operator's account, which the server names to a service and no tenant knows.
type OperatorMark struct {
	writers, readers string
	keys             *Keys
}

// OperatorMarkOf gives a mark that nothing has on a server without accounts.
func OperatorMarkOf(c config.NATS) (OperatorMark, error) {
	k, err := KeysOf(c)
	if k == nil {
		return OperatorMark{}, err
	}
	return OperatorMark{writers: k.account(Fleet(), false).id, readers: k.account(Fleet(), true).id, keys: k}, nil
}

// Header marks a query that a service sends on for the operator.
func (m OperatorMark) Header() nats.Header {
	return nats.Header{server.ClientInfoHdr: {fmt.Sprintf(`{"acc": %q}`, m.writers)}}
}

// In reports whether a message is the operator's.
func (m OperatorMark) In(header nats.Header) bool {
	var asker server.ClientInfo
	return json.Unmarshal([]byte(header.Get(server.ClientInfoHdr)), &asker) == nil &&
		asker.Account != "" && (asker.Account == m.writers || asker.Account == m.readers)
}

// ReadOnlyHeader marks a query that a service sends on for a read-only token.
const ReadOnlyHeader = "Metalbus-Read-Only"

// ReadOnly reports whether a query about the tenant is from one of its readers, or the operator's.
func (m OperatorMark) ReadOnly(header nats.Header, tenant string) bool {
	var asker server.ClientInfo
	if m.keys == nil || json.Unmarshal([]byte(header.Get(server.ClientInfoHdr)), &asker) != nil {
		return header.Get(ReadOnlyHeader) != ""
	}
	readers := m.keys.account(&api.Tenant{Header: api.Header{Metadata: api.Metadata{Name: tenant}}}, true)
	return header.Get(ReadOnlyHeader) != "" || asker.Account == m.readers || asker.Account == readers.id
}

// Credentials returns a .creds file for a new user with all the tenant's rights.
func (k *Keys) Credentials(tenant *api.Tenant) ([]byte, error) {
	return signing.Issue(signing.Grant{}, func(grant signing.Grant) (string, error) { return k.Sign(tenant, grant) })
}

// ServicesCredentials returns a .creds file for the account that holds the streams.
func (k *Keys) ServicesCredentials() ([]byte, error) { return ownCredentials(k.services(), "services") }

// SystemCredentials returns one for the account that manages the servers.
func (k *Keys) SystemCredentials() ([]byte, error) { return ownCredentials(k.system(), "system") }

func ownCredentials(account identity, name string) ([]byte, error) {
	return signing.Issue(signing.Grant{}, func(grant signing.Grant) (string, error) {
		claims := jwt.NewUserClaims(grant.User)
		claims.Name = name
		return claims.Encode(account)
	})
}
