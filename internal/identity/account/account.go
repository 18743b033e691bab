package account

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/pkg/api"
)

// These keep one tenant from using up the server's connections. The first members
// have more, since all of a tenant's programs once shared their accounts.
const (
	maxFirstConnections = 4096
	maxConnections      = 256
)

// serverAPIs are led nowhere. The server would refuse each call, but only after
// it has taken a place in a queue that the services' calls share, and that is
// emptied when it overflows.
var serverAPIs = []string{"$JS.", "$SYS."}

// Account is one member's, and has no JetStream. Permissions inside one account
// would not do: a reply subject can be aimed at anything there, and a stored
// request would not say who sent it.
//
// An account belongs to a tenant's name and a number, and passes to a later
// member, since a server cannot be relied on to forget one.
type Account struct {
	identity
	name        string
	connections int64
	// signer signs the users. It belongs to the uids and the revokeTriggers of the
	// tenant and the member, so no clock decides who is let in. Without it nobody is.
	signer  identity
	imports []imported
	revoked []string
}

// closedAccount lets nobody in.
func (k *Keys) closedAccount(tenant string, number int) Account {
	a := Account{name: "tenant " + tenant, connections: maxFirstConnections}
	switch number {
	case member.FirstWriter:
	case member.FirstViewer:
		a.name += " readers"
	default:
		a.name, a.connections = fmt.Sprintf("%s member %d", a.name, number), maxConnections
	}
	a.identity = k.identity(nkeys.PrefixByteAccount, a.name)
	return a
}

func (k *Keys) account(tenant *api.Tenant, m *api.Member) Account {
	a := k.closedAccount(tenant.Metadata.Name, m.Status.Account)
	purpose := fmt.Sprintf("%s signer %s %d", a.name, tenant.Metadata.UID, tenant.Spec.RevokeTrigger)
	if m.Status.Account > member.FirstViewer || m.Spec.RevokeTrigger > 0 {
		purpose += fmt.Sprintf(" %s %d", m.Metadata.UID, m.Spec.RevokeTrigger)
	}
	a.signer = k.identity(nkeys.PrefixByteAccount, purpose)
	a.imports = importsOf(member.As(m, events.AuthUser), m.Spec.Role)
	a.revoked = slices.DeleteFunc(slices.Concat(tenant.Spec.RevokedUsers, m.Spec.Revoked), func(id string) bool { return !nkeys.IsValidPublicUserKey(id) })
	return a
}

// KeyAccount is for whoever holds the installation's key. It belongs to no
// member, so no removal closes it.
func (k *Keys) KeyAccount() Account {
	return Account{
		identity: k.identity(nkeys.PrefixByteAccount, "key"), signer: k.identity(nkeys.PrefixByteAccount, "key signer"),
		name: "key", connections: maxConnections, imports: importsOf(member.Key, api.RoleAdmin),
	}
}

// Account gives the tenant's account with that number, from 1. It is closed unless
// one of the roster has it.
func (k *Keys) Account(roster member.Roster, number int) (Account, error) {
	name := roster.Tenant.Metadata.Name
	for _, m := range roster.Members {
		if m.Status.Account == number {
			return k.account(roster.Tenant, m), checkTenant(name)
		}
	}
	return k.closedAccount(name, number), checkTenant(name)
}

// Closed gives the account with that id, letting nobody in. It gives false for the services' and the system's.
func (k *Keys) Closed(id string) (Account, bool) {
	return Account{identity: identity{id: id}, name: "closed"}, id != k.services().id && id != k.system().id
}

// ID is the account's public key.
func (a Account) ID() string { return a.id }

// Fingerprint changes with anything that AccountJWT takes from its input.
func (a Account) Fingerprint() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, a.imports, serverAPIs, a.connections, a.signer.id, a.revoked)))
}

func (k *Keys) operatorJWT() (string, error) {
	claims := jwt.NewOperatorClaims(k.operator().id)
	claims.Name, claims.SystemAccount = "metalbus", k.system().id
	return claims.Encode(k.operator())
}

func (k *Keys) systemJWT() (string, error) {
	claims := jwt.NewAccountClaims(k.system().id)
	claims.Name = "system"
	return claims.Encode(k.operator())
}

// servicesJWT is the same for any set of tenants: each brings its own tokens.
func (k *Keys) servicesJWT() (string, error) {
	claims := jwt.NewAccountClaims(k.services().id)
	claims.Name = "services"
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{
		MemoryStorage: jwt.NoLimit, DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit,
	}
	for _, door := range serviceDoors {
		claims.Exports.Add(&jwt.Export{Subject: jwt.Subject(door + ">"), Type: jwt.Service, TokenReq: true})
	}
	claims.Exports.Add(&jwt.Export{Subject: statusDoor + ">", Type: jwt.Stream, TokenReq: true})
	return claims.Encode(k.operator())
}

// AccountJWT is the account as a server takes it.
func (k *Keys) AccountJWT(a Account) (string, error) {
	services := k.services()
	claims := jwt.NewAccountClaims(a.id)
	claims.Name = a.name
	claims.Tags.Add(a.Fingerprint())
	claims.Limits.Conn, claims.Limits.LeafNodeConn = a.connections, 0
	if a.signer.id != "" {
		claims.SigningKeys.Add(a.signer.id)
	}
	for _, prefix := range serverAPIs {
		claims.AddMapping(jwt.Subject(prefix+">"), jwt.WeightedMapping{Subject: "metalbus.closed.>"})
	}
	for _, user := range a.revoked {
		// A revocation covers what was issued until its time, which must be all.
		claims.RevokeAt(user, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
	}
	for _, i := range a.imports {
		activation := jwt.NewActivationClaims(a.id)
		activation.ImportSubject, activation.ImportType = jwt.Subject(i.remote), i.kind
		token, err := activation.Encode(services)
		if err != nil {
			return "", err
		}
		claim := &jwt.Import{Account: services.id, Subject: activation.ImportSubject, Type: i.kind, Token: token, Share: i.share}
		if i.local != i.remote {
			claim.LocalSubject = jwt.RenamingSubject(i.local)
		}
		claims.Imports.Add(claim)
	}
	return claims.Encode(k.operator())
}

// checkTenant keeps wildcards and dots out of an account's subjects.
func checkTenant(name string) error {
	if !resource.IsName(name) {
		return fmt.Errorf("tenant %q: a name is at most 63 lower-case letters, digits and inner hyphens", name)
	}
	return nil
}
