// Package member says who is behind a request or a query, and what their role allows.
package member

import (
	"context"
	"strings"

	"github.com/nats-io/jwt/v2"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// Caller is who has logged in. The zero Caller is the services' own login, or
// anybody on a server without accounts.
type Caller struct {
	// Type is an events.Auth's AuthType.
	Type string
	// Tenant, Name and UID are the Member's. The installation's key has only a Tenant.
	Tenant, Name, UID string
}

// Key is whoever holds the installation's key.
var Key = Caller{Type: events.AuthSystem, Tenant: api.Fleet}

// As is the member, logged in in that way.
func As(m *api.Member, authType string) Caller {
	return Caller{Type: authType, Tenant: m.Metadata.Tenant, Name: m.Metadata.Name, UID: m.Metadata.UID}
}

// Auth is how events and the audit trail name the caller.
func (c Caller) Auth() events.Auth {
	switch c {
	case Caller{}:
		return events.Auth{AuthType: events.AuthUnknown}
	case Key:
		return events.Auth{AuthID: "key", AuthType: c.Type}
	}
	return events.Auth{AuthID: c.Tenant + "/" + c.Name, AuthType: c.Type}
}

// Entry begins an entry of the audit trail about what the caller did in a tenant.
func (c Caller) Entry(entryType, tenant, message string) events.AuditEntry {
	auth := c.Auth()
	return events.AuditEntry{Type: entryType, Tenant: tenant, AuthID: auth.AuthID, AuthType: auth.AuthType, Message: message}
}

// stampPrefix begins no kind and no query.
const stampPrefix = "by:"

// Stamp gives a subject of the form metalbus.<door>.<tenant>[.<rest>] with the
// caller as its fourth token. A member's account does that to all that the member
// sends, since JetStream stores the subject but not the server's header.
func (c Caller) Stamp(subject string) string {
	tokens := strings.SplitN(subject, ".", 4)
	tokens[2] += "." + stampPrefix + strings.Join([]string{c.Type, c.Tenant, c.Name, c.UID}, ":")
	return strings.Join(tokens, ".")
}

// CutStamp undoes Stamp. A second stamp is the sender's own text, and stays in the subject.
func CutStamp(stamped string) (_ Caller, subject string) {
	tokens := strings.SplitN(stamped, ".", 5)
	if len(tokens) < 4 {
		return Caller{}, stamped
	}
	stamp, found := strings.CutPrefix(tokens[3], stampPrefix)
	fields := strings.Split(stamp, ":")
	if !found || len(fields) != 4 {
		return Caller{}, stamped
	}
	return Caller{Type: fields[0], Tenant: fields[1], Name: fields[2], UID: fields[3]}, strings.Join(append(tokens[:3], tokens[4:]...), ".")
}

type callerKey struct{}

// WithCaller is for the context of a query.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf gives who asks the query that ctx belongs to.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Sighting is what a server reports of a connection.
type Sighting struct {
	// User is nil for a refused login that had no credentials.
	User    *jwt.UserClaims
	Address string
	// New is false for a connection that is only still open.
	New, Refused bool
}
