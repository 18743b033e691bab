package login

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/pkg/client"
)

// Renewal is kept beside the credentials that it renews.
type Renewal struct {
	Server       Server `json:"server"`
	RefreshToken string `json:"refreshToken,omitempty"`
	// Due and Expires are by this machine's clock, which need not agree with the server's.
	Due     time.Time `json:"due"`
	Expires time.Time `json:"expires"`
}

// stem begins the names of the files beside the context file at path.
func stem(path string) string { return strings.TrimSuffix(path, ".json") + ".login" }

func caFile(path string) string { return stem(path) + ".ca.pem" }

func renewalFile(creds string) string { return creds + ".renewal" }

// Read gives false for credentials that no sign-in gave.
func Read(creds string) (r Renewal, found bool) {
	text, err := os.ReadFile(renewalFile(creds))
	found = creds != "" && err == nil && json.Unmarshal(text, &r) == nil
	return r, found
}

// lock makes commands take turns, since a provider may end a login whose refresh token is used twice.
func lock(creds string) (unlock func(), err error) {
	l := flock.New(creds + ".lock")
	return func() { _ = l.Unlock() }, l.Lock() // the process's end unlocks too
}

// Write makes the context file at path, and beside it all that it needs.
func (s Server) Write(path string, login *routes.SignOnLogin, seed []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	c := client.Context{URL: login.URL, Tenant: login.Tenant, Creds: stem(path) + ".creds"}
	if login.CA != "" {
		c.CA = caFile(path)
	}
	unlock, err := lock(c.Creds)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.keep(c, login, seed); err != nil {
		return err
	}
	return install.Login{ContextFile: path, Portable: true}.Publish(c)
}

// keep writes the new refresh token first, since the old one may be spent.
func (s Server) keep(c client.Context, login *routes.SignOnLogin, seed []byte) error {
	claims, err := jwt.DecodeUserClaims(login.JWT)
	if err != nil {
		return fmt.Errorf("%s gave no credentials: %w", s.URL, err)
	}
	creds, err := jwt.FormatUserConfig(login.JWT, seed)
	if err != nil {
		return err
	}
	write := func(path string, data []byte) {
		if err == nil {
			err = renameio.WriteFile(path, data, 0o600, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
		}
	}
	renewal := Renewal{Server: s, RefreshToken: login.RefreshToken}
	text, _ := json.Marshal(renewal) // it holds only text and times
	write(renewalFile(c.Creds), text)
	if c.CA != "" && login.CA != "" {
		write(c.CA, []byte(login.CA))
	}
	write(c.Creds, creds)
	life := time.Duration(claims.Expires-claims.IssuedAt) * time.Second
	renewal.Due, renewal.Expires = time.Now().Add(life/3), time.Now().Add(life)
	text, _ = json.Marshal(renewal)
	write(renewalFile(c.Creds), text)
	return err
}

// Renew renews the context's credentials if they are from a sign-in and have lived
// a third of their time. While they last, only a refusal is an error.
func Renew(c client.Context) error {
	if r, found := Read(c.Creds); !found || time.Now().Before(r.Due) {
		return nil
	}
	unlock, err := lock(c.Creds)
	if err != nil {
		return err
	}
	defer unlock()
	r, _ := Read(c.Creds)
	if time.Now().Before(r.Due) {
		return nil // another command came first
	}
	switch err = r.renew(c); {
	case errors.As(err, new(*client.RejectedError)):
		return fmt.Errorf("%w\nsign in again with `metalbus login`", err)
	case time.Now().Before(r.Expires):
		return nil
	}
	return err
}

func (r Renewal) renew(c client.Context) error {
	if r.RefreshToken == "" {
		return errors.New("the sign-in has ended: sign in again with `metalbus login`")
	}
	key, err := userKey(c.Creds)
	if err != nil {
		return err
	}
	// Neither can fail for a key that was read from its seed.
	user, _ := key.PublicKey()
	seed, _ := key.Seed()
	// An interrupt must not lose an answer that has the next refresh token.
	answer, err := r.Server.ask(context.Background(), routes.SignOnRenew, routes.SignOnCall{Token: r.RefreshToken, User: user})
	if err != nil {
		return err
	}
	if answer.Login == nil {
		return fmt.Errorf("%s gave no credentials", r.Server.URL)
	}
	return r.Server.keep(c, answer.Login, seed)
}

func userKey(credsFile string) (nkeys.KeyPair, error) {
	creds, err := os.ReadFile(credsFile)
	if err != nil {
		return nil, err
	}
	key, err := jwt.ParseDecoratedUserNKey(creds)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", credsFile, err)
	}
	return key, nil
}

// Connect is client.Connect with credentials that are renewed first, and again
// whenever the connection comes back, as it does when NATS ends it at their expiry.
func Connect(c client.Context, options ...nats.Option) (*client.Client, error) {
	if _, found := Read(c.Creds); !found {
		return client.Connect(c, options...)
	}
	if err := Renew(c); err != nil {
		return nil, err
	}
	renewing := func(o *nats.Options) error {
		o.AsyncErrorCB = report
		read := o.UserJWT
		o.UserJWT = func() (string, error) {
			// An error here means trying again. After a refusal NATS is to refuse too, which ends the command.
			if err := Renew(c); errors.Is(err, client.ErrUnreachable) {
				return "", err
			}
			return read()
		}
		return nil
	}
	connected, err := client.Connect(c, append(options, renewing)...)
	if errors.Is(err, nats.ErrAuthorization) {
		err = fmt.Errorf("%w\nsign in again with `metalbus login`", err)
	}
	return connected, err
}

// report is the library's own handler, but silent about an expiry, which a renewal follows.
func report(_ *nats.Conn, _ *nats.Subscription, err error) {
	if errors.Is(err, nats.ErrAuthorization) {
		fmt.Fprintln(os.Stderr, "nats: the login has expired or been revoked: sign in again with `metalbus login`")
	} else if !errors.Is(err, nats.ErrAuthExpired) {
		fmt.Fprintln(os.Stderr, err)
	}
}
