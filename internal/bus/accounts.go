package bus

import (
	"fmt"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/metalbus/metalbus/pkg/api"
)

// doors are all that the services' account lets others reach. A tenant gets
// the part of each under its own name, and the fleet gets them whole.
var doors = []struct {
	prefix    string
	kind      jwt.ExportType
	fleetOnly bool
}{
	{prefix: "metalbus.requests.", kind: jwt.Service},
	{prefix: "metalbus.query.", kind: jwt.Service},
	{prefix: "metalbus.status.", kind: jwt.Stream},
	{prefix: "metalbus.operator.", kind: jwt.Service, fleetOnly: true},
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

// tenantJWT describes an account without JetStream. Permissions inside one
// account would not do: a reply subject can be aimed at any stream there.
func (k *Keys) tenantJWT(tenant string) (string, error) {
	account, services := k.tenant(tenant), k.services()
	claims := jwt.NewAccountClaims(account.id)
	claims.Name = "tenant " + tenant
	for _, door := range doors {
		subject := jwt.Subject(door.prefix + tenant + ".>")
		if tenant == api.Fleet {
			subject = jwt.Subject(door.prefix + ">")
		} else if door.fleetOnly {
			continue
		}
		activation := jwt.NewActivationClaims(account.id)
		activation.ImportSubject, activation.ImportType = subject, door.kind
		token, err := activation.Encode(services)
		if err != nil {
			return "", err
		}
		claims.Imports.Add(&jwt.Import{Account: services.id, Subject: subject, Type: door.kind, Token: token})
	}
	return claims.Encode(k.operator())
}

// Credentials returns a .creds file for a new user of the tenant's account,
// which works once the tenant has been admitted. Each user has a key of its
// own, so that it can be told from the others.
func (k *Keys) Credentials(tenant string) ([]byte, error) {
	if err := checkTenant(tenant); err != nil {
		return nil, err
	}
	token, seed, err := newUser(k.tenant(tenant), tenant)
	if err != nil {
		return nil, err
	}
	return jwt.FormatUserConfig(token, seed)
}

func newUser(account identity, name string) (token string, seed []byte, err error) {
	user, err := nkeys.CreateUser()
	if err != nil {
		return "", nil, err
	}
	id, err := user.PublicKey()
	if err != nil {
		return "", nil, err
	}
	claims := jwt.NewUserClaims(id)
	claims.Name = name
	if token, err = claims.Encode(account); err != nil {
		return "", nil, err
	}
	seed, err = user.Seed()
	return token, seed, err
}

// checkTenant keeps wildcards and dots out of an account's subjects.
func checkTenant(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("tenant %q: a name is at most 63 lower-case letters, digits and inner hyphens", name)
	}
	return nil
}
