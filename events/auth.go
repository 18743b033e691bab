package events

// Auth says who asked, as CloudEvents' Auth Context extension does. Metalbus
// takes it from the login, and ignores what a request says.
type Auth struct {
	// AuthID is "<tenant>/<member>", "/metalbus/<service>", or "key" for the installation's key.
	AuthID string `json:"authid,omitempty"`
	// AuthType is user, api_key, app_user, system or unknown.
	AuthType string `json:"authtype,omitempty"`
	// Cause is why a service acted by itself, such as "expiry".
	Cause string `json:"cause,omitempty"`
}

// The values of AuthType.
const (
	// AuthUser is a member's NATS credentials.
	AuthUser = "user"
	// AuthAPIKey is a member's bearer token.
	AuthAPIKey = "api_key"
	// AuthAppUser is a member who has signed in through the identity provider.
	AuthAppUser = "app_user"
	// AuthSystem is one of the services, or the installation's key.
	AuthSystem = "system"
	// AuthUnknown is a request on a server without accounts, or one that an earlier release stored.
	AuthUnknown = "unknown"
)

// ServiceAuth names a service that acts by itself.
func ServiceAuth(service, cause string) Auth {
	return Auth{AuthID: "/metalbus/" + service, AuthType: AuthSystem, Cause: cause}
}

// QueryLogins is an admin's. It gives the tenant's Logins that still work, or
// with Name those of one member.
const QueryLogins Query = "logins"
