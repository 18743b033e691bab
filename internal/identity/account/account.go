package account

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// maxConnections keeps one tenant from using up the server's.
const maxConnections = 4096

// A door is a part of the services' account that others may reach. A tenant
// gets what lies under its own name, and the fleet gets the whole.
type door struct {
	prefix            string
	kind              jwt.ExportType
	writes, fleetOnly bool
}

// accessPrefix is where credentials and tokens are issued.
const accessPrefix = "metalbus.access."

var doors = []door{
	{prefix: "metalbus.requests.", kind: jwt.Service, writes: true},
	{prefix: "metalbus.query.", kind: jwt.Service},
	{prefix: "metalbus.status.", kind: jwt.Stream},
	{prefix: "metalbus.operator.", kind: jwt.Service, writes: true, fleetOnly: true},
	{prefix: accessPrefix, kind: jwt.Service, writes: true, fleetOnly: true},
}

// serverAPIs are led nowhere. The server would refuse each call, but only after
// it has taken a place in a queue that the services' calls share, and that is
// emptied when it overflows.
var serverAPIs = []string{"$JS.", "$SYS."}

// Account is one of a tenant's two, neither of which has JetStream. Permissions
// inside one account would not do, for tenants or for readers: a reply subject
// can be aimed at anything there.
type Account struct {
	identity
	tenant   *api.Tenant
	readOnly bool
	// signer signs the users. The account belongs to the tenant's name, and the
	// signer to its uid and revokeTrigger, so no clock decides who is let in.
	signer identity
	// closed lets nobody in.
	closed bool
}

func (k *Keys) account(tenant *api.Tenant, readOnly bool) Account {
	purpose := "tenant " + tenant.Metadata.Name
	if readOnly {
		purpose += " readers"
	}
	return Account{
		identity: k.identity(nkeys.PrefixByteAccount, purpose), tenant: tenant, readOnly: readOnly,
		signer: k.identity(nkeys.PrefixByteAccount, fmt.Sprintf("%s signer %s %d", purpose, tenant.Metadata.UID, tenant.Spec.RevokeTrigger)),
	}
}

// Accounts gives the tenant's two. Closed ones let nobody in.
func (k *Keys) Accounts(tenant *api.Tenant, closed bool) ([]Account, error) {
	writers, readers := k.account(tenant, false), k.account(tenant, true)
	writers.closed, readers.closed = closed, closed
	return []Account{writers, readers}, checkTenant(tenant.Metadata.Name)
}

// ID is the account's public key.
func (a Account) ID() string { return a.id }

func (a Account) isFleet() bool { return a.tenant.Metadata.Name == api.Fleet }

func (a Account) reaches(d door) bool {
	return !a.closed && (!d.writes || !a.readOnly) && (!d.fleetOnly || a.isFleet())
}

func (a Account) subject(d door) string {
	if a.isFleet() {
		return d.prefix + ">"
	}
	return d.prefix + a.tenant.Metadata.Name + ".>"
}

// Fingerprint changes with anything that AccountJWT takes from its input.
func (a Account) Fingerprint() string {
	input := fmt.Append(nil, doors, serverAPIs, maxConnections, a.closed, a.signer.id, a.tenant.Spec.RevokedUsers)
	if a.isFleet() {
		input = append(input, "shares its users at "+accessPrefix...)
	}
	return fmt.Sprintf("%x", sha256.Sum256(input))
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
	for _, door := range doors {
		claims.Exports.Add(&jwt.Export{Subject: jwt.Subject(door.prefix + ">"), Type: door.kind, TokenReq: true})
	}
	return claims.Encode(k.operator())
}

// AccountJWT is the account as a server takes it.
func (k *Keys) AccountJWT(a Account) (string, error) {
	services := k.services()
	claims := jwt.NewAccountClaims(a.id)
	claims.Name = "tenant " + a.tenant.Metadata.Name
	claims.Tags.Add(a.Fingerprint())
	claims.Limits.Conn, claims.Limits.LeafNodeConn = maxConnections, 0
	if !a.closed {
		claims.SigningKeys.Add(a.signer.id)
	}
	for _, prefix := range serverAPIs {
		claims.AddMapping(jwt.Subject(prefix+">"), jwt.WeightedMapping{Subject: "metalbus.closed.>"})
	}
	for _, user := range a.tenant.Spec.RevokedUsers {
		// A revocation covers what was issued until its time, which must be all.
		claims.RevokeAt(user, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
	}
	for _, door := range doors {
		if !a.reaches(door) {
			continue
		}
		activation := jwt.NewActivationClaims(a.id)
		activation.ImportSubject, activation.ImportType = jwt.Subject(a.subject(door)), door.kind
		token, err := activation.Encode(services)
		if err != nil {
			return "", err
		}
		// Share has the server say who asks, which AskerExpires reads.
		claims.Imports.Add(&jwt.Import{
			Account: services.id, Subject: activation.ImportSubject, Type: door.kind, Token: token, Share: door.prefix == accessPrefix,
		})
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
