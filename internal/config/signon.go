package config

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// SignOn configures single sign-on through an OpenID Connect provider.
type SignOn struct {
	// Issuer is the provider's address, exactly as its tokens have it. Empty is off.
	Issuer   string `json:"issuer,omitempty"`
	ClientID string `json:"clientID,omitempty"`
	// Without either of these, Metalbus is a public client.
	ClientSecretFile string `json:"clientSecretFile,omitempty"`
	ClientSecretEnv  string `json:"clientSecretEnv,omitempty"`
	// CAFile verifies the provider's certificate.
	CAFile string `json:"caFile,omitempty"`
	// Scopes are asked for beside openid and email.
	Scopes      []string `json:"scopes,omitempty"`
	GroupsClaim string   `json:"groupsClaim"`
	// NATSURL is where people's machines reach NATS.
	NATSURL string `json:"natsURL,omitempty"`
	// ConsoleLifetime and LoginLifetime end a sign-in to the console and on the command line.
	ConsoleLifetime api.Duration `json:"consoleLifetime"`
	LoginLifetime   api.Duration `json:"loginLifetime"`
	// CredentialsLifetime is how long a login lasts without the provider's renewed word.
	CredentialsLifetime api.Duration `json:"credentialsLifetime"`
}

var defaultSignOn = SignOn{
	GroupsClaim: "groups", ConsoleLifetime: api.Duration(8 * time.Hour),
	LoginLifetime: api.Duration(7 * 24 * time.Hour), CredentialsLifetime: api.Duration(15 * time.Minute),
}

// IsPrivateURL reports whether a secret may be sent to an address: it has TLS, or is on this machine.
func IsPrivateURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && u.User == nil && u.RawQuery == "" && u.Fragment == "" &&
		(u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname()))
}

func (s SignOn) validate(n NATS) error {
	if s.Issuer == "" {
		return check(s.ClientID+s.ClientSecretFile+s.ClientSecretEnv+s.CAFile+s.NATSURL == "" && len(s.Scopes) == 0,
			"api.signOn.issuer: is needed with the other keys of api.signOn")
	}
	notAnAddress := func(text string) bool {
		u, err := url.Parse(text)
		return err != nil || u.Host == "" || u.User != nil
	}
	return errors.Join(
		check(IsPrivateURL(s.Issuer), "api.signOn.issuer: must look like https://id.example/realms/staff; http is only for loopback"),
		check(n.HasKey(), "api.signOn: needs nats.keyFile, without which members have no credentials"),
		check(s.ClientID != "", "api.signOn.clientID: is required"),
		check(s.ClientSecretFile == "" || s.ClientSecretEnv == "", "api.signOn.clientSecretFile: cannot be combined with api.signOn.clientSecretEnv"),
		check(s.CAFile == "" || !strings.HasPrefix(s.Issuer, "http:"), "api.signOn.caFile: has no use for an http:// issuer"),
		check(s.GroupsClaim != "", "api.signOn.groupsClaim: must not be empty"),
		check(s.NATSURL == "" || !slices.ContainsFunc(strings.Split(s.NATSURL, ","), notAnAddress),
			"api.signOn.natsURL: must be like tls://metal.example:4222, with no user"),
		positive("api.signOn.consoleLifetime", s.ConsoleLifetime),
		positive("api.signOn.loginLifetime", s.LoginLifetime),
		check(time.Duration(s.CredentialsLifetime) >= 2*time.Second, "api.signOn.credentialsLifetime: must be at least 2s"),
	)
}
